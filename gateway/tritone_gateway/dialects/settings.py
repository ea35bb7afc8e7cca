"""Turns the settings of other protocols into those of a stream."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tritone_common.audio import AudioFormat
from tritone_common.audio.names import named_format
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.hotwords import MAX_HOTWORD_BOOST
from tritone_common.protocol.models import ModelInfo, choose_model
from tritone_common.protocol.options import MAX_PROMPT_CHARACTERS, Options, stream_options
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.dialects.limits import check_length

_MOST_NAMES, _LONGEST_NAME = 32, 64
_OTHER_CLASSES = {"true": "numbers", "aggressive_numbers": "numbers"}  # Deepgram's


def parse_bool(values: Mapping[str, str], name: str) -> bool:
    """A boolean of a query or a form, false unless given."""
    value = values.get(name, "false").lower()
    if value not in ("true", "false"):
        raise invalid_argument(f"{name} must be true or false")
    return value == "true"


def listed(fields: Fields, name: str) -> list[str]:
    """A list may repeat its name, with or without brackets."""
    return fields.getlist(f"{name}[]") + fields.getlist(name)


def redaction(fields: Fields) -> list[str]:
    """The classes in `redact`. The options refuse one that is not known."""
    names = (name.strip().lower() for each in listed(fields, "redact") for name in each.split(","))
    return [_OTHER_CLASSES.get(name, name) for name in names if name not in ("", "false")]


def prompt(text: str | None) -> str | None:
    """Only its end can count, so no length is refused."""
    return text and text[-MAX_PROMPT_CHARACTERS:]


def check_model(models: Sequence[ModelInfo], name: object, options: Options) -> ModelInfo | None:
    """The model that a stream would get. It raises now what a node would end the stream with."""
    chosen = served_name(models, name)
    return choose_model(models, chosen, options.spoken_language).passes[0] if models else None


def served_name(models: Sequence[ModelInfo], name: object) -> str | None:
    """A name of another server's model counts as none."""
    return next((each.name for model in models for each in model.passes if each.name == name), None)


def has_turn_model(models: Sequence[ModelInfo]) -> bool:
    return bool(models) and all("turn_detection" in model.options for model in models)


def unknown_names(fields: Fields, known: Collection[str]) -> list[str]:
    """Those that ask for something, and that nothing here reads. A reply names only so many."""
    asking = (
        name.removesuffix("[]") for name in fields if fields[name].lower() not in ("", "false")
    )
    unknown = (name[:_LONGEST_NAME] for name in asking if name not in (*known, "api_key"))
    return list(dict.fromkeys(unknown))[:_MOST_NAMES]


def live(audio: AudioFormat, options: Mapping[str, object], **fields: Any) -> Start:
    """`fields` are the others of `Start`."""
    check_length("model", fields.get("model_if_served"))
    return Start(audio, stream_options(options, audio), **fields)


def recording(
    audio: AudioFormat, options: Mapping[str, object], file_name: str = "", **fields: Any
) -> Start:
    """For audio that is all at hand."""
    is_file, audio = audio.encoding == "auto", named_format(file_name, audio)
    return live(audio, {**options, "recording": True}, whole_file=is_file, **fields)


def weighted_hotwords(weights: Mapping[str, float], usual: float) -> list[dict[str, object]]:
    """`usual` is the protocol's weight for a boost of 1. No phrase can be suppressed."""
    boosts = {phrase: min(weight, usual * MAX_HOTWORD_BOOST) for phrase, weight in weights.items()}
    return [
        {"phrase": phrase, "boost": boost / usual} for phrase, boost in boosts.items() if boost > 0
    ]
