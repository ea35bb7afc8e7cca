"""Answers a WebSocket's handshake, and gives the connection to the dialect of its path."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import unquote

from websockets.http11 import Request

from tritone_common.process.tasks import first_of
from tritone_common.protocol.errors import TritoneError, kind_of
from tritone_common.protocol.events import to_wire
from tritone_gateway import logs, metrics
from tritone_gateway.admission.access import KEY_SCHEMES
from tritone_gateway.dialects.interface import ErrorBody, SocketEndpoint
from tritone_gateway.dialects.registry import ENDPOINTS
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.handshake import handshake_of
from tritone_gateway.listeners.websocket_frames import WebSocketFrames
from tritone_gateway.page.dialect import ENDPOINT as PAGE_ENDPOINT
from tritone_gateway.service import Service

_MAX_LOGGED_PATH = 100


class WebSocketRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._endpoints = {e.path: e for e in ENDPOINTS if isinstance(e, SocketEndpoint)}
        self._endpoints[PAGE_ENDPOINT.path] = PAGE_ENDPOINT
        self._connections: set[asyncio.Task[None]] = set()

    def answer(self, frames: WebSocketFrames, request: Request) -> None:
        path, _, query = request.path.partition("?")
        headers = {name.lower(): value for name, value in [*request.headers.raw_items()][::-1]}
        offers = request.headers.get_all("Sec-WebSocket-Protocol")
        offered = [each.strip() for offer in offers for each in offer.split(",")]
        error_body: ErrorBody = to_wire
        try:
            self._service.check_host(headers.get("host", ""))
            if not (endpoint := self._endpoints.get(unquote(path))):
                self._refuse_path(frames, unquote(path))
                return
            error_body = endpoint.error_body
            caller = handshake_of(self._service, query, headers, offered)
            caller = replace(
                caller, key_name=self._service.check_access(caller, endpoint.key_may_follow)
            )
            dialect = endpoint.open(caller)
            if endpoint.callback_in_query and (url := caller.fields.get("callback")):
                self._service.check_callback(url)
            if endpoint.refuses_when_full:
                self._service.check_room(caller.key_name)
        except TritoneError as error:
            frames.refuse(kind_of(error.code).http_status, json.dumps(error_body(error)))
            return
        known = (*endpoint.subprotocols, *KEY_SCHEMES)
        if frames.accept(request, next((each for each in known if each in offered), None)):
            frames.longest_text = endpoint.longest_text_frame
            awaits_key = self._service.settings.asks_for_keys and not caller.key_name
            if awaits_key:  # a stranger must not make the gateway hold large frames
                frames.limit_messages(endpoint.longest_text_frame)
            connection = Connection(frames, dialect, self._service, caller.key_name, awaits_key)
            # A large frame can keep the connection busy for long after its caller has gone.
            task = asyncio.create_task(
                first_of(connection.run(), connection.until_abandoned(frames.lost))
            )
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)
            task.add_done_callback(lambda _: frames.discard())

    def _refuse_path(self, frames: WebSocketFrames, path: str) -> None:
        metrics.REFUSALS.labels("not_found").inc()
        logs.info("refused", code="not_found", reason="no such path", path=path[:_MAX_LOGGED_PATH])
        served = ", ".join(self._endpoints)
        message = f"there is no WebSocket at this path; those served are {served}"
        body = {"type": "error", "code": "not_found", "message": message, "retryable": False}
        frames.refuse(404, json.dumps(body))
