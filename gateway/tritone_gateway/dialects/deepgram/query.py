"""Deepgram's settings, which are query parameters. Those not named here are ignored."""

import re
from dataclasses import dataclass

from tritone_common.audio import AudioFormat
from tritone_common.errors import invalid_argument
from tritone_common.options import MAX_ENDPOINT_MS
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.dialects.settings import parse_bool, weighted_hotwords

# LiveKit asks for 25, which would cut between words. docs/results.md has what that costs.
LEAST_ENDPOINT_MS = 500
LEAST_UTTERANCE_END_MS = 1_000  # as at Deepgram

_RAW_ENCODINGS = {"linear16": "s16le", "linear32": "f32le", "mulaw": "mulaw", "alaw": "alaw"}
_CONTAINERS = ("", "flac", "opus", "ogg-opus", "mp3", "aac", "amr-nb", "amr-wb")
_WEIGHTED = re.compile(r"(.*):(-?[0-9]{1,6}(?:\.[0-9]*)?)")


@dataclass(frozen=True)
class Query:
    audio: AudioFormat
    options: dict[str, object]  # those that recordings have too
    model: str | None
    interim_results: bool
    vad_events: bool
    endpoint_ms: int | None  # None if pauses do not end a turn
    utterance_end_ms: int | None

    @classmethod
    def parse(cls, query: Fields) -> "Query":
        language = query.get("language")
        detects = language == "multi" or query.get("detect_language", "false").lower() != "false"
        options: dict[str, object] = {
            "language": "auto" if detects else language,
            "hotwords": [*query.getlist("keyterm"), *_keywords(query.getlist("keywords"))],
            "itn": parse_bool(query, "numerals") or parse_bool(query, "smart_format"),
        }
        gap = _number(query, "utterance_end_ms", 0)
        return cls(
            _audio(query),
            options,
            query.get("model"),
            parse_bool(query, "interim_results"),
            parse_bool(query, "vad_events"),
            _endpoint_ms(query),
            max(gap, LEAST_UTTERANCE_END_MS) if gap else None,
        )


def _audio(query: Fields) -> AudioFormat:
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


def _keywords(entries: list[str]) -> list[dict[str, object]]:
    weights = {}
    for entry in entries:
        match = _WEIGHTED.fullmatch(entry)
        weights[match[1] if match else entry] = float(match[2]) if match else 1.0
    return weighted_hotwords(weights, usual=1)
