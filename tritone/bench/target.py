"""What the load generator needs of a server, and how Tritone gives it."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tritone.bench.errors import BenchError
from tritone.bench.rttm import Turn
from tritone_common.process.urls import read_url
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final, Partial, Ready, SpeechStarted, from_wire
from tritone_gateway.dialects.text import timed_words


@dataclass(frozen=True)
class Result:
    """A partial or a final. Times are seconds of the stream's audio; a final must have them."""

    text: str
    final: bool
    start: float | None = None
    end: float | None = None
    language: str | None = None
    words: tuple[Turn, ...] = ()  # if they have speakers
    ends_turn: bool = False  # the server itself decided that the turn was over
    channel: int = 0


class Call(Protocol):
    """One stream. Whatever goes wrong with it is raised as a TritoneError."""

    async def send(self, audio: bytes) -> None:
        """Take 16-bit samples: mono at 16 kHz, unless the stream's options say otherwise."""

    async def end(self) -> None: ...

    def results(self) -> AsyncIterator[Result]:
        """Each as it comes, until the server has said all."""


class Target(Protocol):
    def call(self, language: str | None, live: bool) -> AbstractAsyncContextManager[Call]: ...


@asynccontextmanager
async def open_socket(url: str, api_key: str | None = None) -> AsyncIterator[ClientConnection]:
    """With no proxy, compression or pings to distort the measurement."""
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    server = urlsplit(url).netloc.rpartition("@")[2]  # for messages: no password
    try:
        async with connect(
            url,
            additional_headers=headers,
            proxy=None,
            compression=None,
            ping_interval=None,
            close_timeout=1,
            max_size=2**24,
        ) as socket:
            yield socket
    except InvalidStatus as error:
        if error.response.status_code == 401:
            raise TritoneError("unauthenticated", "the server needs a valid --api-key") from None
        raise TritoneError(
            "refused", f"{server} answered HTTP {error.response.status_code}"
        ) from None
    except (OSError, WebSocketException) as error:
        cause = str(error) or "it timed out"
        raise TritoneError("disconnected", f"no connection to {server}: {cause}") from None


class Tritone:
    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        endpoint_ms: int | None = None,
        speakers: bool = False,
        **live: object,
    ) -> None:
        """With `speakers`, recordings get labels. `live` has further options of live streams."""
        self._recording = {"recording": True} | ({"speakers": True} if speakers else {})
        self._url = _stream_url(url)
        self._api_key = api_key
        self._live = {"endpoint_ms": endpoint_ms} | live

    def with_options(self, **live: object) -> "Tritone":
        other = copy(self)
        other._live = self._live | live
        return other

    async def live_settings(self, language: str | None) -> Mapping[str, Any]:
        """The options that a live stream has in force, the server's defaults among them."""
        async with self.call(language, live=True) as call:
            return call.settings

    @asynccontextmanager
    async def call(self, language: str | None, live: bool) -> AsyncIterator["TritoneCall"]:
        options = self._live if live else self._recording
        async with open_socket(self._url, self._api_key) as socket:
            await socket.send(json.dumps({"type": "start", "language": language, **options}))
            ready = None
            with suppress(ValueError, KeyError, TypeError):
                ready = from_wire(json.loads(await socket.recv()))
            if not isinstance(ready, Ready):
                raise TritoneError("refused", "the server is not a Tritone gateway")
            if "turn_detection" in ready.unsupported:
                raise TritoneError("refused", "the server has no --turn-model")
            yield TritoneCall(socket, ready.settings)


class TritoneCall:
    def __init__(self, socket: ClientConnection, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self._socket = socket
        self.on_onset: Callable[[], None] = lambda: None

    async def finalize(self) -> None:
        await self._send('{"type": "finalize"}')

    async def send(self, audio: bytes) -> None:
        await self._send(audio)

    async def end(self) -> None:
        await self._send('{"type": "end"}')

    async def results(self) -> AsyncIterator[Result]:
        while not isinstance(event := from_wire(json.loads(await self._socket.recv())), Done):
            if isinstance(event, Partial):
                yield Result(event.text, False, channel=event.channel)
            elif isinstance(event, SpeechStarted):
                self.on_onset()
            elif isinstance(event, Final):
                yield Result(
                    event.text,
                    True,
                    event.start,
                    event.end,
                    event.language,
                    labelled_words(event),
                    event.reason == "endpoint",
                    event.channel,
                )

    async def _send(self, frame: bytes | str) -> None:
        try:
            await self._socket.send(frame)
        except ConnectionClosed:
            return  # `results` raises the server's own reason


def labelled_words(final: Final) -> tuple[Turn, ...]:
    if final.speaker is None:
        return ()
    return tuple(Turn(word.start, word.end, str(final.speaker)) for word in timed_words(final))


def _stream_url(server: str) -> str:
    with suppress(ValueError):
        if (parts := read_url(server)).scheme in ("ws", "wss"):
            return parts.geturl()
    raise BenchError("--server must be a gateway's address, such as http://127.0.0.1:6006")
