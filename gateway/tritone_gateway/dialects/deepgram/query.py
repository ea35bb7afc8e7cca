"""Deepgram's settings, which are query parameters."""

import re
from dataclasses import dataclass
from functools import partial

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import LIVE, MAX_ENDPOINT_MS, Scope
from tritone_common.protocol.replacements import Replacement, split_replacement
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.dialects.limits import MAX_TAG_CHARACTERS, check_length
from tritone_gateway.dialects.settings import (
    parse_bool,
    redaction,
    unknown_names,
    weighted_hotwords,
)

# LiveKit asks for 25, which would cut between words. docs/results.md has what that costs.
LEAST_ENDPOINT_MS = 500
LEAST_UTTERANCE_END_MS = 1_000  # as at Deepgram

_RAW_ENCODINGS = {"linear16": "s16le", "linear32": "f32le", "mulaw": "mulaw", "alaw": "alaw"}
_RAW_ENCODINGS |= {"g729": "g729"}
_CONTAINERS = ("", "flac", "opus", "ogg-opus", "mp3", "aac", "amr-nb", "amr-wb")
_WEIGHTED = re.compile(r"(.*):(-?[0-9]{1,6}(?:\.[0-9]*)?)")
_SOURCES = {  # the parameters behind each option
    "language": ["language", "detect_language"],
    "hotwords": ["keyterm", "keywords"],
    "itn": ["numerals", "smart_format"],
    "speakers": ["diarize", "diarize_model"],
}
_READ = [name for names in _SOURCES.values() for name in names]
_READ += ["encoding", "sample_rate", "channels", "multichannel", "model", "punctuate", "redact"]
_READ += ["profanity_filter", "replace", "tag"]
_READ_LIVE = ["interim_results", "vad_events", "endpointing", "utterance_end_ms", "callback"]
_READ_RECORDED = ["utterances", "utt_split", "paragraphs"]
_MOST_TAGS = 32
_UTTERANCE_PAUSE = 0.8  # seconds


@dataclass(frozen=True)
class Query:
    fields: Fields
    audio: AudioFormat
    options: dict[str, object]  # those that recordings have too
    model: str | None
    punctuate: bool | None
    filters: bool  # profanity
    tags: list[str]
    ignored: dict[str, str]  # why, by parameter
    # Of a live stream.
    opus_channels: int | None  # set if its frames may be raw Opus packets
    interim_results: bool
    vad_events: bool
    endpoint_ms: int | None  # None if pauses do not end a turn
    utterance_end_ms: int | None
    # Of a recording.
    utterance_pause: float | None  # set if it wants utterances
    paragraphs: bool

    @classmethod
    def parse(cls, query: Fields, is_live: bool = True) -> "Query":
        check_length("model", query.get("model"))
        unknown = unknown_names(query, _READ + (_READ_LIVE if is_live else _READ_RECORDED))
        ignored = dict.fromkeys(unknown, "this server does not offer it here")
        switch = partial(_switch, query, ignored)
        language = query.get("language")
        detects = language == "multi" or query.get("detect_language", "false").lower() != "false"
        options: dict[str, object] = {
            "language": "auto" if detects else language,
            "hotwords": [*query.getlist("keyterm"), *_keywords(query.getlist("keywords"), ignored)],
            "itn": parse_bool(query, "numerals") or parse_bool(query, "smart_format"),
            "speakers": bool(switch("diarize") or query.get("diarize_model")),
            "redact": redaction(query),
            "replace": replacements(query),
        }
        # Refuse these at the handshake.
        LIVE.changed({name: options[name] for name in ("redact", "replace")}, Scope.STREAM)
        is_opus = query.get("encoding", "").lower() == "opus"
        gap = _number(query, "utterance_end_ms", 0)
        for name, least in (
            ("endpointing", LEAST_ENDPOINT_MS),
            ("utterance_end_ms", LEAST_UTTERANCE_END_MS),
        ):
            if re.fullmatch("[0-9]{1,3}", query.get(name, "")) and int(query[name]) < least:
                ignored.setdefault(name, f"the least is {least} ms")
        return cls(
            query,
            audio_format(query),
            options,
            query.get("model"),
            switch("punctuate"),
            filters_profanity(query),
            _tags(query),
            ignored,
            _number(query, "channels", 1) if is_opus and is_live else None,
            parse_bool(query, "interim_results"),
            parse_bool(query, "vad_events"),
            _endpoint_ms(query),
            max(gap, LEAST_UTTERANCE_END_MS) if gap else None,
            _utterance_pause(query, ignored) if switch("utterances") else None,
            bool(switch("paragraphs") or parse_bool(query, "smart_format")),
        )

    @property
    def tag(self) -> str | None:
        """For logs and callbacks."""
        return next(iter(self.tags), None)

    def parameters_for(self, option: str) -> list[str]:
        return [
            name for name in _SOURCES.get(option, ()) if self.fields.get(name, "false") != "false"
        ]


