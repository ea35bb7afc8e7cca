"""What a caller may ask of a stream. The server checks the values."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, Literal, TypedDict

from tritone_common.audio import AudioFormat


class Options(TypedDict, total=False):
    encoding: Literal["s16le", "f32le", "mulaw", "alaw", "auto"]
    sample_rate: int
    channels: int
    split_channels: bool
    language: str | None
    hotwords: Iterable[str] | Mapping[str, float] | None  # phrases, or phrases and their boosts
    itn: bool
    partials: bool
    endpoint_ms: int | None
    idle_ms: int | None
    beam_size: int | None
    vad: bool
    tokens: bool


# Longer segments read better, and a slow disk must not cut one.
RECORDING: Options = {"endpoint_ms": 2000, "partials": False, "idle_ms": 0}


def read_options(options: Options) -> tuple[AudioFormat, dict[str, Any]]:
    """The audio's format, and the other options as the server wants them."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "hotwords" in given:
        given["hotwords"] = _hotwords(given["hotwords"])
    shape = {each.name: given.pop(each.name) for each in fields(AudioFormat) if each.name in given}
    return AudioFormat(**shape), given


def _hotwords(hotwords: Iterable[str] | Mapping[str, float]) -> list[object]:
    if isinstance(hotwords, Mapping):
        return [{"phrase": phrase, "boost": boost} for phrase, boost in hotwords.items()]
    return [hotwords] if isinstance(hotwords, str) else list(hotwords)
