"""What a wire protocol must do to be served. A dialect has no socket, clock or `await`."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from tritone_common.protocol.errors import TritoneError, invalid_argument, kind_of
from tritone_common.protocol.events import to_wire
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.options import Options
from tritone_common.session import interface as session
from tritone_gateway.settings import SherpaPreferences

MAX_TEXT_CHARACTERS = 1 << 20  # of a frame
MAX_JSON_VALUES = 50_000  # the longest list of hotwords has 15,000


@dataclass(frozen=True)
class Authenticate:
    """Gives the key, or says that there is none, where that comes after the handshake."""

    key: str | None = field(repr=False)


@dataclass(frozen=True)
class Callback:
    """Opens the way for Posts, before Start. From then on, a hang-up counts as End."""

    url: str | None = field(repr=False)  # None is the operator's
    tag: str | None = None


@dataclass(frozen=True)
class Post:
    """A message for the connection's callback."""

    message: Mapping[str, object]
    is_partial: bool = False  # so it may be skipped


@dataclass(frozen=True)
class TrackAudio:
    """Uncompressed audio of one of the stream's channels. Do not mix it with plain bytes."""

    track: int
    data: bytes
    seconds: float | None = None  # of its start in the stream; None if it follows the track's last


@dataclass(frozen=True)
class Finalize:
    id: str | int | None = None


@dataclass(frozen=True)
class Configure:
    """Closes the open segment. The audio after it is heard with these options."""

    options: Options


@dataclass(frozen=True)
class End:
    pass


@dataclass(frozen=True)
class Close:
    code: int = 1000
    reason: str = ""

    @classmethod
    def after(cls, error: TritoneError) -> "Close":
        return cls(kind_of(error.code).close_code, error.message)


Report = session.Report | TritoneError
# Bytes are audio. A connection has one stream at a time, and may start another after End.
Action = Authenticate | Callback | session.Start | bytes | TrackAudio | Finalize | Configure | End

_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)


class MessageDialect(Protocol[_In, _Out]):
    """Translates for one connection, whose messages have the types _In and _Out.

    An _Out may be anything but an Action, and goes out at once.
    After End, the loop takes nothing more from `decode` until that stream's Done has been
    encoded, so a dialect only ever deals with one stream.
    """

    heartbeat_seconds: float | None = None

    @property
    def name(self) -> str:
        """Labels the stream in logs and metrics."""

    def greet(self) -> Iterable[Action | _Out | Post | Close]:
        """What happens before the caller has said anything."""
        return ()

    def decode(self, frame: _In) -> Iterable[Action | _Out | Post | Close]:
        """Actions after Start need an open stream. A caller's mistake raises TritoneError."""

    def encode(self, event: Report) -> Iterable[_Out | Post | Close]:
        """After an error the loop closes the connection itself, if the dialect has not."""

    def heartbeat(self, seconds_heard: float) -> Iterable[_Out]:
        """What is sent every `heartbeat_seconds`, whatever else is."""
        return ()


# Those of a WebSocket, which gets binary and text frames and sends text.
Dialect = MessageDialect[bytes | str, str]
Reply = str | Post | Close
Command = Action | Reply


class FileDialect(Protocol):
    """Answers one upload."""

    name: str
    start: session.Start
    media_type: str
    unsupported: Sequence[str] = ()  # for a header, if the body has no place for them

    def see(self, data: bytes) -> None:
        """Is shown the file as it is read."""
        return

    def encode(self, event: Report) -> Iterable[str]:
        """Pieces of the body. It sees an error only if it has begun one."""


class Fields(dict[str, str]):
    """A query or a form. Of a repeated name, the last value counts."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._pairs = list(pairs)
        super().__init__(self._pairs)

    def getlist(self, name: str) -> list[str]:
        return [value for key, value in self._pairs if key == name]


@dataclass(frozen=True)
class Handshake:
    """What a dialect is told of its caller, and of the server."""

    fields: Fields = field(default_factory=Fields)
    headers: Mapping[str, str] = field(default_factory=dict)  # by their names in lower case
    subprotocols: Sequence[str] = ()
    models: Sequence[ModelInfo] = ()  # the default first
    sherpa: SherpaPreferences = field(default_factory=SherpaPreferences)
    request_id: str = ""
    created: str = ""  # in ISO 8601
    key_name: str | None = None  # of its API key
    file_name: str = ""  # of an upload, if it has one


ErrorBody = Callable[[TritoneError], Mapping[str, object]]


@dataclass(frozen=True)
class SocketEndpoint:
    path: str
    open: Callable[[Handshake], Dialect]  # like the two below, it refuses by raising TritoneError
    subprotocols: Sequence[str] = ()
    longest_text_frame: int = MAX_TEXT_CHARACTERS
    refuses_when_full: bool = False  # with a 503 at the handshake, not with an error frame later
    callback_in_query: bool = False  # one that is not allowed is then refused at the handshake
    key_may_follow: bool = False  # a handshake without one is accepted, until Authenticate
    error_body: ErrorBody = to_wire


@dataclass(frozen=True)
class JobProtocol:
    """How an upload becomes a job, which it does if it names a `callback`."""

    dialect: str  # it is stored with the job, so it never changes
    status: int
    receipt: Callable[[Mapping[str, Any]], object]  # the reply, from the job's description
    always: bool = False  # with no callback too


@dataclass(frozen=True)
class UploadEndpoint:
    path: str
    open: Callable[[Handshake], FileDialect]
    is_form: bool  # the audio is a multipart form's `file`, not the body itself
    error_body: ErrorBody = to_wire
    takes_url: bool = False  # in a JSON body, in place of the audio; a job always does
    jobs: JobProtocol | None = None


@dataclass(frozen=True)
class JsonEndpoint:
    path: str
    answer: Callable[[Handshake], object]
    error_body: ErrorBody = to_wire


Endpoint = SocketEndpoint | UploadEndpoint | JsonEndpoint


def read_object(frame: str) -> dict[str, Any]:
    # Parsing costs time and memory by the value, and each but the first follows one of these.
    if sum(map(frame.count, ",[{")) > MAX_JSON_VALUES:
        raise TritoneError("too_large", f"a JSON message holds at most {MAX_JSON_VALUES:,} values")
    try:
        message = json.loads(frame)
    except (ValueError, RecursionError):
        raise invalid_argument("a text frame must be valid JSON") from None
    if not isinstance(message, dict):
        raise invalid_argument("a text frame must be a JSON object")
    return message
