"""One process's part of a gateway: its connections, its streams and its view of the nodes."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator
from typing import cast

import uvicorn
from prometheus_client import REGISTRY
from prometheus_client.registry import Collector

from tritone_common.audio.spool import share_room
from tritone_common.process.shared_counter import SharedCounter, SqliteCounter
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.listeners.app import build_app
from tritone_gateway.listeners.keepalive import Peer, watchful_protocols
from tritone_gateway.listeners.listener import Listener
from tritone_gateway.listeners.websocket import MAX_AUDIO_FRAME_BYTES
from tritone_gateway.service import Service
from tritone_gateway.settings import Settings, StartError
from tritone_gateway.workers.snapshots import Snapshots
from tritone_gateway.workers.team import Place

_LISTENING = "listening workers"
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the caller's, who may have a node to stop as well


class Worker:
    def __init__(self, settings: Settings, port: socket.socket, place: Place | None) -> None:
        """It has no `place` if it is the only one."""
        self._counter = (
            SqliteCounter(place.folder / "counter", str(place.number)) if place else SharedCounter()
        )
        self._snapshots = Snapshots(place.folder, place.number) if place else None
        self._is_first = not (place and place.number)
        share_room(self._counter)
        self._cluster = Cluster(settings, counter=self._counter)
        self.service = Service(
            settings, self._cluster, self._counter, place.keys if place else None
        )
        collector = self._snapshots or REGISTRY
        self._server = _Uvicorn(config := _configure(settings, self.service, collector))
        self.listener = Listener(port, config.ssl, settings.peer_timeout, self._counter)

    async def serve(self, stop: asyncio.Event, linger: Awaitable[None] | None = None) -> None:
        """Until `stop` is set and it has drained. It answers on until `linger` is done too."""
        _collect_garbage_less()
        _give_large_blocks_back()
        async with self._cluster.watching(), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._server.serve(sockets=[]))  # the listener accepts for it
            chores = [tasks.create_task(self._listen())]
            if self._snapshots:
                chores.append(tasks.create_task(self._snapshots.keep_up()))
            await stop.wait()
            await self.service.drain()
            if linger:
                await linger
            for chore in chores:
                chore.cancel()
            self._server.should_exit = True

    async def until_all_are_ready(self) -> None:
        await self._cluster.until_ready()
        while self._counter.total(_LISTENING) < self.service.settings.workers:
            await asyncio.sleep(0.02)

    async def _listen(self) -> None:
        if not self._is_first:  # or it would refuse callers whom the others could serve
            await self._cluster.until_ready()
        self._counter.set(_LISTENING, 1)
        await self.listener.run(self._new_peer, self._server.server_state.connections)

    def _new_peer(self) -> Peer:
        config = self._server.config
        return cast(Callable[..., Peer], config.http_protocol_class)(
            config=config, server_state=self._server.server_state, app_state={}
        )


def _collect_garbage_less() -> None:
    gc.freeze()  # full collections need not walk the libraries
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def _give_large_blocks_back() -> None:
    """Once glibc has freed a large frame, it would keep twice as much of its heap for the next."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((_M_MMAP_THRESHOLD, 2 << 20), (_M_TRIM_THRESHOLD, 8 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)


def _configure(settings: Settings, service: Service, collector: Collector) -> uvicorn.Config:
    if settings.tls_key and not settings.tls_cert:
        raise StartError("--tls-key needs --tls-cert")
    http, websocket = watchful_protocols(settings.peer_timeout)
    config = uvicorn.Config(
        build_app(service, collector),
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
