"""Carries connections over Wyoming's framing: a line of JSON, more JSON, and a payload."""

import asyncio
import contextlib
import json
import socket

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.dialects.interface import Close, Reply, read_object
from tritone_gateway.dialects.wyoming import Wyoming
from tritone_gateway.listeners.connection import MAX_AUDIO_FRAME_BYTES, Closed, Connection
from tritone_gateway.service import Service

MAX_CONNECTIONS = 256
MAX_JSON_BYTES = 1 << 20
IDLE_SECONDS = 600  # the protocol has no keepalive


async def serve_wyoming(listener: socket.socket, service: Service, most: int) -> None:
    """Until it is cancelled. `most` is how many connections the descriptors allow."""
    open_now = 0

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal open_now
        open_now += 1
        frames = _Frames(reader, writer, service.settings.peer_timeout)
        dialect = Wyoming(lambda: service.models or service.known_models)
        try:
            if open_now <= most:
                await Connection(frames, dialect, service).run()
            else:
                with contextlib.suppress(Closed):
                    for reply in dialect.encode(TritoneError("overloaded", "too many connections")):
                        await frames.send(reply)
        finally:
            open_now -= 1
            writer.close()

    server = await asyncio.start_server(attend, sock=listener, limit=MAX_JSON_BYTES)
    try:
        await asyncio.Future()
    finally:
        server.close()


class _Frames:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float
    ) -> None:
        self._reader, self._writer, self._patience = reader, writer, patience
        self._payload_bytes = 0

    async def receive(self, may_wait: bool = False) -> bytes | str:
        await asyncio.sleep(0)  # a flood of events must leave time for other callers
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                if size := self._payload_bytes:
                    self._payload_bytes = 0
                    return await self._reader.readexactly(size)
                return await self._event()
        except (OSError, asyncio.IncompleteReadError):
            raise Closed from None

    async def send(self, reply: Reply) -> None:
        if isinstance(reply, Close):
            return
        if self._writer.is_closing():
            raise Closed
        self._writer.write(reply.encode() + b"\n")
        try:
            await asyncio.wait_for(self._writer.drain(), self._patience)
        except OSError:
            self._writer.transport.abort()
            raise Closed from None

    async def _event(self) -> str:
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
        return json.dumps(event)


def _length(event: dict[str, object], name: str, most: int) -> int:
    size = event.get(name) or 0
    if not isinstance(size, int) or not 0 <= size <= most:
        raise invalid_argument(f"{name} must be a whole number from 0 to {most}")
    return size