def replacements(query: Fields) -> list[Replacement]:
    return [split_replacement(each) for each in query.getlist("replace") if each]


def filters_profanity(query: Fields) -> bool:
    return query.get("profanity_filter", "").lower() not in ("", "false", "0")


def _tags(query: Fields) -> list[str]:
    tags = list(filter(None, query.getlist("tag")))
    if len(tags) > _MOST_TAGS or any(len(each) > MAX_TAG_CHARACTERS for each in tags):
        raise invalid_argument(f"give at most {_MOST_TAGS} tags of {MAX_TAG_CHARACTERS} characters")
    return tags


def _switch(query: Fields, ignored: dict[str, str], name: str) -> bool | None:
    """Any value of these has always been accepted, so a strange one only draws a warning."""
    value = {"true": True, "false": False}.get(query.get(name, "").lower())
    if value is None and query.get(name):
        ignored.setdefault(name, "it must be true or false")
    return value


def _utterance_pause(query: Fields, ignored: dict[str, str]) -> float:
    value = query.get("utt_split", str(_UTTERANCE_PAUSE))
    if re.fullmatch(r"[0-9]{1,6}\.?|[0-9]{0,6}\.[0-9]+", value):
        return float(value)
    ignored.setdefault("utt_split", "it must be a number of seconds")
    return _UTTERANCE_PAUSE


def audio_format(query: Fields) -> AudioFormat:
    name, split = query.get("encoding", "").lower(), parse_bool(query, "multichannel")
    if name in _CONTAINERS:
        return AudioFormat("auto", split_channels=split)
    if name not in _RAW_ENCODINGS:
        raise invalid_argument(
            f"encoding must be {', '.join(_RAW_ENCODINGS)}, or left out for a container"
        )
    rate = _number(query, "sample_rate", 8_000 if name.endswith("law") else 16_000)
    return AudioFormat(_RAW_ENCODINGS[name], rate, _number(query, "channels", 1), split)


def _endpoint_ms(query: Fields) -> int | None:
    value = query.get("endpointing", "true").lower()
    if value in ("true", "false"):
        return LEAST_ENDPOINT_MS if value == "true" else None
    return min(max(_number(query, "endpointing", 0), LEAST_ENDPOINT_MS), MAX_ENDPOINT_MS)


def _number(query: Fields, name: str, default: int) -> int:
    value = query.get(name, str(default))
    if not re.fullmatch("[0-9]{1,12}", value):
        raise invalid_argument(f"{name} must be a whole number, not {value[:20]!r}")
    return int(value)


def _keywords(entries: list[str], ignored: dict[str, str]) -> list[dict[str, object]]:
    weights = {}
    for entry in entries:
        match = _WEIGHTED.fullmatch(entry)
        weights[match[1] if match else entry] = float(match[2]) if match else 1.0
    if min(weights.values(), default=1) <= 0:
        ignored["keywords"] = "no word can be suppressed; the other keywords count"
    return weighted_hotwords(weights, usual=1)
