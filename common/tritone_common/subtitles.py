"""Finals as plain text, SRT or WebVTT, cut into cues that can be read at a glance."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import attrgetter

from tritone_common.events import Final
from tritone_common.text import units

_LINE_COLUMNS = 42  # a cue has at most two lines; a Chinese character takes two columns
_LONGEST_CUE_S = 7.0
_SHORTEST_CUE_S = 1.0  # unless the next one is due
_PAUSE_S = 1.0  # a longer one ends a cue
_BRIEF_SENTENCE_COLUMNS = 12  # "Mr." or "Yes." stays with the words after it

_SENTENCE_END = re.compile(r"[.!?。！？…؟।][\"'”’»」』)]*$")
_CLAUSE_END = re.compile(r"[.!?,;:—。！？，；：、،][\"'”’»」』)]*$")


@dataclass(frozen=True)
class Cue:
    channel: int
    start: float
    end: float
    lines: tuple[str, ...]


@dataclass(frozen=True)
class _Span:
    text: str  # a word, with the space before it and its punctuation
    start: float
    end: float


def to_text(finals: Iterable[Final]) -> str:
    """One line for each segment, in the order in which they began."""
    spoken = sorted((final for final in finals if final.text.strip()), key=attrgetter("start"))
    has_channels = any(final.channel for final in spoken)
    return "".join(
        f"{channel_label(final.channel) * has_channels}{one_line(final.text)}\n" for final in spoken
    )


def to_srt(finals: Iterable[Final]) -> str:
    """The text of a SubRip file."""
    cues = to_cues(finals)
    has_channels = any(cue.channel for cue in cues)
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n"
        f"{channel_label(cue.channel) * has_channels}{_defuse(_body(cue))}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def to_vtt(finals: Iterable[Final]) -> str:
    """The text of a WebVTT file. Split channels become voices."""
    cues = to_cues(finals)
    has_channels = any(cue.channel for cue in cues)
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n"
        f"{f'<v channel {cue.channel}>' * has_channels}{html.escape(_body(cue), quote=False)}\n\n"
        for cue in cues
    )


def to_cues(finals: Iterable[Final]) -> list[Cue]:
    """In order of time. Those of one channel do not overlap."""
    by_channel: dict[int, list[Cue]] = {}
    for final in finals:
        by_channel.setdefault(final.channel, []).extend(
            Cue(final.channel, part[0].start, part[-1].end, _lines(part))
            for sentence in _sentences(_spans(final))
            for part in _parts(sentence)
        )
    cues = [cue for channel in by_channel.values() for cue in _held_for_reading(channel)]
    return sorted(cues, key=attrgetter("start", "channel"))


def channel_label(channel: int) -> str:
    return f"[channel {channel}] "


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _spans(final: Final) -> list[_Span]:
    text = one_line(final.text)
    return (_timed_by_words(text, final) or _timed_by_length(text, final)) if text else []


def _timed_by_words(text: str, final: Final) -> list[_Span]:
    spans: list[_Span] = []
    cursor = 0
    for word in final.words:
        written = one_line(word.word)
        place = text.find(written, cursor)
        if word.start is None or place < 0 or not written:
            return []
        stop = place + len(written)
        spans.append(_Span(text[cursor:stop], word.start, word.end or word.start))
        cursor = stop
    if spans:
        last = spans[-1]
        end = final.end if final.words[-1].end is None else last.end
        spans[-1] = _Span(last.text + text[cursor:], last.start, end)
    return spans


def _timed_by_length(text: str, final: Final) -> list[_Span]:
    """For a model without word times: as if it had all been said at an even pace."""
    parts = units(text)
    pace = (final.end - final.start) / _columns(text)
    times = accumulate((_columns(unit) * pace for unit in parts), initial=final.start)
    return [_Span(unit, *span) for unit, span in zip(parts, pairwise(times), strict=True)]


def _sentences(spans: Sequence[_Span]) -> Iterator[Sequence[_Span]]:
    first = 0
    for index, (span, following) in enumerate(pairwise(spans), 1):
        if following.start - span.end > _PAUSE_S or (
            _SENTENCE_END.search(span.text)
            and _columns(_joined(spans[first:index])) > _BRIEF_SENTENCE_COLUMNS
        ):
            yield spans[first:index]
            first = index
    if spans:
        yield spans[first:]


def _parts(spans: Sequence[_Span]) -> Iterator[Sequence[_Span]]:
    """Halve what is too long, so that no cue is left with a stray word."""
    if len(spans) == 1 or (
        spans[-1].end - spans[0].start <= _LONGEST_CUE_S
        and all(_columns(line) <= _LINE_COLUMNS for line in _lines(spans))
    ):
        yield spans
    else:
        cut = _best_cut(spans)
        yield from _parts(spans[:cut])
        yield from _parts(spans[cut:])


def _lines(spans: Sequence[_Span]) -> tuple[str, ...]:
    if len(spans) == 1 or _columns(_joined(spans)) <= _LINE_COLUMNS:
        return (_joined(spans),)
    cut = _best_cut(spans, widest=_LINE_COLUMNS)
    return _joined(spans[:cut]), _joined(spans[cut:])


def _best_cut(spans: Sequence[_Span], widest: float = float("inf")) -> int:
    """Near the middle, and after a clause if one ends there."""
    *before, total = accumulate(_columns(span.text) for span in spans)

    def cost(index: int) -> tuple[bool, float]:
        longer = max(before[index], total - before[index])
        return longer > widest, longer / total - 0.25 * bool(_CLAUSE_END.search(spans[index].text))

    return min(range(len(before)), key=cost) + 1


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


def _body(cue: Cue) -> str:
    return "\n".join(cue.lines)


def _defuse(text: str) -> str:
    """SRT has no escapes, so an invisible joiner keeps players from seeing tags and timings."""
    return re.sub(r"<(?=\S)|\{(?=\\)|--(?=>)", "\\g<0>\u2060", text)


def _timing(cue: Cue, point: str) -> str:
    return f"{_clock(cue.start, point)} --> {_clock(cue.end, point)}"


def _clock(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{point}{fraction:03}"
