"""Changes an event's text, and keeps its words, their times and `stable` in step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from more_itertools import split_when

from tritone_common.protocol.events import EagerFinal, Final, Partial, Word, word_bounds
from tritone_common.transcript.text import through_last_word, units

Said = TypeVar("Said", bound=Partial | Final | EagerFinal)


class Rewrite(NamedTuple):
    """The text from `start` to `stop` is to be written as `text`."""

    start: int
    stop: int
    text: str


def rewritten(event: Said, found: Iterable[Rewrite]) -> Said:
    """The rewrites come in order, and do not overlap."""
    text = event.text
    if not (rewrites := [each for each in found if each.text != text[each.start : each.stop]]):
        return event
    changes: dict[str, object] = {"text": _part(text, rewrites, 0, len(text))}
    if isinstance(event, Partial):
        cut_through = (each.start for each in rewrites if each.start < event.stable < each.stop)
        stable = _part(text, rewrites, 0, min(cut_through, default=event.stable))
        changes["stable"] = through_last_word(stable)
    else:
        changes["words"] = tuple(_words(event, rewrites))
    return replace(event, **changes)  # type: ignore[arg-type]


def _part(text: str, rewrites: Sequence[Rewrite], start: int, stop: int) -> str:
    parts = []
    for each in rewrites:
        if each.stop > start and each.start < stop:
            parts += [text[start : each.start], each.text]
            start = each.stop
    return "".join([*parts, text[start:stop]])


def _words(event: Final | EagerFinal, rewrites: Sequence[Rewrite]) -> Iterator[Word]:
    bounds = word_bounds(event)
    touching = [
        [each for each in rewrites if each.start < stop and start < each.stop]
        for start, stop in bounds
    ]
    for group in split_when(
        range(len(bounds)), lambda one, other: not set(touching[one]) & set(touching[other])
    ):
        spoken = event.words[group[0] : group[-1] + 1]
        if not touching[group[0]]:
            yield from spoken
            continue
        text = _part(event.text, rewrites, bounds[group[0]][0], bounds[group[-1]][1])
        yield from _in_place_of(spoken, [unit.strip() for unit in units(text)])


def _in_place_of(spoken: Sequence[Word], texts: Sequence[str]) -> Iterator[Word]:
    """The new words share out the time of the spoken ones, and have their lowest confidence."""
    if len(texts) == len(spoken):
        yield from (replace(word, word=text) for word, text in zip(spoken, texts, strict=True))
        return
    first, end = spoken[0], spoken[-1].end
    confidence = min((e.confidence for e in spoken if e.confidence is not None), default=None)

    def time(index: int) -> float | None:
        if first.start is None or end is None:
            return end if index == len(texts) else first.start
        return round(first.start + (end - first.start) * index / len(texts), 3)

    for index, text in enumerate(texts):
        yield Word(text, time(index), time(index + 1), confidence, first.speaker)
