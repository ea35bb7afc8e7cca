"""Carries a connection over Starlette's WebSocket."""

import asyncio
from collections.abc import Sequence

from starlette.responses import JSONResponse
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from tritone_common.process.tasks import first_of
from tritone_common.protocol.errors import TritoneError, kind_of
from tritone_common.session.interface import now
from tritone_gateway import logs, metrics
from tritone_gateway.admission.access import KEY_SCHEMES
from tritone_gateway.dialects.interface import Close, Reply, SocketEndpoint
from tritone_gateway.listeners.audio_shortcut import AudioShortcut
from tritone_gateway.listeners.connection import AudioTaker, Closed, Connection
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.service import Service

MAX_AUDIO_FRAME_BYTES = 16 << 20

_BURST_FRAMES, _BURST_S = 100, 0.01  # a flood of tiny frames must leave time for other callers
_MAX_REASON_BYTES = 123  # what a close frame holds
_MAX_LOGGED_PATH = 100


def websocket_route(endpoint: SocketEndpoint, service: Service) -> WebSocketRoute:
    async def serve(socket: WebSocket) -> None:
        try:
            dialect = endpoint.open(caller := admit(socket, service))
            if endpoint.refuses_when_full:
                service.check_room(caller.key_name)
        except TritoneError as error:
            refusal = JSONResponse(endpoint.error_body(error), kind_of(error.code).http_status)
            await socket.send_denial_response(refusal)
            return
        offered, known = socket.scope["subprotocols"], (*endpoint.subprotocols, *KEY_SCHEMES)
        await socket.accept(next((each for each in known if each in offered), None))
        frames = WebSocketFrames(socket, endpoint.longest_text_frame)
        # A large frame can keep the connection busy for long after its caller has gone.
        await first_of(
            Connection(frames, dialect, service, caller.key_name).run(), socket.state.lost.wait()
        )

    return WebSocketRoute(endpoint.path, serve)


def unknown_path_route(served: Sequence[str]) -> WebSocketRoute:
    async def refuse(socket: WebSocket) -> None:
        message = f"there is no WebSocket at this path; those served are {', '.join(served)}"
        metrics.REFUSALS.labels("not_found").inc()
        path = socket.scope["path"][:_MAX_LOGGED_PATH]
        logs.info("refused", code="not_found", reason="no such path", path=path)
        body = {"type": "error", "code": "not_found", "message": message, "retryable": False}
        await socket.send_denial_response(JSONResponse(body, 404))

    return WebSocketRoute("/{path:path}", refuse)


class WebSocketFrames:
    def __init__(self, socket: WebSocket, longest_text: int) -> None:
        self._socket, self._longest_text = socket, longest_text
        self._shortcut: AudioShortcut = socket.state.shortcut
        self._frames, self._next_burst = 0, 0.0

    async def receive(self, taker: AudioTaker | None) -> bytes | str:
        self._frames += 1
        if self._frames % _BURST_FRAMES == 0:
            await asyncio.sleep(self._next_burst - now())
            self._next_burst = now() + _BURST_S
        self._shortcut.taker = taker
        try:
            message = await self._socket.receive()
        finally:
            self._shortcut.taker = None
        self._shortcut.unreceived -= 1
        if (audio := message.get("bytes")) is not None:
            if len(audio) > MAX_AUDIO_FRAME_BYTES:
                raise TritoneError("too_large", "a binary frame may hold at most 16 MiB")
            return bytes(audio)
        if (text := message.get("text")) is None:
            raise Closed
        if len(text) > self._longest_text:
            most = self._longest_text >> 20
            raise TritoneError("too_large", f"a text frame may hold at most {most} MiB")
        return str(text)

    async def send(self, reply: Reply) -> None:
        try:
            if isinstance(reply, Close):
                reason = reply.reason.encode(errors="replace")[:_MAX_REASON_BYTES]
                await self._socket.close(reply.code, reason.decode(errors="ignore"))
            else:
                await self._socket.send_text(reply)
        except (RuntimeError, WebSocketDisconnect):  # the first if uvicorn has closed it
            raise Closed from None
