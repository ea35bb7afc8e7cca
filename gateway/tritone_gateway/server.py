"""Runs a gateway: listen, serve until told to stop, drain."""

import asyncio
import contextlib
import errno
import socket
import ssl
import sys
from collections.abc import Callable, Iterator

import uvicorn

from tritone_gateway import logs
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.session.access import is_loopback
from tritone_gateway.session.service import Service
from tritone_gateway.settings import Settings, StartError
from tritone_gateway.transports.app import build_app
from tritone_gateway.transports.keepalive import watchful_protocols
from tritone_gateway.transports.websocket import MAX_AUDIO_FRAME_BYTES

_MOST_OPEN_FILES = 65_536
_SEND_BUFFER_BYTES = 64 << 10  # megabytes of it would hide a client that has stopped reading


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the caller's, who may have a node to stop as well


class Gateway:
    """Takes its port at once, so that a mistake shows before any model is loaded."""

    def __init__(self, settings: Settings) -> None:
        logs.configure(settings.log_level)
        self._cluster = Cluster(settings)
        self._service = Service(settings, self._cluster)
        self._server = _Uvicorn(_configure(settings, self._service))
        self._socket = _listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        scheme = "https" if settings.tls_cert else "http"
        self.url = f"{scheme}://{host}:{self._socket.getsockname()[1]}"
        if not settings.api_keys and not is_loopback(settings.host):
            logs.warning("no --api-key: anyone who can reach this address may use it", url=self.url)

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop` is set, then drain. `on_ready` is called once, when a node is."""

        async def announce() -> None:
            await self._cluster.until_ready()
            on_ready()

        _allow_many_connections()
        async with self._cluster.watching(), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._server.serve([self._socket]))
            announcement = tasks.create_task(announce())
            logs.info("listening", url=self.url)
            await stop.wait()
            announcement.cancel()
            await self._service.drain()
            self._server.should_exit = True


def _configure(settings: Settings, service: Service) -> uvicorn.Config:
    if settings.tls_key and not settings.tls_cert:
        raise StartError("--tls-key needs --tls-cert")
    http, websocket = watchful_protocols(settings.peer_timeout)
    config = uvicorn.Config(
        build_app(service),
        http=http,
        ws=websocket,
        ws_max_size=2 * MAX_AUDIO_FRAME_BYTES,  # below this, the dialect can word the refusal
        ws_per_message_deflate=False,
        ws_ping_interval=settings.peer_timeout / 2,
        ws_ping_timeout=None,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise StartError(f"cannot load the TLS certificate and key: {error}") from None
    return config


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        dual_stack = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=dual_stack
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"port {port} is taken; choose another with --port") from None
        raise StartError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    return listener


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than one gateway can hold."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            wanted = min(_MOST_OPEN_FILES, hard) if hard > 0 else _MOST_OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
