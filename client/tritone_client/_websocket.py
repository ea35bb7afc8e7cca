"""Carries a stream over the gateway's `/v1/stream`."""

import asyncio
import contextlib
import json
import ssl
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.http11 import Response

from tritone_client._network import LOOPBACK, unreachable
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Event, Ready, from_wire

_FRAME_BYTES = 1 << 18
_MAX_EVENT_BYTES = 16 << 20
_CLOSE_TIMEOUT_S = 1


class _WatchedConnection(ClientConnection):
    """Any bytes count as a sign of life: a pong may wait long behind the audio of a file."""

    _deadline: asyncio.TimerHandle | None = None
    _patience = 0.0
    fell_silent = False

    def watch(self, seconds: float) -> None:
        self._patience = seconds
        self._deadline = self.loop.call_later(seconds, self._give_up)

    def data_received(self, data: bytes) -> None:
        if self._deadline:
            self._deadline.cancel()
            self.watch(self._patience)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _give_up(self) -> None:
        self.fell_silent = True
        self.transport.abort()


class WebSocketLink:
    def __init__(
        self,
        url: str,
        start: Mapping[str, object],
        api_key: str | None,
        tls: ssl.SSLContext | None,
        timeout: float,
    ) -> None:
        self._url = url
        self._start = start
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._tls = tls
        self._timeout = timeout
        self._socket: _WatchedConnection | None = None
        self._server = urlsplit(url).netloc.rpartition("@")[2]  # for messages: no password

    async def open(self) -> Ready:
        self._socket = await self._connect()
        self._socket.watch(self._timeout)
        await self._write(json.dumps({"type": "start", **self._start}))
        ready = await self._read()
        if not isinstance(ready, Ready):
            raise self._stranger()
        return ready

    async def send(self, audio: bytes) -> None:
        for first in range(0, len(audio), _FRAME_BYTES):
            await self._write(audio[first : first + _FRAME_BYTES])

    async def finalize(self, id: str | int | None) -> None:
        await self._write(json.dumps({"type": "finalize", "id": id}))

    async def end(self) -> None:
        await self._write(json.dumps({"type": "end"}))

    async def events(self) -> AsyncIterator[Event]:
        event = None
        while not isinstance(event, Done):
            if event := await self._read():
                yield event

    async def close(self) -> None:
        if self._socket:
            with contextlib.suppress(TimeoutError):  # the close frame may wait behind audio
                await asyncio.wait_for(self._socket.close(), _CLOSE_TIMEOUT_S)
            self._socket.transport.abort()

    async def _connect(self) -> _WatchedConnection:
        try:
            socket = await connect(
                self._url,
                additional_headers=self._headers,
                compression=None,
                create_connection=_WatchedConnection,
                max_size=_MAX_EVENT_BYTES,
                open_timeout=self._timeout,
                ping_interval=self._timeout / 3,
                ping_timeout=None,
                proxy=None if urlsplit(self._url).hostname in LOOPBACK else True,
                ssl=self._tls,
            )
        except InvalidStatus as error:
            raise self._refusal(error.response) from None
        except (OSError, WebSocketException) as error:
            raise unreachable(self._server, error) from None
        assert isinstance(socket, _WatchedConnection)
        return socket

    async def _write(self, frame: bytes | str) -> None:
        assert self._socket
        with contextlib.suppress(ConnectionClosed):  # the reader will learn why
            await self._socket.send(frame)
        await asyncio.sleep(0)  # a send that finds room does not let the reader run

    async def _read(self) -> Event | None:
        assert self._socket
        try:
            return from_wire(json.loads(await self._socket.recv()))
        except ConnectionClosed:
            message = f"the connection to {self._server} was lost"
            if self._socket.fell_silent:
                message = f"{self._server} gave no sign of life for {self._timeout:g} s"
            raise TritoneError("unavailable", message) from None
        except (ValueError, KeyError, TypeError, msgspec.ValidationError):
            raise self._stranger() from None

    def _refusal(self, response: Response) -> TritoneError:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            body = json.loads(response.body)
            return TritoneError(body["code"], body["message"], body["retryable"])
        message = f"{self._server} answered {response.status_code} {response.reason_phrase}"
        return TritoneError("unavailable", message, retryable=response.status_code >= 429)

    def _stranger(self) -> TritoneError:
        message = f"{self._server} does not speak Tritone's protocol"
        return TritoneError("unavailable", message, retryable=False)
