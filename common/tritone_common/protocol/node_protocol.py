"""What a node and its callers tell each other, besides the audio and the options.

Both sides must have the same `VERSION`, which rises with every change here.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tritone_common.protocol.audio_format import SAMPLE_RATE
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import (
    EagerFinal,
    Final,
    Partial,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    to_wire,
)
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.options import Range, Resume

VERSION = 5

STREAMING = "streaming_asr"
RECOGNIZER = "asr_recognizer"
CLIP_FEATURES, CLIP_DETOKENIZER = "offline_features", "offline_detokenizer"
FEATURES = "asr_features"  # the first stage of STREAMING, which `detect` requests call alone
MAX_REQUEST_SAMPLES = 4 * SAMPLE_RATE  # that a credit allows
LINE_BANDS = 14


def new_sequence_id() -> int:
    return secrets.randbelow(2**63 - 1) + 1


def other_version(node: str, caller: str) -> TritoneError:
    versions = f"the node speaks {node} of the node protocol, and its caller {caller}"
    return TritoneError("unavailable", f"{versions}: run the same release of Tritone on both")


def mixed_up() -> TritoneError:
    return TritoneError("unavailable", "Triton gave this request the answer to another")


def take_version(parameters: dict[str, object]) -> None:
    """Remove it from a starting request's. Triton's own callers need name none."""
    is_private = "polls" in parameters or "probe" in parameters
    if (theirs := parameters.pop("version", None if is_private else VERSION)) != VERSION:
        named = f"version {theirs}" if isinstance(theirs, int) else "an earlier one"
        raise other_version(f"version {VERSION}", named)


class RequestFlags(Struct, frozen=True):
    """The parameters that belong to one request, and not to its stream."""

    finalize: bool = False  # close the open segment after this audio
    background: bool = False  # the audio is ahead of the clock, and its finals may come later
    polls: bool = False  # it is live, but its finals may come later too if its search is costly
    discard: bool = False  # with END: drop whatever has not been answered
    detect: bool = False  # to FEATURES: only say when speech starts, and take no slot
    probe: bool = False  # with START and END: admit it even if the node is full
    earlier: bool = False  # with START: the audio begins with what `resume.earlier` names
    skip: Annotated[int, Meta(ge=0, le=2**40)] = 0  # samples of digital silence before this audio
    ticket: int = 0  # comes back in the result, which proves whose it is

    @classmethod
    def take(cls, parameters: dict[str, object]) -> "RequestFlags":
        """Remove them from a request's parameters."""
        given = {name: parameters.pop(name) for name in cls.__struct_fields__ if name in parameters}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError:
            numbers = {"skip": "a number of samples", "ticket": "a whole number"}
            switches = " and ".join(name for name in given if name not in numbers)
            rules = [f"{switches} must be true or false"] * bool(switches)
            rules += [f"{name} must be {kind}" for name, kind in numbers.items() if name in given]
            raise invalid_argument(", and ".join(rules)) from None


class NodeInfo(Struct, frozen=True, kw_only=True):
    """What a node says of itself at the start of each sequence."""

    model: str  # of this sequence
    final_model: str | None = None
    final_unsupported: list[str] = []  # of this sequence's options
    max_streams: int
    expiry_seconds: float = 0  # a sequence without a request for this long is dropped
    lead_in_seconds: float = 0  # of a segment, before its speech
    models: list[ModelInfo] = []  # all that it serves, the default first


class Credit(Struct, frozen=True):
    """What the scheduler asks of a caller's next request."""

    samples: int = MAX_REQUEST_SAMPLES  # the most that it may hold
    poll_after: float | None = None  # set while finals are owed: ask again this many seconds on


class Result(Struct, frozen=True, kw_only=True):
    """The RESULT tensor of a clip: audio that came whole, in one request."""

    events: list[dict[str, Any]] = []
    ticket: int | msgspec.UnsetType = msgspec.UNSET


class StepResult(Result, frozen=True, kw_only=True):
    """The RESULT tensor of one request of a sequence."""

    resume: Resume = Resume()  # no audio before it is needed again
    next_samples: int = 1  # how much more audio must come before anything new can be said
    # Set while digital silence would change nothing but the time. The next request may then `skip`
    # any multiple of this many samples of it, and `resume.sample` may be moved on by as many.
    silence_step: int = 0
    credit: Credit = Credit()
    delay: float = 0  # seconds that the request waited for the recognizer
    streams: int = 0  # open on the node
    # At the start only.
    settings: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    unsupported: list[str] | msgspec.UnsetType = msgspec.UNSET
    unspellable_hotwords: list[str] | msgspec.UnsetType = msgspec.UNSET  # by the last pass
    node: NodeInfo | msgspec.UnsetType = msgspec.UNSET


@dataclass(frozen=True)
class Window:
    """A few words that are likely to be one speaker's, and how that speaker sounds."""

    start: float
    end: float
    embedding: bytes  # float16, of length 1
    narrowband: bool = False  # as on the telephone, where all voices are more alike
    line: tuple[float, ...] = ()  # if narrowband, its level in each of LINE_BANDS bands, in bels


@dataclass(frozen=True)
class NodePartial(Partial):
    heard_language: str | None = None  # for redaction
    awaits_forms: bool | None = None  # see NodeFinal


@dataclass(frozen=True)
class NodeFinal(Final):
    samples: tuple[int, int] = (0, 0)  # the segment's first, and the one after its last
    language_guessed: bool | None = None  # the segment alone was too brief or unclear to tell
    windows: tuple[Window, ...] | None = None  # for speaker labels
    earlier: tuple[Range, ...] | None = None  # the speech before it that a reading may draw on
    joins_next: bool | None = None  # it is read in one window with the next
    timed_out: bool | None = None  # `endpoint_ms` ended it, though the turn model would have waited
    awaits_forms: bool | None = None  # `itn` has written its numbers; the rest follows the masks


@dataclass(frozen=True)
class NodeEagerFinal(EagerFinal):
    samples: tuple[int, int] = (0, 0)
    earlier: tuple[Range, ...] | None = None
    awaits_forms: bool | None = None

    def with_text_of(self, final: Final) -> "NodeEagerFinal":
        return replace(self, text=final.text, words=final.words, language=final.language)


NodeEvent = NodePartial | NodeFinal | NodeEagerFinal
Notice = SpeechStarted | SpeechStopped | Resumed  # the features stage gives these

_KINDS: dict[str, type[NodeEvent | Notice]] = {
    "partial": NodePartial,
    "final": NodeFinal,
    "eager_final": NodeEagerFinal,
    "resumed": Resumed,
    "speech_started": SpeechStarted,
    "speech_stopped": SpeechStopped,
}
_NOT_FOR_CLIENTS = (
    "samples",
    "language_guessed",
    "heard_language",
    "windows",
    "timed_out",
    "earlier",
    "joins_next",
    "awaits_forms",
)


def read_event(message: Mapping[str, Any]) -> NodeEvent | Notice:
    return msgspec.convert(message, _KINDS[message["type"]])


def for_clients(event: NodeEvent) -> dict[str, Any]:
    return {name: value for name, value in to_wire(event).items() if name not in _NOT_FOR_CLIENTS}
