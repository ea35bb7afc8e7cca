"""Carries Riva's calls, and gRPC's health checks."""

import asyncio
import contextlib
import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial

import grpc
from grpc.aio import ServicerContext
from prometheus_client.registry import Collector

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway import metrics
from tritone_gateway.dialects.interface import Close, Handshake
from tritone_gateway.dialects.riva.config import model_list
from tritone_gateway.dialects.riva.messages import make, parse
from tritone_gateway.dialects.riva.recognition import (
    Recognition,
    Recognize,
    Reply,
    Request,
    StreamingRecognize,
)
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.frames import Closed
from tritone_gateway.listeners.handshake import handshake_of
from tritone_gateway.service import Service

MAX_MESSAGE_BYTES = 256 << 20
MAX_ARRIVING, LONGEST_ARRIVAL_S = 8, 600  # recordings of one key
# Of one worker. A connection carries any number of calls, and a recording waits in memory.
LIMITS = {"calls": 4_096, "health watchers": 256, "bytes of recordings": 1 << 30}

_SERVING, _NOT_SERVING = 1, 2
_WATCH_S, _CLOSING_S, _LONGEST_DRAIN_S = 0.25, 2.0, 86_400.0
_STATUSES = {
    "invalid_argument": grpc.StatusCode.INVALID_ARGUMENT,
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "forbidden": grpc.StatusCode.PERMISSION_DENIED,
    "too_large": grpc.StatusCode.RESOURCE_EXHAUSTED,
}

_Method = Callable[[ServicerContext], Awaitable[None]]


