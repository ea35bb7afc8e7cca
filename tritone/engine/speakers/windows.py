"""Cuts a segment between its words into windows, so that few of them hold two speakers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tritone_common.text import ends_clause, ends_sentence

LONGEST_SECONDS = 1.5  # longer windows tell voices apart better, but more of them hold two
SHORTEST_SECONDS = 0.5

_SHORTEST_BETWEEN_BREAKS = 0.2
_LONG_PAUSE_SECONDS = 0.6
# Of a boundary's score. It is cut even in a short window, and even if that leaves a single word.
_LIKELY, _ALMOST_SURE = 0.8, 1.2


class Said(NamedTuple):
    text: str
    start: float
    end: float


def cut_windows(words: Sequence[Said]) -> Iterator[tuple[float, float]]:
    """The start and end of each, in order."""
    start, end = words[0].start, words[-1].end
    cuts = []
    for index in range(1, len(words)):
        before, after = words[index - 1], words[index]
        score, shorter = _score(before, after), min(before.end - start, end - after.start)
        is_needed = end - start > LONGEST_SECONDS or score >= _LIKELY
        least = _SHORTEST_BETWEEN_BREAKS if score >= _ALMOST_SURE else SHORTEST_SECONDS
        if is_needed and shorter >= least:
            cuts.append((score + shorter / (end - start), index))
    if cuts:
        _, index = max(cuts)
        yield from cut_windows(words[:index])
        yield from cut_windows(words[index:])
    else:
        yield start, end


def _score(before: Said, after: Said) -> float:
    """How much a boundary looks like a change of speaker."""
    marks = 1 if ends_sentence(before.text) else 0.4 if ends_clause(before.text) else 0
    return marks + 2 * min(after.start - before.end, _LONG_PAUSE_SECONDS)
