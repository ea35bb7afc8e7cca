"""Carries calls over AudioSocket's framing: a type, a 16-bit length and a payload."""

import asyncio
import contextlib
import struct

from tritone_common.session.interface import now
from tritone_gateway import logs
from tritone_gateway.dialects.audiosocket import AUDIO, HANG_UP, RATES, AudioSocket, Packet
from tritone_gateway.dialects.interface import Close
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.frames import Closed
from tritone_gateway.listeners.tcp import TcpServer

FIRST_PACKET_SECONDS = 10
IDLE_SECONDS = 3_600  # a call on hold may send nothing

_HEAD = struct.Struct(">BH")
_KEEPALIVE_S = 0.75  # Asterisk ends a call after 2 s in which neither side has sent anything
_SILENCE = bytes(320)


class AudioSocketServer(TcpServer):
    def connect(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Connection[Packet, Packet]:
        return Connection(_Frames(reader, writer), AudioSocket(), self.service)


class _Frames:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._audio_kind = AUDIO
        self._in_call = False

    async def receive(self, may_wait: bool = False) -> Packet:
        await asyncio.sleep(0)  # a flood of packets must leave time for other callers
        try:
            kind, size = _HEAD.unpack(await self._read(_HEAD.size))
            packet = Packet(kind, await self._read(size))
        except (TimeoutError, asyncio.IncompleteReadError):
            if not self._in_call:
                raise Closed from None
            packet = Packet(HANG_UP)  # Asterisk just closes the socket
        self._in_call = packet.kind != HANG_UP
        if packet.kind in RATES:
            self._audio_kind = packet.kind
        return packet

    async def send(self, reply: Packet | Close) -> None:
        if isinstance(reply, Close) and reply.reason:  # no packet can carry it
            logs.warning("AudioSocket call cut off", reason=reply.reason)
        self._write(Packet(HANG_UP) if isinstance(reply, Close) else reply)

    async def _read(self, size: int) -> bytes:
        deadline = now() + (IDLE_SECONDS if self._in_call else FIRST_PACKET_SECONDS)
        while now() < deadline:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_KEEPALIVE_S):
                    return await self._reader.readexactly(size)
            if self._in_call:
                self._write(Packet(self._audio_kind, _SILENCE))
        raise TimeoutError

    def _write(self, packet: Packet) -> None:
        """A peer that does not read is sent nothing more."""
        if not (self._writer.is_closing() or self._writer.transport.get_write_buffer_size()):
            self._writer.write(_HEAD.pack(packet.kind, len(packet.payload)) + packet.payload)
