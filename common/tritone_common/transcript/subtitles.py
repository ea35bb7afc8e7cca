"""Finals as plain text, SRT or WebVTT."""

import html
import re
from collections.abc import Iterable, Mapping
from operator import attrgetter

from tritone_common.protocol.events import Final
from tritone_common.transcript.cues import Cue, to_cues
from tritone_common.transcript.text import one_line


def to_text(finals: Iterable[Final]) -> str:
    """One line for each segment, in the order in which they began."""
    spoken, is_split = _spoken(finals)
    return "".join(
        f"{label(final.channel if is_split else None, final.speaker)}{one_line(final.text)}\n"
        for final in sorted(spoken, key=attrgetter("start"))
    )


def to_srt(finals: Iterable[Final]) -> str:
    """The text of a SubRip file."""
    return named_srt(finals, {})


def to_vtt(finals: Iterable[Final]) -> str:
    """The text of a WebVTT file. Speakers and split channels become voices."""
    return named_vtt(finals, {})


def named_srt(finals: Iterable[Final], names: Mapping[int, str]) -> str:
    """`names` replace the speakers' numbers."""
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n{_defuse(cue.label + _body(cue))}\n\n"
        for number, cue in enumerate(_cues(finals, "[{}] ", names), 1)
    )


def named_vtt(finals: Iterable[Final], names: Mapping[int, str]) -> str:
    voices = {speaker: _escape(name) for speaker, name in names.items()}
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n{cue.label}{_escape(_body(cue))}\n\n"
        for cue in _cues(finals, "<v {}>", voices)
    )


def label(channel: int | None, speaker: int | None, form: str = "[{}] ") -> str:
    """Says who is speaking, as far as that is known."""
    known = {"channel": channel, "speaker": speaker}
    who = ", ".join(f"{name} {number}" for name, number in known.items() if number is not None)
    return who and form.format(who)


def _spoken(finals: Iterable[Final]) -> tuple[list[Final], bool]:
    """Those with text, and whether they are of split channels."""
    spoken = [final for final in finals if final.text.strip()]
    return spoken, any(final.channel for final in spoken)


def _cues(finals: Iterable[Final], form: str, names: Mapping[int, str]) -> list[Cue]:
    spoken, is_split = _spoken(finals)

    def who(final: Final) -> str:
        if final.speaker is not None and (name := one_line(names.get(final.speaker, ""))):
            return form.format(name)
        return label(final.channel if is_split else None, final.speaker, form)

    return to_cues(spoken, who)


def _body(cue: Cue) -> str:
    return "\n".join(cue.lines)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _defuse(text: str) -> str:
    """SRT has no escapes, so an invisible joiner keeps players from seeing tags and timings."""
    return re.sub(r"<(?=\S)|\{(?=\\)|--(?=>)", "\\g<0>\u2060", text)


def _timing(cue: Cue, point: str) -> str:
    return f"{_clock(cue.start, point)} --> {_clock(cue.end, point)}"


def _clock(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{point}{fraction:03}"
