"""What a caller may ask of a stream or a recording, and the limits on it."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tritone_common.errors import TritoneError
from tritone_common.languages import language_tag

MAX_HOTWORDS = 5_000
MAX_HOTWORD_CHARACTERS = 100
MAX_HOTWORD_BOOST = 10
MAX_BEAM_SIZE = 16
MAX_ENDPOINT_MS = 30_000


@dataclass(frozen=True)
class Hotword:
    phrase: str
    boost: float = 1.0  # a multiple of the family's usual bonus


@dataclass(frozen=True)
class Resume:
    """Where a sequence takes up a stream that another sequence began."""

    sample: int = 0
    segment: int = 0
    language: str | None = None


@dataclass(frozen=True)
class Options:
    language: str | None = None  # a tag such as "en" or "zh-TW"; None detects it
    hotwords: tuple[Hotword, ...] = ()
    beam_size: int | None = None  # None lets the family choose
    partials: bool = True
    itn: bool = False
    endpoint_ms: int = 600
    vad: bool = True
    tokens: bool = False  # events also list their tokens
    recognize: bool = True  # False only finds the segments, for a second pass to read
    one_segment: bool = False  # the audio is a segment that a first pass found, so it is not cut
    whole: bool = False  # all the audio is in one request; the node sets it
    resume: Resume = Resume()

    @property
    def spoken_language(self) -> str | None:
        """The language without its region or script: "zh" for "zh-TW"."""
        return self.language and self.language.split("-")[0].lower()

    @classmethod
    def parse(cls, parameters: Mapping[str, object]) -> "Options":
        """Check a caller's parameters. Lists and objects may come as JSON strings."""
        values = {}
        for name, value in parameters.items():
            if name not in _PARSERS:
                raise TritoneError("invalid_argument", f"unknown option {name[:40]!r}")
            values[name] = _parse(name, value, _PARSERS[name])
        return cls(**values)


def take_flag(parameters: dict[str, object], name: str) -> bool:
    """Remove a switch that belongs to one request rather than to its stream."""
    return name in parameters and bool(_parse(name, parameters.pop(name), _flag))


def _parse(name: str, value: object, parser: Callable[[object], Any]) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise TritoneError("invalid_argument", f"{name} {error}") from None


def _flag(value: object) -> bool:
    if value in ("true", "false"):  # perf_analyzer and shell scripts send strings
        return value == "true"
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _whole_number(least: int, most: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return value

    return parse


def _language(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError('must be a language tag such as "en" or "zh-TW"')
    return language_tag(value or "")


def _from_json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("is not valid JSON") from None


def _hotwords(value: object) -> tuple[Hotword, ...]:
    entries = _from_json(value)
    if not isinstance(entries, list) or len(entries) > MAX_HOTWORDS:
        raise ValueError(f"must be a list of at most {MAX_HOTWORDS} phrases")
    return tuple(hotword for hotword in map(_hotword, entries) if hotword.phrase)


def _hotword(entry: object) -> Hotword:
    fields = entry if isinstance(entry, dict) else {"phrase": entry}
    phrase, boost = fields.get("phrase"), fields.get("boost", 1.0)
    if not isinstance(phrase, str) or fields.keys() - {"phrase", "boost"}:
        raise ValueError('must hold strings, or objects with "phrase" and "boost"')
    phrase = " ".join(phrase.replace("\ufeff", "").split())
    if len(phrase) > MAX_HOTWORD_CHARACTERS or re.search("[\0\ud800-\udfff]", phrase):
        raise ValueError(f"must each be text of at most {MAX_HOTWORD_CHARACTERS} characters")
    if not isinstance(boost, int | float) or not 0 < boost <= MAX_HOTWORD_BOOST:
        raise ValueError(f"must have boosts above 0 and at most {MAX_HOTWORD_BOOST}")
    return Hotword(phrase, float(boost))


def _resume(value: object) -> Resume:
    point = _from_json(value)
    if not isinstance(point, dict):
        raise ValueError("must be the object that an earlier result gave")
    count = _whole_number(0, 2**53)
    return Resume(
        count(point.get("sample")), count(point.get("segment")), _language(point.get("language"))
    )


_PARSERS: dict[str, Callable[[object], Any]] = {
    "language": _language,
    "hotwords": _hotwords,
    "beam_size": _whole_number(1, MAX_BEAM_SIZE),
    "partials": _flag,
    "itn": _flag,
    "endpoint_ms": _whole_number(0, MAX_ENDPOINT_MS),
    "vad": _flag,
    "tokens": _flag,
    "recognize": _flag,
    "one_segment": _flag,
    "resume": _resume,
}