class RivaServer:
    def __init__(self, service: Service, collector: Collector) -> None:
        self._service, settings = service, service.settings
        self._timeout = settings.peer_timeout
        self._held = SharedCounter()
        self._arriving = defaultdict[str | None, asyncio.Semaphore](
            partial(asyncio.Semaphore, MAX_ARRIVING)
        )
        self._is_draining = asyncio.Event()
        self._tls = None
        # Or any stranger's failed handshake would put a line that is not JSON in the log.
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
        if chain := settings.tls_cert:
            pair = (settings.tls_key or chain).read_bytes(), chain.read_bytes()
            self._tls = grpc.ssl_server_credentials([pair])

    async def serve(self, port: socket.socket, limit: int) -> None:
        server = grpc.aio.server(handlers=self._handlers(), options=self._options(limit))
        host, number = port.getsockname()[:2]
        address = f"[{host}]:{number}" if ":" in host else f"{host}:{number}"
        port.close()  # gRPC takes no socket but its own
        if self._tls:
            server.add_secure_port(address, self._tls)
        else:
            server.add_insecure_port(address)
        try:
            await server.start()
            await self._is_draining.wait()
            # Open calls go on. A client would otherwise try again on the same connection.
            await server.stop(_LONGEST_DRAIN_S)
        finally:
            await server.stop(_CLOSING_S)

    def _options(self, limit: int) -> list[tuple[str, int]]:
        patience_ms = round(self._timeout * 1000)
        return [
            ("grpc.so_reuseport", self._service.settings.workers > 1),
            ("grpc.max_allowed_incoming_connections", 2 * limit),
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.compression_enabled_algorithms_bitset", 1),  # none, so no small message is huge
            ("grpc.server_handshake_timeout_ms", patience_ms),
            ("grpc.max_connection_idle_ms", patience_ms),
            ("grpc.keepalive_time_ms", patience_ms),
            ("grpc.keepalive_timeout_ms", patience_ms),
            ("grpc.http2.max_pings_without_data", 0),
            # Clients may ping too. By default, more than one in five minutes would end their calls.
            ("grpc.http2.min_ping_interval_without_data_ms", 500),
            ("grpc.keepalive_permit_without_calls", True),
        ]

    def _handlers(self) -> list[grpc.GenericRpcHandler]:
        """All as streams, or gRPC would read a stranger's request before its key is seen."""
        services: dict[str, dict[str, _Method]] = {
            "nvidia.riva.asr.RivaSpeechRecognition": {
                "Recognize": self._recognize,
                "StreamingRecognize": self._stream,
                "GetRivaSpeechRecognitionConfig": self._list_models,
            },
            "grpc.health.v1.Health": {"Check": self._check, "Watch": self._watch},
        }
        handler = grpc.stream_stream_rpc_method_handler
        return [
            grpc.method_handlers_generic_handler(
                service, {name: handler(partial(self._answer, methods[name])) for name in methods}
            )
            for service, methods in services.items()
        ]

    async def _answer(self, method: _Method, requests: object, call: ServicerContext) -> None:
        try:
            await method(call)
        except TritoneError as error:
            if error.code == "shutting_down":
                self._is_draining.set()
            other = grpc.StatusCode.UNAVAILABLE if error.retryable else grpc.StatusCode.INTERNAL
            call.set_code(_STATUSES.get(error.code, other))
            call.set_details(str(error))
        except Closed:
            call.set_code(grpc.StatusCode.CANCELLED)

    async def _recognize(self, call: ServicerContext) -> None:
        caller = self._admit(call)
        self._service.check_room(caller.key_name, recording=True)
        request = await self._only_request(call, caller)
        with self._holding("bytes of recordings", len(request)):
            await self._transcribe(call, caller, Recognize(caller.models), request)

    async def _stream(self, call: ServicerContext) -> None:
        caller = self._admit(call)
        await self._transcribe(call, caller, StreamingRecognize(caller.models))

    async def _transcribe(
        self, call: ServicerContext, caller: Handshake, dialect: Recognition, only: Request = None
    ) -> None:
        frames = _Frames(call, self._timeout, only)
        with self._holding("calls"):
            await Connection(frames, dialect, self._service, caller.key_name).run()
        if dialect.unsupported:
            call.set_trailing_metadata([("tritone-unsupported", ", ".join(dialect.unsupported))])
        if frames.failure:
            raise frames.failure

    async def _list_models(self, call: ServicerContext) -> None:
        caller = self._admit(call)
        request = parse("ModelsRequest", await self._only_request(call, caller))
        if not caller.models:
            raise TritoneError("unavailable", "no node is ready; try again shortly")
        await _Frames(call, self._timeout).send(model_list(caller.models, request.model_name))

    async def _only_request(self, call: ServicerContext, caller: Handshake) -> memoryview:
        """Its size is known only once it is all in memory, so a key's callers take turns."""
        with self._holding("calls"), self._service.waiting(caller.key_name):
            try:
                async with self._arriving[caller.key_name], asyncio.timeout(LONGEST_ARRIVAL_S):
                    return await _Frames(call, self._timeout).receive() or memoryview(b"")
            except TimeoutError:
                raise invalid_argument(
                    f"the request did not arrive within {LONGEST_ARRIVAL_S} s"
                ) from None

    async def _check(self, call: ServicerContext) -> None:
        """Anyone may ask, so the request is not read, and every service has the same health."""
        await self._tell_health(call, self._service.ready)

    async def _watch(self, call: ServicerContext) -> None:
        told = None
        with self._holding("health watchers"):
            while True:
                if told != self._service.ready:
                    await self._tell_health(call, told := self._service.ready)
                await asyncio.sleep(_WATCH_S)

    async def _tell_health(self, call: ServicerContext, is_ready: bool) -> None:
        health = make("Health", status=_SERVING if is_ready else _NOT_SERVING)
        await _Frames(call, self._timeout).send(health)

    def _admit(self, call: ServicerContext) -> Handshake:
        headers = {name: v for name, v in call.invocation_metadata() if isinstance(v, str)}
        caller = handshake_of(self._service, "", headers)
        return replace(caller, key_name=self._service.check_access(caller))

    @contextlib.contextmanager
    def _holding(self, what: str, amount: int = 1) -> Iterator[None]:
        if not self._held.add(what, amount, LIMITS[what]):
            metrics.REFUSALS.labels("overloaded").inc()
            raise TritoneError("overloaded", f"the gateway has too many {what}; try again shortly")
        try:
            yield
        finally:
            self._held.add(what, -amount)


class _Frames:
    def __init__(self, call: ServicerContext, timeout: float, only: Request = None) -> None:
        """`only` is the one request of a call, which has been read already."""
        self._call, self._timeout, self._only = call, timeout, only
        self._has_ended = False
        self.failure: Exception | None = Closed()  # until the dialect has closed the call

    async def receive(self, may_wait: bool = False) -> Request:
        if self._has_ended:  # the replies go on, until the call is closed or cancelled
            await asyncio.Future()
        if self._only is not None:
            self._has_ended = True
            return self._only
        try:
            data = await self._call.read()
        except grpc.aio.BaseError:
            raise Closed from None
        self._has_ended = data is grpc.aio.EOF
        return None if self._has_ended else memoryview(data)

    async def send(self, reply: Reply | Close) -> None:
        if isinstance(reply, TritoneError):
            self.failure = reply
        elif reply == Close():
            self.failure = None
        elif isinstance(reply, Close):
            if not isinstance(self.failure, TritoneError):
                self.failure = TritoneError("internal", reply.reason)
        else:
            try:
                async with asyncio.timeout(self._timeout):
                    await self._call.write(reply.SerializeToString())
            except (TimeoutError, grpc.aio.BaseError):
                raise Closed from None
