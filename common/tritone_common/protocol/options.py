"""What a caller may ask of a stream or a recording.

A field of `Options` is the whole declaration of an option. The gateway, the client, the node, the
second pass and the lists `settings` and `unsupported` all take it from there.
"""

import enum
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.hotwords import (
    MAX_HOTWORD_BOOST,
    MAX_HOTWORD_CHARACTERS,
    MAX_HOTWORDS,
    Hotword,
    clean_hotwords,
)
from tritone_common.protocol.languages import AUTO, language_tag
from tritone_common.protocol.replacements import (
    MAX_REPLACEMENT_CHARACTERS,
    MAX_REPLACEMENTS,
    Replacement,
    clean_replacements,
)

MAX_NAME_CHARACTERS = 256
MAX_BEAM_SIZE = 16
MAX_ENDPOINT_MS = 30_000
MAX_IDLE_MS = 600_000
MAX_SPEAKERS = 32
MAX_PROMPT_CHARACTERS = 4_000
MAX_EARLIER_RANGES = 12
MAX_TURNS = 24  # in one window of a recording

Redaction = Literal["pci", "ssn", "numbers"]

_USUAL_BEAM_SIZE, _USUAL_BOOST = 5, 4
_SWITCH = "true or false"
_Count = Annotated[int, Meta(ge=0, le=2**53)]
Range = tuple[_Count, _Count]  # of a stream's samples: the first, and the one after the last


class Scope(enum.Flag):
    """Where an option can be given."""

    STREAM = enum.auto()  # in `start`, and to the client
    TRITON = enum.auto()  # as a parameter of a request to an ensemble
    EVERYWHERE = STREAM | TRITON


@dataclass(frozen=True)
class Option:
    must_be: str  # completes the error message
    scope: Scope = Scope.EVERYWHERE
    optional: bool = False  # some models lack it, and then list it as unsupported
    harmless: tuple[object, ...] = ()  # values besides the default that any model honours
    given_as: Any = None  # the type that callers give, if it is not the field's
    clean: Callable[[Any], Any] = lambda value: value  # may raise ValueError


class Resume(Struct, frozen=True):
    """Where a sequence takes up a stream that another sequence began."""

    sample: _Count = 0
    segment: _Count = 0
    language: Annotated[str, Meta(pattern="^[a-z]{2,3}$")] | None = None
    vad: Annotated[bytes, Meta(max_length=1 << 15)] | None = None  # the node's own checkpoint
    # The last speech before `sample`, behind which a doubtful turn is read again.
    earlier: Annotated[tuple[Range, ...], Meta(max_length=MAX_EARLIER_RANGES)] = ()
    # What the node's post-processing remembers, for a caller that leaves that to it.
    speakers: Annotated[bytes, Meta(max_length=1 << 20)] | None = None
    redaction: Annotated[bytes, Meta(max_length=1 << 10)] | None = None

    def later(self, samples: int) -> "Resume":
        return msgspec.structs.replace(self, sample=self.sample + samples)


