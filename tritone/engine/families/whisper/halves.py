"""Finds the segments that Whisper did not read in full, which are read again in two halves.

It may skip a sentence, or stop early, where the speaker changes in a long segment.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import FRAME_RATE, Frames
from tritone.engine.families.seam import Hypothesis, Token

_LONGEST_TOKEN_SECONDS = 2.0  # of loud audio, not counting a pause beside the word
_LOUD_WITHIN = math.log(10**2.5)  # 25 dB of the speech's peaks
_PAUSE_FRAMES = 10
_SKIPPED_TOKENS = 4  # fewer are just the punctuation of a cut
_SURE_LOGPROB = -0.6  # a half that holds only noise is often given words, but doubtful ones


class Halves(NamedTuple):
    first: Hypothesis
    second: Hypothesis
    cut: int  # the frame at which the second begins

    @property
    def joined(self) -> Hypothesis:
        offset = self.cut / FRAME_RATE
        later = (
            token._replace(start=(token.start or 0) + offset, end=(token.end or 0) + offset)
            for token in self.second.tokens
        )
        return Hypothesis([*self.first.tokens, *later], self.first.language)

    def improves_on(self, whole: Hypothesis) -> bool:
        parts = self.first.tokens, self.second.tokens
        return sum(map(len, parts)) >= len(whole.tokens) + _SKIPPED_TOKENS and all(
            part and sum(token.logprob or 0 for token in part) >= _SURE_LOGPROB * len(part)
            for part in parts
        )


def skips_speech(frames: Frames, tokens: Sequence[Token]) -> bool:
    """What was skipped lies behind the last token, or counts towards one that lasts too long."""
    if not tokens:
        return False
    spans = [(token.start or 0, token.end or 0) for token in tokens]
    spans.append((spans[-1][1], len(frames) / FRAME_RATE))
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
