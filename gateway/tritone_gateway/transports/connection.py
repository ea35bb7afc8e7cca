"""The one loop that serves a WebSocket, in any dialect."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Sequence

from starlette.responses import JSONResponse
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from tritone_common.errors import TritoneError
from tritone_common.events import to_wire
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Dialect,
    End,
    Finalize,
    Reply,
    Start,
    http_status,
)
from tritone_gateway.session.service import Service
from tritone_gateway.session.stream import Stream
from tritone_gateway.transports.access import KEY_SCHEMES

MAX_AUDIO_FRAME_BYTES = 16 << 20
MAX_TEXT_FRAME_CHARACTERS = 1 << 20

_BURST_FRAMES, _BURST_S = 100, 0.01  # a flood of tiny frames must leave time for other callers
_MAX_REASON_BYTES = 123  # what a close frame holds


def websocket_route(
    path: str,
    service: Service,
    choose_dialect: Callable[[WebSocket], Dialect],
    *,
    subprotocols: Sequence[str] = (),
    refuse_at_handshake: bool = False,
    refusal_body: Callable[[TritoneError], object] = to_wire,
) -> WebSocketRoute:
    """`choose_dialect` may read the handshake, and refuse it by raising TritoneError.

    With `refuse_at_handshake` a full server answers 503 there, rather than an error frame later.
    """

    async def serve(socket: WebSocket) -> None:
        try:
            service.check_access(socket)
            dialect = choose_dialect(socket)
            if refuse_at_handshake:
                service.check_room()
        except TritoneError as error:
            await socket.send_denial_response(JSONResponse(refusal_body(error), http_status(error)))
            return
        offered = socket.scope["subprotocols"]
        await socket.accept(next((p for p in (*subprotocols, *KEY_SCHEMES) if p in offered), None))
        await _Connection(socket, dialect, service).run()

    return WebSocketRoute(path, serve)


class _Closed(Exception):
    """One side has closed the connection."""


class _Connection:
    """One task reads the socket while another relays the open stream's events."""

    def __init__(self, socket: WebSocket, dialect: Dialect, service: Service) -> None:
        self._socket = socket
        self._dialect = dialect
        self._service = service
        self._tasks = asyncio.TaskGroup()
        self._stream: Stream | None = None
        self._ending: asyncio.Task[None] | None = None  # relays a stream that takes no more audio
        self._relay: asyncio.Task[None] | None = None
        self._frames, self._next_burst = 0, 0.0

    async def run(self) -> None:
        try:
            async with self._tasks:
                await self._read()
        except* (_Closed, WebSocketDisconnect):
            pass

    async def _read(self) -> None:
        try:
            while True:
                frame = await self._receive()
                if self._ending:
                    await self._until_ended()
                for command in self._dialect.decode(frame):
                    await self._obey(command)
        except TritoneError as error:
            if self._stream:
                self._stream.end(error)  # what was said before the mistake is not lost
                while True:
                    with contextlib.suppress(TritoneError):
                        await self._receive()
            await self._until_ended()
            await self._fail(error)

    async def _receive(self) -> bytes | str:
        self._frames += 1
        if self._frames % _BURST_FRAMES == 0:
            await asyncio.sleep(self._next_burst - time.monotonic())
            self._next_burst = time.monotonic() + _BURST_S
        message = await self._socket.receive()
        if (audio := message.get("bytes")) is not None:
            if len(audio) > MAX_AUDIO_FRAME_BYTES:
                raise TritoneError("too_large", "a binary frame may hold at most 16 MiB")
            return bytes(audio)
        if (text := message.get("text")) is None:
            raise _Closed
        if len(text) > MAX_TEXT_FRAME_CHARACTERS:
            raise TritoneError("too_large", "a text frame may hold at most 1 MiB")
        return str(text)

    async def _obey(self, command: Command) -> None:
        if self._ending:
            await self._until_ended()
        if isinstance(command, bytes | Finalize | End):
            assert self._stream, "a dialect must give Start first"
            if isinstance(command, bytes):
                await self._stream.write(command)
            elif isinstance(command, Finalize):
                await self._stream.finalize(command.id)
            else:
                self._stream.end()
                self._stream, self._ending = None, self._relay
        elif isinstance(command, Start):
            assert not self._stream, "a dialect must give End before another Start"
            opened: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
            self._relay = self._tasks.create_task(self._transcribe(command, opened))
            self._stream = await opened
        else:
            await self._send([command])

    async def _until_ended(self) -> None:
        if self._ending:
            await self._ending
            self._ending = None

    async def _transcribe(self, start: Start, opened: asyncio.Future[Stream]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                stream = await stack.enter_async_context(
                    self._service.open(start, self._dialect.name)
                )
                opened.set_result(stream)
                async for event in stream.events():
                    await self._send(self._dialect.encode(event))
            except TritoneError as error:
                await self._fail(error)

    async def _fail(self, error: TritoneError) -> None:
        await self._send([*self._dialect.encode(error), Close.after(error)])

    async def _send(self, replies: Iterable[Reply]) -> None:
        try:
            for reply in replies:
                if isinstance(reply, Close):
                    reason = reply.reason.encode(errors="replace")[:_MAX_REASON_BYTES]
                    await self._socket.close(reply.code, reason.decode(errors="ignore"))
                    raise _Closed
                await self._socket.send_text(reply)
        except RuntimeError:  # uvicorn has closed it for a broken frame
            raise _Closed from None
