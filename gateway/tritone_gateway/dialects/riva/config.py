"""Turns Riva's `RecognitionConfig` into a stream's settings, and lists the models as Riva does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.options import MAX_ENDPOINT_MS, MAX_SPEAKERS
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.dialects.riva.messages import Message, make
from tritone_gateway.dialects.settings import (
    live,
    recording,
    redaction,
    served_name,
    weighted_hotwords,
)

MAX_RECORDING_HOURS = 48
LEAST_STOP_MS = 200  # shorter pauses fall between words
USUAL_BOOST = 20  # Riva's clients give from 4 to 100

# The field behind each option that a model may lack.
SOURCES = {
    "language": "language_code",
    "hotwords": "speech_contexts",
    "itn": "verbatim_transcripts",
    "speakers": "diarization_config",
    "max_speakers": "diarization_config",
}

_ENCODINGS = {0: "s16le", 1: "s16le", 2: "auto", 3: "mulaw", 4: "auto", 20: "alaw"}
_PLAIN_KEY = re.compile(r"[\w.-]{1,64}", re.ASCII)


def start_of(config: Message, is_live: bool, partials: bool = False) -> Start:
    stops, diarization = config.endpointing_config, config.diarization_config
    weights = {
        phrase: max(context.boost, USUAL_BOOST)
        for context in config.speech_contexts
        if context.boost >= 0
        for phrase in context.phrases
    }
    options: dict[str, object] = {
        "language": "auto" if config.language_code == "multi" else config.language_code,
        "hotwords": weighted_hotwords(weights, USUAL_BOOST),
        "itn": not config.verbatim_transcripts,
        "redact": redaction(Fields((e.key, e.value) for e in config.custom_configuration)),
        "partials": partials,
        "tokens": partials,  # which brings their times
    }
    if diarization.enable_speaker_diarization:
        most = diarization.max_speaker_count
        options |= {"speakers": True, "max_speakers": min(most, MAX_SPEAKERS) if most > 0 else None}
    if stops.stop_history > 0:
        options["endpoint_ms"] = min(max(stops.stop_history, LEAST_STOP_MS), MAX_ENDPOINT_MS)
    if not is_live:
        start = recording(_audio(config), options, model_if_served=config.model)
        return replace(start, whole_file=True, longest_seconds=MAX_RECORDING_HOURS * 3600)
    start = live(_audio(config), options, model_if_served=config.model)
    if partials and 0 < stops.stop_history_eou < start.options.endpoint_ms:
        options["eager_ms"] = stops.stop_history_eou
        start = live(start.audio, options, model_if_served=config.model)
    return start


def not_applied(config: Message, start: Start) -> Iterator[str]:
    """The fields that ask for something, and that no model here would honour."""
    if config.max_alternatives > 1:
        yield "max_alternatives"
    if not all(context.boost >= 0 for context in config.speech_contexts):
        yield "speech_contexts.boost"
    if config.diarization_config.max_speaker_count > MAX_SPEAKERS:
        yield "diarization_config.max_speaker_count"
    applied = {
        "stop_history": start.options.endpoint_ms,
        "stop_history_eou": start.options.eager_ms,
    }
    for field, value in config.endpointing_config.ListFields():
        if value > 0 and value != applied.get(field.name):
            yield f"endpointing_config.{field.name}"
    yield from other_keys(config.custom_configuration, "custom_configuration", "redact")


def other_keys(pairs: Sequence[Message], field: str, known: str) -> Iterator[str]:
    for key in (pair.key for pair in pairs if pair.key != known):
        yield f"{field}[{key}]" if _PLAIN_KEY.fullmatch(key) else field


def model_list(models: Sequence[ModelInfo], name: str) -> Message:
    """Clients look for those of their own type, and every model here serves both."""
    chosen, entries = served_name(models, name), {}
    for model in (each for one in models for each in one.passes if chosen in (None, each.name)):
        for kind in ("online", "offline"):
            parameters = {"type": kind, "language_code": ",".join(model.languages)}
            pairs = [{"key": key, "value": value} for key, value in parameters.items()]
            entries[model.name, kind] = {"model_name": model.name, "parameters": pairs}
    return make("ModelsResponse", model_config=entries.values())


def _audio(config: Message) -> AudioFormat:
    """A file's header overrules this. No rate is guessed for linear samples."""
    if not (encoding := _ENCODINGS.get(config.encoding)):
        raise invalid_argument("encoding must be LINEAR_PCM, FLAC, MULAW, OGGOPUS or ALAW")
    rate = config.sample_rate_hertz or (8_000 if encoding.endswith("law") else 0)
    splits = config.enable_separate_recognition_per_channel
    if encoding == "auto" or not rate:
        return AudioFormat("auto", split_channels=splits)
    return AudioFormat(encoding, rate, config.audio_channel_count or 1, splits)
