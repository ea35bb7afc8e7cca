"""Where in a segment the VAD heard speech, and how clearly."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from tritone.engine.audio.vad import SPEECH_BEGINS, WINDOW

SPEECH_GOES_ON = 0.35
FAINTEST_CLARITY = 2.0  # below it are clicks and breaths

_SHORTEST_PAUSE = 5  # windows
_CLEAREST_WINDOWS = 8
_SUREST = 0.9999


class Stretch(NamedTuple):
    """Speech without a pause. Its bounds are in samples."""

    first: int
    stop: int
    clarity: float  # the mean log-odds of speech in its clearest quarter of a second

    @property
    def length(self) -> int:
        return self.stop - self.first


def find_stretches(probabilities: Sequence[float], first: int) -> tuple[Stretch, ...]:
    """`first` is the sample at which the first of the windows begins."""
    runs: list[list[int]] = []
    for index, probability in enumerate(probabilities):
        pause = index - runs[-1][1] if runs else _SHORTEST_PAUSE
        if probability >= (SPEECH_BEGINS if pause else SPEECH_GOES_ON):
            if pause < _SHORTEST_PAUSE:
                runs[-1][1] = index + 1
            else:
                runs.append([index, index + 1])
    return tuple(
        Stretch(first + a * WINDOW, first + b * WINDOW, _clarity(probabilities[a:b]))
        for a, b in runs
    )


def spoken_samples(speech: Sequence[Stretch]) -> int:
    return sum(each.length for each in speech)


def between(speech: Sequence[Stretch], first: int, stop: int) -> tuple[Stretch, ...]:
    """The speech in a part of a segment, counted from the start of that part."""
    return tuple(
        Stretch(max(each.first, first) - first, min(each.stop, stop) - first, each.clarity)
        for each in speech
        if each.stop > first and each.first < stop
    )


def pauses(speech: Sequence[Stretch], length: int) -> list[tuple[int, int]]:
    """The first sample and the stop of each pause, those around the speech included."""
    bounds = [0, *(bound for each in speech for bound in each[:2]), length] if speech else []
    return [(a, b) for a, b in zip(bounds[::2], bounds[1::2], strict=True) if a < b]


def _clarity(probabilities: Sequence[float]) -> float:
    clearest = (min(each, _SUREST) for each in heapq.nlargest(_CLEAREST_WINDOWS, probabilities))
    odds = sum(math.log(each / (1 - each)) for each in clearest if each > SPEECH_BEGINS)
    return round(odds / _CLEAREST_WINDOWS, 2)
