"""What a server says about a stream, as objects and as the JSON of `/v1/stream`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import msgspec

from tritone_common.protocol.errors import TritoneError


@dataclass(frozen=True)
class Word:
    """Times are seconds from the start of the stream. What a model cannot tell is None."""

    word: str
    start: float | None = None
    end: float | None = None
    confidence: float | None = None
    speaker: int | None = None  # comes with the option `speakers`


@dataclass(frozen=True)
class Token:
    """One unit of the model's vocabulary. `piece` has a leading space where a word starts."""

    id: int
    piece: str
    start: float | None = None
    logprob: float | None = None


@dataclass(frozen=True)
class Ready:
    """The stream is open. `unsupported` names the options that this model cannot honour."""

    id: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    unsupported: tuple[str, ...] = ()
    # If there are any, `unsupported` has "hotwords", although the others do apply.
    unspellable_hotwords: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Partial:
    """The whole of the open segment so far. It replaces the channel's last partial."""

    channel: int
    segment: int
    text: str
    start: float | None = None  # these three come with the option `tokens`
    end: float | None = None
    tokens: tuple[Token, ...] | None = None
    stable: int = 0  # the leading characters of `text` whose words have stopped changing


@dataclass(frozen=True)
class Final:
    """A finished segment, which will not change. Its text may be empty."""

    channel: int
    segment: int
    text: str
    start: float
    end: float
    language: str | None = None
    reason: str = "endpoint"  # or "length", "speaker", "finalize", "idle", "end"
    words: tuple[Word, ...] = ()
    tags: Mapping[str, str] | None = None
    tokens: tuple[Token, ...] | None = None
    speaker: int | None = None  # from 0, in order of arrival on its channel


@dataclass(frozen=True)
class SpeechStarted:
    """The voice detector hears a turn begin. It comes with the option `speech_events`."""

    channel: int
    time: float


@dataclass(frozen=True)
class SpeechStopped:
    """The turn is over. `time` is when its speech ended."""

    channel: int
    time: float


@dataclass(frozen=True)
class EagerFinal:
    """After a pause of `eager_ms`. The final has the same text, unless Resumed comes first."""

    channel: int
    segment: int
    text: str
    start: float
    end: float
    language: str | None = None
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Resumed:
    """Takes back the segment's EagerFinal."""

    channel: int
    segment: int


@dataclass(frozen=True)
class Finalized:
    """Answers one `finalize`, after any final that it caused."""

    id: str | int | None = None


@dataclass(frozen=True)
class Done:
    """The last event of a stream. `duration` is the seconds of audio received."""

    duration: float


Event = (
    Ready
    | Partial
    | Final
    | Finalized
    | Done
    | SpeechStarted
    | SpeechStopped
    | EagerFinal
    | Resumed
)

_EVENT_TYPES: dict[str, type[Event]] = {
    re.sub("(?<=.)(?=[A-Z])", "_", kind.__name__).lower(): kind for kind in get_args(Event)
}
_SENT_AS_NULL = frozenset({"language"})


def word_bounds(final: Final | EagerFinal) -> list[tuple[int, int]]:
    """Where each word stands in the text. Empty unless all of them do."""
    bounds, stop = [], 0
    for word in final.words:
        if (start := final.text.find(word.word, stop)) < 0:
            return []
        bounds.append((start, stop := start + len(word.word)))
    return bounds


def to_wire(event: Event | TritoneError) -> dict[str, Any]:
    """The JSON object for an event. Optional fields that it lacks are left out."""
    if isinstance(event, TritoneError):
        reason = {"code": event.code, "message": event.message, "retryable": event.retryable}
        return {"type": "error", **reason}
    kind = next(name for name, each in _EVENT_TYPES.items() if isinstance(event, each))
    values: dict[str, Any] = msgspec.to_builtins(event)
    for word in values.get("words", ()):
        if word.get("speaker") is None:
            word.pop("speaker", None)
    return {"type": kind} | {k: v for k, v in values.items() if v is not None or k in _SENT_AS_NULL}


def from_wire(message: Mapping[str, Any]) -> Event | None:
    """The event in a JSON object, or None for a type that a later server added.

    An `error` is raised as a TritoneError.
    """
    if message["type"] == "error":
        raise TritoneError(message["code"], message["message"], message.get("retryable"))
    kind = _EVENT_TYPES.get(message["type"])
    return msgspec.convert(message, kind) if kind else None
