"""Every port that a gateway can open. Each worker serves all that the settings ask for."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from prometheus_client.registry import Collector

from tritone_gateway.listeners.http import HttpServer
from tritone_gateway.listeners.wyoming import WyomingServer
from tritone_gateway.service import Service
from tritone_gateway.settings import Settings


class Server(Protocol):
    async def serve(self, port: socket.socket, limit: int) -> None:
        """Until it is cancelled, after the drain. It may use twice `limit` descriptors."""


@dataclass(frozen=True)
class Listener:
    name: str
    host: str
    port: int
    host_flag: str
    port_flag: str
    scheme: str
    has_keys: bool
    make_server: Callable[[Service, Collector], Server]  # may raise StartError

    @property
    def url(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def listeners(settings: Settings) -> list[Listener]:
    """The main port comes first."""
    main = Listener(
        name="HTTP",
        host=settings.host,
        port=settings.port,
        host_flag="--host",
        port_flag="--port",
        scheme="https" if settings.tls_cert else "http",
        has_keys=True,
        make_server=HttpServer,
    )
    others = []
    if settings.wyoming_port is not None:
        others.append(
            Listener(
                name="Wyoming",
                host=settings.wyoming_host,
                port=settings.wyoming_port,
                host_flag="--wyoming-host",
                port_flag="--wyoming-port",
                scheme="tcp",
                has_keys=False,
                make_server=WyomingServer,
            )
        )
    return [main, *others]