class Options(Struct, frozen=True, kw_only=True):
    # A served name. None leaves it to the server, which goes by the language.
    model: Annotated[
        Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARACTERS)] | None,
        Option("the name of a model that is served"),
    ] = None
    # A tag such as "en" or "zh-TW". None leaves it to the server, and "auto" detects it.
    language: Annotated[
        str | None,
        Option(
            'a language tag such as "en" or "zh-TW", or its name in English',
            optional=True,
            harmless=(AUTO,),
            given_as=str,
            clean=language_tag,
        ),
    ] = None
    hotwords: Annotated[
        tuple[Hotword, ...],
        Option(
            f"a list of at most {MAX_HOTWORDS} phrases, each of at most {MAX_HOTWORD_CHARACTERS} "
            f'characters, or objects with a "phrase" and a "boost" above 0 and at most '
            f"{MAX_HOTWORD_BOOST}",
            optional=True,
            given_as=Annotated[list[str | Hotword], Meta(max_length=MAX_HOTWORDS)],
            clean=clean_hotwords,
        ),
    ] = ()
    beam_size: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_BEAM_SIZE)] | None,
        Option(f"a whole number from 1 to {MAX_BEAM_SIZE}", optional=True, harmless=(1,)),
    ] = None
    partials: Annotated[bool, Option(_SWITCH)] = True
    itn: Annotated[bool, Option(_SWITCH, optional=True)] = False
    replace: Annotated[
        tuple[Replacement, ...],
        Option(
            f"a list of at most {MAX_REPLACEMENTS} pairs of a phrase and what to write for it, "
            f"each of at most {MAX_REPLACEMENT_CHARACTERS} characters",
            given_as=list[Replacement] | dict[str, str],
            clean=clean_replacements,
        ),
    ] = ()
    endpoint_ms: Annotated[
        int, Meta(ge=0, le=MAX_ENDPOINT_MS), Option(f"a whole number from 0 to {MAX_ENDPOINT_MS}")
    ] = 600
    vad: Annotated[bool, Option(_SWITCH)] = True
    tokens: Annotated[bool, Option(_SWITCH)] = False
    speakers: Annotated[bool, Option(_SWITCH, optional=True)] = False
    min_speakers: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SPEAKERS)] | None,
        Option(f"a whole number from 1 to {MAX_SPEAKERS}", optional=True),
    ] = None
    max_speakers: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SPEAKERS)] | None,
        Option(f"a whole number from 1 to {MAX_SPEAKERS}", optional=True),
    ] = None
    redact: Annotated[
        tuple[Redaction, ...],
        Option(
            'a list among "pci", "ssn" and "numbers"',
            clean=lambda classes: tuple(dict.fromkeys(classes)),
        ),
    ] = ()
    speech_events: Annotated[bool, Option(_SWITCH)] = False
    eager_ms: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_ENDPOINT_MS)] | None,
        Option(f"a whole number from 1 to {MAX_ENDPOINT_MS}"),
    ] = None
    turn_detection: Annotated[
        Literal["silence", "model"], Option('"silence" or "model"', optional=True)
    ] = "silence"
    turn_threshold: Annotated[
        float, Meta(ge=0, le=1), Option("a number from 0 to 1", optional=True)
    ] = 0.5
    task: Annotated[
        Literal["transcribe", "translate"], Option('"transcribe" or "translate"', optional=True)
    ] = "transcribe"
    prompt: Annotated[
        str,
        Meta(max_length=MAX_PROMPT_CHARACTERS),
        Option(
            f"text of at most {MAX_PROMPT_CHARACTERS} characters",
            optional=True,
            clean=lambda text: " ".join(text.encode().decode().split()),  # no lone surrogates
        ),
    ] = ""
    # A wait without audio that closes the segment; 0 is off.
    idle_ms: Annotated[
        int,
        Meta(ge=0, le=MAX_IDLE_MS),
        Option(f"a whole number from 0 to {MAX_IDLE_MS}", Scope.STREAM),
    ] = 2_000
    # All the audio is at hand, so it gives way to live streams and a final may wait for later ones.
    recording: Annotated[bool, Option(_SWITCH)] = False
    resume: Annotated[Resume, Option("the object that an earlier result gave", Scope.TRITON)] = (
        Resume()
    )
    # These serve the second pass. One only finds the segments, and the next reads one whole.
    recognize: Annotated[bool, Option(_SWITCH, Scope.TRITON)] = True
    one_segment: Annotated[bool, Option(_SWITCH, Scope.TRITON)] = False
    # With `one_segment`: the audio is these turns of the stream instead, without the pauses.
    turns: Annotated[
        tuple[Range, ...], Meta(max_length=MAX_TURNS), Option("pairs of samples", Scope.TRITON)
    ] = ()
    # Off, the caller labels speakers and redacts, and events come with what that takes.
    postprocess: Annotated[bool, Option(_SWITCH, Scope.TRITON)] = True
    embed: Annotated[bool, Option(_SWITCH, Scope.TRITON)] = True  # off if a second pass will
    # With it, a node that masks for everyone leaves that to this caller.
    gateway_key: Annotated[str | None, Option("text", Scope.TRITON)] = None
    is_masked_by_node: bool = False  # whatever `postprocess` says; no caller can give it
    is_clip: bool = False  # all its audio came in one request; no caller can give this either

    @property
    def is_costly(self) -> bool:
        """Whether its search may take many times as long as others'. A large boost runs on."""
        boosts = (each.boost for each in self.hotwords)
        return (self.beam_size or 1) > _USUAL_BEAM_SIZE or max(boosts, default=1) > _USUAL_BOOST

    @property
    def labels_speakers(self) -> bool:
        return bool(self.speakers or self.min_speakers or self.max_speakers)

    @property
    def needs_postprocessing(self) -> bool:
        return self.labels_speakers or self.joins_numbers or bool(self.redact or self.replace)

    @property
    def joins_numbers(self) -> bool:
        """Whether a number that is read across several segments becomes one."""
        return self.itn and self.recording

    @property
    def spoken_language(self) -> str | None:
        """The language without its region or script: "zh" for "zh-TW"."""
        return self.language.partition("-")[0] if self.language not in (None, AUTO) else None

    def changed(self, given: Mapping[str, object], scope: Scope) -> "Options":
        """Check what a caller gave, and put it over these. None leaves a value as it is."""
        if unknown := [name for name in given if name not in names(scope)]:
            raise invalid_argument(f"unknown option {unknown[0][:40]!r}")
        values = {name: _parse(name, value) for name, value in given.items() if value is not None}
        options = msgspec.structs.replace(self, **values)
        if (options.min_speakers or 1) > (options.max_speakers or MAX_SPEAKERS):
            raise invalid_argument("min_speakers must be at most max_speakers")
        return options

    def as_dict(self, scope: Scope) -> dict[str, Any]:
        return {name: msgspec.to_builtins(getattr(self, name)) for name in names(scope)}

    def as_parameters(self, defaults: "Options") -> dict[str, Any]:
        """Only what differs from the defaults."""
        usual = defaults.as_dict(Scope.TRITON)
        return {name: v for name, v in self.as_dict(Scope.TRITON).items() if v != usual[name]}

    def unsupported(self, supported: Collection[str]) -> list[str]:
        """The options that were asked for, and that a model with only these cannot honour."""
        return [
            name
            for name, (_, option) in _DECLARED.items()
            if option.optional
            and name not in supported
            and getattr(self, name) not in (getattr(LIVE, name), *option.harmless)
        ]


