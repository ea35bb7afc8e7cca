"""Cuts finals into subtitle cues that can be read at a glance."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import attrgetter

from more_itertools import constrained_batches, map_reduce, split_when

from tritone_common.protocol.events import Final, word_bounds
from tritone_common.transcript.text import (
    HAN,
    bare,
    ends_clause,
    ends_sentence,
    is_abbreviation,
    one_line,
    units,
)

_LINE_COLUMNS = 42  # a cue has at most two lines; a Chinese character takes two columns
_LONGEST_CUE_S = 7.0
_SHORTEST_CUE_S = 1.0  # unless the next one is due
_PAUSE_S = 1.0  # a longer one ends a cue
_BREATH_S = 0.25  # a longer one is as good a place for a cut as a comma
_BRIEF_SENTENCE_COLUMNS = 12  # "Yes." stays with the words after it
_WIDEST_PHRASE = 20  # columns of words that are kept together
_WIDEST_LABEL = 26  # a wider one makes its line too long, so that the words still have room


@dataclass(frozen=True)
class Cue:
    channel: int
    start: float
    end: float
    lines: tuple[str, ...]
    label: str = ""  # the first line leaves room for it


@dataclass(frozen=True)
class _Span:
    text: str  # a word, with the space before it and its punctuation
    start: float
    end: float
    ends_final: bool = False


def to_cues(finals: Iterable[Final], label: Callable[[Final], str] = lambda final: "") -> list[Cue]:
    """In order of time. Each has one speaker, and those of one channel do not overlap."""
    cues: list[Cue] = []
    for channel, own in map_reduce(finals, attrgetter("channel")).items():
        turns = split_when(own, lambda one, other: one.speaker != other.speaker)
        cues += _held_for_reading(
            [cue for turn in turns for cue in _cues(channel, turn, label(turn[0]))]
        )
    return sorted(cues, key=attrgetter("start", "channel"))


def _cues(channel: int, finals: Sequence[Final], label: str) -> Iterator[Cue]:
    indent = min(_columns(label), _WIDEST_LABEL)
    spans = _joining([span for final in finals for span in _spans(final)], _titles)
    for sentence in _sentences([part for span in spans for part in _broken(span, indent)]):
        for part in _parts(sentence, indent):
            yield Cue(channel, part[0].start, part[-1].end, _lines(part, indent), label)


def _spans(final: Final) -> list[_Span]:
    if not (text := one_line(final.text)):
        return []
    words = tuple(replace(word, word=one_line(word.word)) for word in final.words)
    final = replace(final, text=text, words=words)
    spans = _joining(_timed_by_words(final) or _timed_by_length(final), _chinese_words)
    spans[0] = replace(spans[0], text=" " + spans[0].text)
    return [*spans[:-1], replace(spans[-1], ends_final=True)]


def _timed_by_words(final: Final) -> list[_Span]:
    stops = [stop for _, stop in word_bounds(final)]
    if not stops or any(word.start is None or not word.word for word in final.words):
        return []
    texts = (final.text[a:b] for a, b in pairwise([0, *stops[:-1], None]))
    spans = [
        _Span(text, word.start or 0, word.end or word.start or 0)
        for text, word in zip(texts, final.words, strict=True)
    ]
    return (
        spans
        if final.words[-1].end is not None
        else [*spans[:-1], replace(spans[-1], end=final.end)]
    )


def _timed_by_length(final: Final) -> list[_Span]:
    """For a model without word times: as if it had all been said at an even pace."""
    return _evenly(units(final.text) or [final.text], final.start, final.end)


def _evenly(texts: Sequence[str], start: float, end: float) -> list[_Span]:
    pace = (end - start) / _columns("".join(texts))
    times = accumulate((_columns(text) * pace for text in texts), initial=start)
    return [_Span(text, *span) for text, span in zip(texts, pairwise(times), strict=True)]


def _joining(
    spans: Sequence[_Span], find: Callable[[Sequence[_Span]], Iterable[bool]]
) -> list[_Span]:
    """`find` says of each span but the last whether the next one belongs to it."""
    joined = list(spans[:1])
    for span, belongs in zip(spans[1:], find(spans), strict=True):
        if belongs and _columns(joined[-1].text) <= _WIDEST_PHRASE:
            before = joined.pop()
            span = replace(span, text=before.text + span.text, start=before.start)
        joined.append(span)
    return joined


def _titles(spans: Sequence[_Span]) -> Iterator[bool]:
    for span, following in pairwise(spans):
        is_initial = len(bare(span.text)) == 1  # or the end of a sentence, as in "plan B."
        longest = _BREATH_S if is_initial else _LONGEST_CUE_S / 2
        yield is_abbreviation(span.text) and following.start - span.end < longest


def _chinese_words(spans: Sequence[_Span]) -> Iterable[bool]:
    text = "".join(span.text for span in spans)
    if not re.search(f"[{HAN}]", text):
        return [False] * (len(spans) - 1)
    import rjieba  # its dictionary takes a while to load

    ends = set(accumulate(map(len, rjieba.cut(text))))
    stops = accumulate(len(span.text) for span in spans)
    return (
        stop not in ends and following.start - span.end <= _BREATH_S * 2
        for stop, (span, following) in zip(stops, pairwise(spans), strict=False)
    )


def _broken(span: _Span, indent: int) -> list[_Span]:
    """Only what is too wide for a line, such as a web address, is cut within a word."""
    room = _LINE_COLUMNS - indent
    if _columns(span.text.strip()) <= room:
        return [span]
    texts = ["".join(each) for each in constrained_batches(span.text, room, get_len=_columns)]
    *others, last = _evenly(texts, span.start, span.end)
    return [*others, replace(last, ends_final=span.ends_final)]


def _sentences(spans: Sequence[_Span]) -> Iterator[Sequence[_Span]]:
    first = 0
    for index, (span, following) in enumerate(pairwise(spans), 1):
        if (
            span.ends_final
            or following.start - span.end > _PAUSE_S
            or (
                ends_sentence(span.text)
                and _columns(_joined(spans[first:index])) > _BRIEF_SENTENCE_COLUMNS
            )
        ):
            yield spans[first:index]
            first = index
    if spans:
        yield spans[first:]


def _parts(spans: Sequence[_Span], indent: int) -> Iterator[Sequence[_Span]]:
    """Halve what is too long, so that no cue is left with a stray word."""
    if cuts := _cuts(spans, indent):
        cut = _best_cut(spans, cuts)
        yield from _parts(spans[:cut], indent)
        yield from _parts(spans[cut:], indent)
    else:
        yield spans


def _cuts(spans: Sequence[_Span], indent: int) -> Sequence[int]:
    """Where they may be parted, if they are too much for one cue.

    One word, such as the tag of a card number, may outlast a cue by itself. So a cue rather
    lasts too long than leaves a neighbour that only flashes.
    """
    anywhere = range(1, len(spans))
    first, *others = map(_columns, _lines(spans, indent))
    if max([indent + first, *others]) > _LINE_COLUMNS:
        return anywhere
    start, end = spans[0].start, spans[-1].end
    if end - start <= _LONGEST_CUE_S:
        return []
    earliest, latest = start + _SHORTEST_CUE_S, end - _SHORTEST_CUE_S
    return [cut for cut in anywhere if earliest <= spans[cut].start <= latest]


def _lines(spans: Sequence[_Span], indent: int) -> tuple[str, ...]:
    if len(spans) == 1 or indent + _columns(_joined(spans)) <= _LINE_COLUMNS:
        return (_joined(spans),)
    cut = _best_cut(spans, range(1, len(spans)), indent, widest=_LINE_COLUMNS)
    return _joined(spans[:cut]), _joined(spans[cut:])


def _best_cut(
    spans: Sequence[_Span], cuts: Sequence[int], indent: int = 0, widest: float = float("inf")
) -> int:
    """Near the middle, and after a clause or at a pause if there is one."""
    widths = [_columns(spans[0].text.lstrip()), *(_columns(span.text) for span in spans[1:])]
    *before, total = accumulate(widths, initial=indent)

    def cost(cut: int) -> tuple[bool, float]:
        longer = max(before[cut], total - before[cut])
        pause = min(spans[cut].start - spans[cut - 1].end, 2 * _BREATH_S)
        bonus = 0.25 * ends_clause(spans[cut - 1].text) + 0.5 * pause * (pause > _BREATH_S)
        return longer > widest, longer / total - bonus

    return min(cuts, key=cost)


def _held_for_reading(cues: Sequence[Cue]) -> Iterator[Cue]:
    shown_until = 0.0
    for index, cue in enumerate(cues, 1):
        due = cues[index].start if index < len(cues) else float("inf")
        start = max(cue.start, shown_until)
        shown_until = max(min(max(cue.end, start + _SHORTEST_CUE_S), due), start + 0.1)
        yield replace(cue, start=start, end=shown_until)


def _joined(spans: Sequence[_Span]) -> str:
    return "".join(span.text for span in spans).strip()


def _columns(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(each) in "WF" for each in text)
