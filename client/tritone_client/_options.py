"""Turns a caller's keyword arguments into a stream's options. The server checks the values."""

from collections.abc import Iterable, Mapping
from typing import Any

from tritone_common.audio import AudioFormat
from tritone_common.protocol.options import Scope, names, take_audio_format


def read_options(options: Mapping[str, Any]) -> tuple[AudioFormat, dict[str, Any]]:
    """The audio's format, and the other options as the server wants them."""
    given = dict(options)
    format = take_audio_format(given)
    if unknown := given.keys() - {*names(Scope.STREAM), "tag", "callback"}:
        raise TypeError(f"unknown option {min(unknown)!r}")
    if given.get("hotwords") is not None:
        given["hotwords"] = _hotwords(given["hotwords"])
    if (classes := given.get("redact")) is not None:
        given["redact"] = [classes] if isinstance(classes, str) else list(classes)
    return format, {name: value for name, value in given.items() if value is not None}


def _hotwords(hotwords: Iterable[str] | Mapping[str, float]) -> list[object]:
    if isinstance(hotwords, Mapping):
        return [{"phrase": phrase, "boost": boost} for phrase, boost in hotwords.items()]
    return [hotwords] if isinstance(hotwords, str) else list(hotwords)
