"""Serves the main port: uvicorn speaks HTTP on a connection, until it becomes a WebSocket."""

import asyncio
import contextlib
import json
import math
import socket
import ssl
from email.utils import formatdate
from typing import Any, cast

import uvicorn
from prometheus_client.registry import Collector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send
from uvicorn.server import ServerState

from tritone_common.session.interface import now
from tritone_gateway import logs, metrics
from tritone_gateway.listeners.app import build_app
from tritone_gateway.listeners.pacing import Batch
from tritone_gateway.listeners.peer import Peer
from tritone_gateway.listeners.websocket import WebSocketRoutes
from tritone_gateway.listeners.websocket_frames import WebSocketFrames
from tritone_gateway.service import Service
from tritone_gateway.settings import StartError

_SLOWEST_UPLOAD = 256  # bytes a second, which is a third of the thriftiest speech codec's
_RETRY_S, _LOG_EVERY_S, _CLOSING_S = 0.05, 10.0, 2.0

_REASON = "the gateway has too many connections; try again shortly"
_BODY = json.dumps({"type": "error", "code": "overloaded", "message": _REASON, "retryable": True})
_REFUSAL = (
    "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(_BODY)}\r\n\r\n{_BODY}"
).encode()


class HttpServer:
    """When it is full, a newcomer takes the place of the oldest connection that has asked nothing.

    If all have asked for something, the newcomer is refused before its request is parsed.
    """

    def __init__(self, service: Service, collector: Collector) -> None:
        settings = service.settings
        if settings.tls_key and not settings.tls_cert:
            raise StartError("--tls-key needs --tls-cert")
        self._timeout = settings.peer_timeout
        self._app, self._websockets = build_app(service, collector), WebSocketRoutes(service)
        self.peers: set[Peer] = set()
        self._silent: dict[Peer, asyncio.Task[None]] = {}  # the oldest first
        self._next_log = 0.0
        self._state, self._batch = ServerState(), Batch()
        self._config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            http="h11",
            ws=cast(Any, self._upgrade),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            log_config=None,
            access_log=False,
            proxy_headers=False,
        )
        try:
            self._config.load()
        except (ssl.SSLError, OSError) as error:
            raise StartError(f"cannot load the TLS certificate and key: {error}") from None

    async def serve(self, port: socket.socket, limit: int) -> None:
        """Until it is cancelled."""
        try:
            while True:
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(port)
                except OSError:
                    await asyncio.sleep(_RETRY_S)
                    continue
                if len(self.peers) < limit or self._drop_a_silent_one():
                    self.peers.add(peer := Peer(self._timeout, self._forget))
                    self._silent[peer] = asyncio.create_task(self._connect(connection, peer))
                else:
                    self._refuse(connection, limit)
                await asyncio.sleep(0)  # a flood of connections must leave time for the open ones
        finally:
            port.close()
            await self._close_all()

    async def _connect(self, connection: socket.socket, peer: Peer) -> None:
        tls, http = self._config.ssl, cast(Any, self._config.http_protocol_class)
        timeout = self._timeout if tls else None
        peer.protocol = http(self._config, self._state, app_state={"peer": peer})
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: peer, connection, ssl=tls, ssl_handshake_timeout=timeout
            )
        except OSError:
            self._forget(peer)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The app, with the peer being told which part of a request it has to send."""
        peer, headers = scope["state"]["peer"], Headers(scope=scope)
        self._silent.pop(peer, None)
        has_more = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        peer.expect(_SLOWEST_UPLOAD * has_more)

        async def receiving() -> Message:
            nonlocal has_more
            message = await receive()
            if has_more and not (has_more := message.get("more_body", False)):
                peer.expect(0)
            return message

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Date"] = formatdate(usegmt=True)
            elif not (has_more or message.get("more_body")):
                peer.expect(math.inf)  # the next head must be whole in time
            await send(message)

        await self._app(scope, receiving, sending)

    def _upgrade(self, app_state: dict[str, Peer], **_: object) -> Peer:
        """uvicorn hands over the transport and the request to the protocol that this returns."""
        peer = app_state["peer"]
        self._silent.pop(peer, None)
        peer.protocol = WebSocketFrames(peer, self._timeout, self._batch, self._websockets.answer)
        return peer

    def _forget(self, peer: Peer) -> None:
        self.peers.discard(peer)
        self._silent.pop(peer, None)

    def _drop_a_silent_one(self) -> bool:
        if peer := next(iter(self._silent), None):
            self._silent[peer].cancel()  # it may be in its TLS handshake
            peer.abort()
            self._forget(peer)
        return peer is not None

    def _refuse(self, connection: socket.socket, limit: int) -> None:
        with connection, contextlib.suppress(OSError):
            if not self._config.ssl:
                connection.send(_REFUSAL)
                connection.recv(1 << 16)  # closing on unread bytes would reset the connection
        metrics.REFUSALS.labels("overloaded").inc()
        if now() >= self._next_log:
            self._next_log = now() + _LOG_EVERY_S
            logs.warning("refused", code="overloaded", reason=_REASON, limit=limit)

    async def _close_all(self) -> None:
        for peer in list(self.peers):
            peer.shutdown()
        deadline = now() + _CLOSING_S
        while self.peers and now() < deadline:
            await asyncio.sleep(_RETRY_S)
        for peer in list(self.peers):
            peer.abort()
