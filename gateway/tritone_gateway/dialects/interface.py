"""What a wire protocol must do to be served by the connection loop."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from tritone_common.audio import AudioFormat
from tritone_common.errors import TritoneError
from tritone_common.events import Event

DEFAULT_IDLE_MS = 2_000

_CLOSE_CODES = {
    "invalid_argument": 1008,
    "unauthenticated": 1008,
    "forbidden": 1008,
    "too_large": 1009,
    "shutting_down": 1012,
    "overloaded": 1013,
}
_HTTP_STATUSES = {
    "invalid_argument": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "too_large": 413,
    "internal": 500,
}


@dataclass(frozen=True)
class Start:
    """Opens a stream. A connection has one at a time, and may open another after End."""

    audio: AudioFormat = field(default_factory=AudioFormat)
    options: Mapping[str, object] = field(default_factory=dict)  # the node checks these
    idle_ms: int = DEFAULT_IDLE_MS  # a wait without audio that closes the segment; 0 is off
    recording: bool = False  # nobody is speaking live, so all of it gives way to those who are
    whole_file: bool = False  # no audio, or less than its header promised, is an error
    progress: bool = False  # also report Progress


@dataclass(frozen=True)
class Finalize:
    id: str | int | None = None


@dataclass(frozen=True)
class End:
    pass


@dataclass(frozen=True)
class Close:
    code: int = 1000
    reason: str = ""

    @classmethod
    def after(cls, error: TritoneError) -> "Close":
        return cls(_CLOSE_CODES.get(error.code, 1011), error.message)


@dataclass(frozen=True)
class Progress:
    """All finals before `settled` seconds have been given. It moves on through silence."""

    channel: int
    settled: float


Report = Event | Progress | TritoneError
Reply = str | Close  # a text frame, or the end of the connection
Command = Start | bytes | Finalize | End | Reply  # bytes are audio; a Reply goes out at once


class Dialect(Protocol):
    """Translates for one connection. It has no socket, clock or `await`.

    After End, the loop takes nothing more from `decode` until that stream's Done has been
    encoded, so a dialect only ever deals with one stream.
    """

    @property
    def name(self) -> str:
        """Labels the stream in logs and metrics."""

    def decode(self, frame: bytes | str) -> Iterable[Command]:
        """Audio, Finalize and End need an open stream. A caller's mistake raises TritoneError."""

    def encode(self, event: Report) -> Iterable[Reply]:
        """After an error the loop closes the connection itself, if the dialect has not."""


def http_status(error: TritoneError) -> int:
    return _HTTP_STATUSES.get(error.code, 503)


def read_object(frame: str) -> dict[str, Any]:
    try:
        message = json.loads(frame)
    except (ValueError, RecursionError):
        raise TritoneError("invalid_argument", "a text frame must be valid JSON") from None
    if not isinstance(message, dict):
        raise TritoneError("invalid_argument", "a text frame must be a JSON object")
    return message