LIVE = Options()
# Longer segments read better, and a slow disk must not cut one.
RECORDING = Options(recording=True, partials=False, endpoint_ms=2_000, idle_ms=0)
CLIP = msgspec.structs.replace(RECORDING, is_clip=True)

_DECLARED: dict[str, tuple[Any, Option]] = {
    name: (hint, hint.__metadata__[-1])
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if get_origin(hint) is Annotated
}
_NAMES = {
    scope: [name for name, (_, option) in _DECLARED.items() if scope in option.scope]
    for scope in (Scope.STREAM, Scope.TRITON, Scope.EVERYWHERE)
}
AUDIO_OPTIONS = [each.name for each in fields(AudioFormat)]


def names(scope: Scope) -> list[str]:
    return _NAMES[scope]


def stream_options(given: Mapping[str, object], audio: AudioFormat) -> Options:
    """The options of a stream, with the defaults of a recording if it says that it is one."""
    if given.get("recording") is None or not _parse("recording", given["recording"]):
        return LIVE.changed(given, Scope.STREAM)
    # In a conversation, a longer pause would join a caller's turns across the other's answer.
    turns = {"endpoint_ms": LIVE.endpoint_ms} if audio.split_channels else {}
    return RECORDING.changed(turns, Scope.STREAM).changed(given, Scope.STREAM)


def take_audio_format(given: dict[str, Any]) -> AudioFormat:
    """Remove the options that describe the audio."""
    shape = {name: given.pop(name, None) for name in AUDIO_OPTIONS}
    return AudioFormat(**{name: value for name, value in shape.items() if value is not None})


def _parse(name: str, value: object) -> Any:
    hint, option = _DECLARED[name]
    try:
        # Triton's parameters hold no lists, and perf_analyzer sends "true" as text.
        if isinstance(value, str) and isinstance(
            getattr(LIVE, name), bool | float | tuple | Struct
        ):
            value = msgspec.json.decode(value)
        return option.clean(msgspec.convert(value, option.given_as or hint))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        raise invalid_argument(f"{name} must be {option.must_be}") from None
