"""Carries connections over Wyoming's framing: a line of JSON, more JSON, and a payload."""

import asyncio
import contextlib
import json
import socket

from prometheus_client.registry import Collector

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.dialects.interface import Close, read_object
from tritone_gateway.dialects.wyoming import Event, Wyoming
from tritone_gateway.listeners.connection import MAX_AUDIO_FRAME_BYTES, Closed, Connection
from tritone_gateway.service import Service

MAX_JSON_BYTES = 1 << 20
IDLE_SECONDS = 600  # the protocol has no keepalive


class WyomingServer:
    def __init__(self, service: Service, collector: Collector) -> None:
        self._service = service
        self._room = 0  # for more connections

    async def serve(self, port: socket.socket, limit: int) -> None:
        self._room = 2 * limit  # these need no file for their audio
        server = await asyncio.start_server(self._attend, sock=port, limit=MAX_JSON_BYTES)
        with contextlib.closing(server):
            await asyncio.Future()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        service = self._service
        frames = _Frames(reader, writer, service.settings.peer_timeout)
        dialect = Wyoming(lambda: service.models or service.known_models)
        self._room -= 1
        try:
            if self._room >= 0:
                await Connection(frames, dialect, service).run()
            else:
                with contextlib.suppress(Closed):
                    for reply in dialect.encode(TritoneError("overloaded", "too many connections")):
                        await frames.send(reply)
        finally:
            self._room += 1
            writer.close()


class _Frames:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: float
    ) -> None:
        self._reader, self._writer, self._timeout = reader, writer, timeout
        self._payload_bytes = 0

    async def receive(self, may_wait: bool = False) -> Event | bytes:
        await asyncio.sleep(0)  # a flood of events must leave time for other callers
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                if size := self._payload_bytes:
                    self._payload_bytes = 0
                    return await self._reader.readexactly(size)
                return await self._event()
        except (OSError, asyncio.IncompleteReadError):
            raise Closed from None

    async def send(self, reply: Event | Close) -> None:
        if isinstance(reply, Close):
            return
        if self._writer.is_closing():
            raise Closed
        self._writer.write(json.dumps(reply).encode() + b"\n")
        try:
            await asyncio.wait_for(self._writer.drain(), self._timeout)
        except OSError:
            self._writer.transport.abort()
            raise Closed from None

    async def _event(self) -> Event:
        try:
            line = await self._reader.readline()
        except ValueError:
            raise TritoneError("too_large", "an event's first line may hold 1 MiB") from None
        if not line:
            raise Closed
        event = read_object(line.decode(errors="replace"))
        if size := _length(event, "data_length", MAX_JSON_BYTES):
            more = read_object((await self._reader.readexactly(size)).decode(errors="replace"))
            event["data"] = (event["data"] if isinstance(event.get("data"), dict) else {}) | more
        self._payload_bytes = _length(event, "payload_length", MAX_AUDIO_FRAME_BYTES)
        return event


def _length(event: dict[str, object], name: str, most: int) -> int:
    size = event.get(name) or 0
    if not isinstance(size, int) or not 0 <= size <= most:
        raise invalid_argument(f"{name} must be a whole number from 0 to {most}")
    return size
