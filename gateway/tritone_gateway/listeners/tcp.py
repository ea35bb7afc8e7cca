"""Serves a port whose protocol is spoken on bare TCP."""

import asyncio
import contextlib
import socket
from abc import ABC, abstractmethod
from typing import Any

from prometheus_client.registry import Collector

from tritone_common.protocol.errors import TritoneError
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.service import Service


class TcpServer(ABC):
    longest_line = 1 << 16  # twice as much is read ahead

    def __init__(self, service: Service, collector: Collector) -> None:
        self.service = service
        self._room = 0  # for more connections

    @abstractmethod
    def connect(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Connection[Any, Any]: ...

    async def serve(self, port: socket.socket, limit: int) -> None:
        self._room = 2 * limit  # these need no file for their audio
        server = await asyncio.get_running_loop().create_server(
            lambda: _Protocol(asyncio.StreamReader(self.longest_line), self._attend), sock=port
        )
        with contextlib.closing(server):
            await asyncio.Future()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = self.connect(reader, writer)
        self._room -= 1
        try:
            if self._room >= 0:
                await connection.run()
            else:
                await connection.refuse(TritoneError("overloaded", "too many connections"))
        finally:
            self._room += 1
            writer.close()


class _Protocol(asyncio.StreamReaderProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # told of a reset, the reader would drop what it holds
