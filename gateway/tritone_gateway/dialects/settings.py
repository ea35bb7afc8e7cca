"""Turns the settings of other protocols into those of a stream."""

from collections.abc import Mapping
from typing import Any

from tritone_common.audio import AudioError, AudioFormat
from tritone_common.errors import TritoneError
from tritone_gateway.dialects.interface import Start

_RECORDING_ENDPOINT_MS = 2_000  # longer segments read better, and nobody waits for each
_MAX_BOOST = 10


def invalid_argument(message: str) -> TritoneError:
    return TritoneError("invalid_argument", message)


def parse_bool(values: Mapping[str, str], name: str) -> bool:
    """A boolean of a query or a form, false unless given."""
    value = values.get(name, "false").lower()
    if value not in ("true", "false"):
        raise invalid_argument(f"{name} must be true or false")
    return value == "true"


def audio_format(*fields: Any, **named: Any) -> AudioFormat:
    try:
        return AudioFormat(*fields, **named)
    except AudioError as error:
        raise TritoneError(error.code, str(error)) from None


def recording(audio: AudioFormat, options: Mapping[str, object]) -> Start:
    """For audio that is all at hand. A pause in sending it cuts nothing."""
    options = {**options, "partials": False, "endpoint_ms": _RECORDING_ENDPOINT_MS}
    return Start(audio, options, idle_ms=0, recording=True, whole_file=audio.encoding == "auto")


def weighted_hotwords(weights: Mapping[str, float], usual: float) -> list[dict[str, object]]:
    """`usual` is the protocol's weight for a boost of 1. No phrase can be suppressed."""
    boosts = {phrase: min(weight, usual * _MAX_BOOST) for phrase, weight in weights.items()}
    return [
        {"phrase": phrase, "boost": boost / usual} for phrase, boost in boosts.items() if boost > 0
    ]
