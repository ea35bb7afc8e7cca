"""Cuts a segment between its words into windows, so that few of them hold two speakers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tritone_common.transcript.text import ends_clause, ends_sentence

LONGEST_SECONDS = 1.5  # longer windows tell voices apart better, but more of them hold two
SHORTEST_SECONDS = 0.5

_SHORTEST_BETWEEN_BREAKS = 0.2
_LONG_PAUSE_SECONDS = 0.6
_SURE_PAUSE_SECONDS = 0.3  # a word beside it may be a whole turn, however brief its times are
_TIMING_ERROR_SECONDS = 0.3
# Of a boundary's score. It is cut even in a short window, and even if that leaves a single word.
_LIKELY, _ALMOST_SURE = 0.8, 1.2

Bounds = tuple[float, float]


class Said(NamedTuple):
    text: str
    start: float
    end: float


def cut_windows(words: Sequence[Said]) -> Iterator[Bounds]:
    """The start and end of each, in order."""
    start, end = words[0].start, words[-1].end
    cuts = []
    for index in range(1, len(words)):
        before, after = words[index - 1], words[index]
        score, shorter = _score(before, after), min(before.end - start, end - after.start)
        is_needed = end - start > LONGEST_SECONDS or score >= _LIKELY
        least = _SHORTEST_BETWEEN_BREAKS if score >= _ALMOST_SURE else SHORTEST_SECONDS
        is_sure = score >= _ALMOST_SURE and after.start - before.end >= _SURE_PAUSE_SECONDS
        if is_sure or (is_needed and shorter >= least):
            cuts.append((score + shorter / (end - start), index))
    if cuts:
        _, index = max(cuts)
        yield from cut_windows(words[:index])
        yield from cut_windows(words[index:])
    else:
        yield start, end


def audible(
    windows: Sequence[Bounds], speech: Sequence[Bounds], seconds: float
) -> Iterator[Bounds]:
    """What the model is to hear of each window: its speech, and none of its neighbours' words."""
    for index, (start, end) in enumerate(windows):
        earliest = windows[index - 1][1] if index else 0
        latest = windows[index + 1][0] if index + 1 < len(windows) else seconds
        own = [each for each in speech if each[0] < end and start < each[1]]
        if own and end - start < SHORTEST_SECONDS:  # a brief word's times often miss most of it
            start = min(start, max(own[0][0], start - _TIMING_ERROR_SECONDS, earliest))
            end = max(end, min(own[-1][1], end + _TIMING_ERROR_SECONDS, latest))
        padding = max(SHORTEST_SECONDS - (end - start), 0) / 2
        yield max(start - padding, earliest), min(end + padding, latest)


def _score(before: Said, after: Said) -> float:
    """How much a boundary looks like a change of speaker."""
    marks = 1 if ends_sentence(before.text) else 0.4 if ends_clause(before.text) else 0
    return marks + 2 * min(after.start - before.end, _LONG_PAUSE_SECONDS)
