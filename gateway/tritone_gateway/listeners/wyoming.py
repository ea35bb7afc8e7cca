"""Carries connections over Wyoming's framing: a line of JSON, more JSON, and a payload."""

import asyncio
import json

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.dialects.interface import Close, read_object
from tritone_gateway.dialects.wyoming import Event, Wyoming
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.frames import MAX_AUDIO_FRAME_BYTES, Closed
from tritone_gateway.listeners.tcp import TcpServer

MAX_JSON_BYTES = 1 << 20
IDLE_SECONDS = 600  # the protocol has no keepalive


class WyomingServer(TcpServer):
    longest_line = MAX_JSON_BYTES

    def connect(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Connection[Event | bytes, Event]:
        service = self.service
        frames = _Frames(reader, writer, service.settings.peer_timeout)
        return Connection(frames, Wyoming(lambda: service.models or service.known_models), service)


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
