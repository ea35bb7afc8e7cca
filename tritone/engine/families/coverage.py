"""Finds the speech that a reading left out, and the parts in which to read it again.

A model may skip a sentence where the speaker changes or a phrase is repeated, or stop early.
Each token's *anchor* shows what was read: the place in the audio at which a transducer emits it,
or that Whisper attends to most.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from tritone.engine.audio import FRAME_SHIFT, Frames, to_samples
from tritone.engine.audio.stretches import FAINTEST_CLARITY, Stretch
from tritone.engine.types import Token

Anchors = npt.NDArray[np.int64]  # in samples, of the tokens that are spoken, in the text's order

_LONGEST_WORD = to_samples(1.3)  # slow readers leave 1.25 s between anchors
_LONGEST_TOKEN = to_samples(1.0)
_DIGIT = to_samples(0.3)
_LONGEST_BREATH = to_samples(0.6)
_REACH = to_samples(0.1)  # an anchor may lie this far outside its stretch
_SENTENCE_PAUSE, _TURN_PAUSE = to_samples(0.4), to_samples(0.55)
_REPEATS = re.compile(r"(.{1,24}?)\1{2,}", re.DOTALL)
_QUIET_FRAMES = 10


def midpoints(spoken: Iterable[Token]) -> Anchors:
    """For tokens that have times, and no better anchor."""
    seconds = (((each.start or 0) + (each.end or each.start or 0)) / 2 for each in spoken)
    return np.array(list(map(to_samples, seconds)), np.int64)


def later_digits(speech: Sequence[Stretch], pieces: Sequence[bytes], anchors: Anchors) -> Anchors:
    """Further anchors for tokens such as "1963", which take far longer to say than a word."""
    later = [
        min(anchor + (len(digits) - 2) * _DIGIT, stretch.stop)
        for digits, anchor in zip(map(bytes.strip, pieces), anchors.tolist(), strict=True)
        for stretch in speech
        if digits.isdigit() and len(digits) > 2 and stretch.first <= anchor < stretch.stop
    ]
    return np.array(later, np.int64)


def unread(speech: Sequence[Stretch], anchors: Anchors) -> list[bool]:
    """For each stretch, whether the text fails to account for it."""

    def is_unread(stretch: Stretch) -> bool:
        inside = np.sort(within(stretch, anchors))
        if len(inside) <= (stretch.length > _LONGEST_TOKEN):
            return True
        return bool(np.diff([stretch.first, *inside, stretch.stop]).max() > _LONGEST_WORD)

    return [
        (each.clarity >= FAINTEST_CLARITY or each.length >= _LONGEST_BREATH) and is_unread(each)
        for each in speech
    ]


def repeated(speech: Sequence[Stretch], pieces: Sequence[bytes], anchors: Anchors) -> list[bool]:
    """For each stretch, whether the text repeats a phrase there. Whisper cannot count repeats."""
    letters: dict[bytes, str] = {}
    text = "".join(letters.setdefault(each.strip().lower(), chr(len(letters))) for each in pieces)
    doubtful = [False] * len(speech)
    for run in _REPEATS.finditer(text):
        own = anchors[run.start() : run.end()]
        under = [
            each.first < own.max() + _REACH and own.min() - _REACH < each.stop for each in speech
        ]
        doubtful = list(map(max, doubtful, under))
    return doubtful


def within(stretch: Stretch, anchors: Anchors) -> Anchors:
    return anchors[(anchors > stretch.first - _REACH) & (anchors < stretch.stop + _REACH)]


def around(speech: Sequence[Stretch], missed: Sequence[bool], finely: bool) -> list[int]:
    """The indices of the stretches before which to cut, so that what was missed stands alone."""
    pause = 0 if finely else _SENTENCE_PAUSE
    return [
        index
        for index, (earlier, later) in enumerate(pairwise(speech), 1)
        if missed[index - 1] != missed[index]
        or (missed[index] and later.first - earlier.stop >= pause)
    ]


def beside(speech: Sequence[Stretch], missed: Sequence[bool]) -> set[int]:
    """The indices before which to cut, so that a sentence on either side of each gap stands alone.

    They lie in long pauses, so the words beyond them are surely not the gap's.
    """
    pauses = enumerate(pairwise(speech), 1)
    breaks = [n for n, (earlier, later) in pauses if later.first - earlier.stop >= _TURN_PAUSE]
    cuts: set[int] = set()
    for index in (n for n, is_missed in enumerate(missed) if is_missed):
        cuts.update([n for n in breaks if n < index][-1:], [n for n in breaks if n > index + 1][:1])
    return cuts


def in_pause_before(speech: Sequence[Stretch], index: int) -> int:
    """The frame in the middle of that pause."""
    return (speech[index - 1].stop + speech[index].first) // (2 * FRAME_SHIFT)


def quiet_middle(frames: Frames, speech: Sequence[Stretch]) -> int:
    """The quietest frame in the middle third of the speech."""
    first, stop = max(speech[0].first, 0) // FRAME_SHIFT, speech[-1].stop // FRAME_SHIFT
    third = (stop - first) // 3
    middle = frames[first + third : stop - third].mean(axis=1)
    loudness = np.convolve(middle, np.ones(_QUIET_FRAMES), "valid")
    return first + third + int(loudness.argmin()) + _QUIET_FRAMES // 2
