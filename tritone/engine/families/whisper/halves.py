"""Finds the segments that Whisper did not read in full, which are read again in two halves.

It may skip a sentence, or stop early, where the speaker changes in a long segment.
"""

import math
from collections.abc import Sequence

import numpy as np

from tritone.engine.audio import FRAME_RATE, Frames
from tritone.engine.families.seam import Token

_LONGEST_TOKEN_SECONDS = 2.0  # of loud audio, not counting a pause beside the word
_LOUD_WITHIN = math.log(10**2.5)  # 25 dB of the speech's peaks
_PAUSE_FRAMES = 10


def skips_speech(frames: Frames, tokens: Sequence[Token]) -> bool:
    """What was skipped counts towards a neighbouring token, which then lasts too long."""
    spans = [(token.start or 0, token.end or 0) for token in tokens]
    suspects = [(start, end) for start, end in spans if end - start > _LONGEST_TOKEN_SECONDS]
    if not suspects:
        return False
    level = frames.max(axis=1)
    loud = level > np.percentile(level, 95) - _LOUD_WITHIN
    return any(
        loud[int(start * FRAME_RATE) : int(end * FRAME_RATE)].sum()
        > _LONGEST_TOKEN_SECONDS * FRAME_RATE
        for start, end in suspects
    )


def quiet_middle(frames: Frames) -> int:
    """The quietest frame of the middle third."""
    third = len(frames) // 3
    loudness = np.convolve(frames[third:-third].mean(axis=1), np.ones(_PAUSE_FRAMES), "valid")
    return third + int(loudness.argmin()) + _PAUSE_FRAMES // 2


def join(first: Sequence[Token], second: Sequence[Token], cut: int) -> list[Token]:
    offset = cut / FRAME_RATE
    later = (
        token._replace(start=(token.start or 0) + offset, end=(token.end or 0) + offset)
        for token in second
    )
    return [*first, *later]
