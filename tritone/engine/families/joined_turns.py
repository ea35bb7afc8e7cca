"""Lays several turns end to end as one segment, and gives each its part of what was read there."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import FRAME_RATE, FRAME_SHIFT, Frames
from tritone.engine.audio.stretches import Stretch, between
from tritone.engine.text.words import word_starts
from tritone.engine.types import Hypothesis, Switch
from tritone_common.transcript.text import ends_sentence

_EARLY_SECONDS, _ROUNDING_SECONDS = 0.2, 0.02


class Turn(NamedTuple):
    frames: Frames
    speech: Sequence[Stretch]

    def with_lead_out(self, frames: int) -> "Turn":
        """With at most so many frames after its speech."""
        stop = self.speech[-1].stop // FRAME_SHIFT + frames if self.speech else len(self.frames)
        return Turn(self.frames[: max(stop, 1)], self.speech)


def join(turns: Sequence[Turn]) -> Turn:
    speech = [
        Stretch(first * FRAME_SHIFT + each.first, first * FRAME_SHIFT + each.stop, each.clarity)
        for turn, first in zip(turns, _firsts(turns), strict=False)
        for each in between(turn.speech, 0, len(turn.frames) * FRAME_SHIFT)
    ]
    return Turn(np.concatenate([each.frames for each in turns]), tuple(speech))


def share_out(
    whole: Hypothesis, pieces: Sequence[bytes], turns: Sequence[Turn]
) -> list[Hypothesis]:
    """Each word goes to the turn in which it lies, with times from that turn's start."""
    bounds = [first / FRAME_RATE for first in _firsts(turns)]
    cuts = [0]
    for first, stop in pairwise([*_unit_starts(pieces), len(pieces)]):
        start = whole.tokens[first].start or 0
        # A sentence's first word is often timed early, in the pause before it.
        opens_sentence = (
            first and _ends_sentence(pieces[first - 1]) and not _ends_sentence(pieces[stop - 1])
        )
        turn = bisect_right(
            bounds[:-1], start + (_EARLY_SECONDS if opens_sentence else _ROUNDING_SECONDS)
        )
        cuts += [first] * (turn - len(cuts))
    cuts += [len(whole.tokens)] * (len(bounds) - len(cuts))
    return [
        _part(whole, _without_joint(range(*tokens), pieces), *seconds)
        for tokens, seconds in zip(pairwise(cuts), pairwise(bounds), strict=True)
    ]


def _unit_starts(pieces: Sequence[bytes]) -> list[int]:
    """Of words, and of digits within them: Whisper runs several turns' numbers into one word."""
    digits = (n for n in range(1, len(pieces)) if pieces[n].isdigit())
    return sorted({*word_starts(pieces), *digits})


def _without_joint(own: range, pieces: Sequence[bytes]) -> range:
    """A hyphen that only led on to the next turn's digits is no part of this turn."""
    is_cut = own and own.stop < len(pieces) and pieces[own.stop].isdigit()
    return own[:-1] if is_cut and pieces[own[-1]] in (b"-", b"/", b":") else own


def _part(whole: Hypothesis, own: range, begins: float, ends: float) -> Hypothesis:
    languages = [
        whole.language,
        *(each.language for each in whole.switches if each.token <= own.start),
    ]
    return replace(
        whole,
        tokens=[whole.tokens[index].shifted(-begins).within(ends - begins) for index in own],
        language=languages[-1],
        switches=[
            Switch(token - own.start, min(max(time, begins), ends) - begins, language)
            for token, time, language in whole.switches
            if token in own[1:]
        ],
    )


def _ends_sentence(piece: bytes) -> bool:
    return ends_sentence(piece.decode(errors="ignore"))


def _firsts(turns: Sequence[Turn]) -> list[int]:
    """Each turn's first frame, and then the number of frames."""
    return list(accumulate((len(each.frames) for each in turns), initial=0))
