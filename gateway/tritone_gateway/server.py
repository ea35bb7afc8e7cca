"""Runs a gateway: listen, serve until told to stop, drain."""

import asyncio
import contextlib
import ssl
from collections.abc import Callable, Iterator
from typing import cast

import uvicorn

from tritone_gateway import logs
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.session.access import is_loopback
from tritone_gateway.session.service import Service
from tritone_gateway.settings import Settings, StartError
from tritone_gateway.transports.app import build_app
from tritone_gateway.transports.keepalive import Peer, watchful_protocols
from tritone_gateway.transports.listener import Listener, listen
from tritone_gateway.transports.websocket import MAX_AUDIO_FRAME_BYTES
from tritone_gateway.transports.wyoming import MAX_CONNECTIONS, serve_wyoming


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
        self._server = _Uvicorn(config := _configure(settings, self._service))
        self._listener = Listener(settings.host, settings.port, config.ssl, settings.peer_timeout)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        scheme = "https" if settings.tls_cert else "http"
        self.url = f"{scheme}://{host}:{self._listener.port}"
        if not settings.asks_for_keys and not is_loopback(settings.host):
            logs.warning("no --api-key: anyone who can reach this address may use it", url=self.url)
        self._wyoming, self.wyoming_url = None, ""
        if settings.wyoming_port is not None:
            self._wyoming = listen(settings.wyoming_host, settings.wyoming_port, "--wyoming-port")
            self.wyoming_url = f"tcp://{settings.wyoming_host}:{self._wyoming.getsockname()[1]}"
            self._listener.limit -= (share := min(self._listener.limit // 4, MAX_CONNECTIONS // 2))
            self._wyoming_limit = 2 * share  # these need no file for their audio
            if not is_loopback(settings.wyoming_host):
                logs.warning(
                    "Wyoming has no keys: anyone who can reach it may use it", url=self.wyoming_url
                )

    def reload_keys(self) -> None:
        self._service.keys.reload()

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop` is set, then drain. `on_ready` is called once, when a node is."""

        async def announce() -> None:
            await self._cluster.until_ready()
            on_ready()

        async with self._cluster.watching(), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._server.serve(sockets=[]))  # the listener accepts for it
            peers = self._server.server_state.connections
            listening = [tasks.create_task(self._listener.run(self._new_peer, peers))]
            if self._wyoming:
                wyoming = serve_wyoming(self._wyoming, self._service, self._wyoming_limit)
                listening.append(tasks.create_task(wyoming))
                logs.info("listening for Wyoming", url=self.wyoming_url)
            announcement = tasks.create_task(announce())
            logs.info("listening", url=self.url, max_connections=self._listener.limit)
            await stop.wait()
            announcement.cancel()
            await self._service.drain()
            for task in listening:
                task.cancel()
            self._server.should_exit = True

    def _new_peer(self) -> Peer:
        config = self._server.config
        return cast(Callable[..., Peer], config.http_protocol_class)(
            config=config, server_state=self._server.server_state, app_state={}
        )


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
