"""Carries Riva's calls over gRPC."""

import asyncio
import socket

from prometheus_client.registry import Collector

from tritone_gateway.service import Service


class RivaServer:
    def __init__(self, service: Service, collector: Collector) -> None:
        self._service = service

    async def serve(self, port: socket.socket, limit: int) -> None:
        await asyncio.Future()
