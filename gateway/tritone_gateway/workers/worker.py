"""One process's part of a gateway: its connections, its streams and its view of the nodes."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import socket
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import REGISTRY

from tritone_common.audio.spool import share_room
from tritone_common.process.shared_counter import SharedCounter, SqliteCounter
from tritone_gateway.admission.keys import Key
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.listeners.ports import connection_limits, join_port
from tritone_gateway.listeners.registry import Listener
from tritone_gateway.service import Service
from tritone_gateway.settings import Settings
from tritone_gateway.workers.snapshots import Snapshots

_LISTENING = "listening workers"
_SHARING_S = 0.5
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)


@dataclass(frozen=True)
class WorkerConfig:
    settings: Settings
    listeners: Sequence[Listener]  # with the ports that the first worker was given
    folder: Path | None = None  # of the counts and metrics that several workers share
    number: int = 0
    keys: Sequence[Key] | None = None  # those that the first worker has now


class Worker:
    def __init__(self, config: WorkerConfig, taken: Sequence[socket.socket] = ()) -> None:
        """The first worker has `taken` the ports, and the others join it there."""
        self._config, self._taken = config, taken
        folder, number = config.folder, config.number
        self._counter = SqliteCounter(folder / "counts", str(number)) if folder else SharedCounter()
        self._snapshots = Snapshots(folder, number) if folder else None
        share_room(self._counter)
        self._cluster = Cluster(config.settings, counter=self._counter)
        self.service = Service(config.settings, self._cluster, self._counter, config.keys)
        collector = self._snapshots or REGISTRY
        self.servers = [each.make_server(self.service, collector) for each in config.listeners]
        self.limits = connection_limits(len(self.servers))

    async def serve(self, stop: asyncio.Event, linger: Awaitable[None] | None = None) -> None:
        """Until `stop` is set and it has drained. It answers on until `linger` is done too."""
        _collect_garbage_less()
        _give_large_blocks_back()
        jobs = self.service.jobs
        running = jobs.running() if jobs else contextlib.nullcontext()
        async with self._cluster.watching(), running, asyncio.TaskGroup() as tasks:
            chores = [tasks.create_task(self._listen())]
            if self._snapshots:
                chores.append(tasks.create_task(self._keep_shared_files(self._snapshots)))
            await stop.wait()
            if jobs:
                tasks.create_task(jobs.stop())
            await self.service.drain()
            if linger:
                await linger
            for chore in chores:
                chore.cancel()

    async def until_all_are_ready(self) -> None:
        await self._cluster.until_ready()
        while self._counter.total(_LISTENING) < self.service.settings.workers:
            await asyncio.sleep(0.02)

    async def _listen(self) -> None:
        if not self._taken:  # or it would refuse callers whom the others could serve
            await self._cluster.until_ready()
        ports = self._taken or [join_port(each.host, each.port) for each in self._config.listeners]
        self._counter.set(_LISTENING, 1)
        async with asyncio.TaskGroup() as tasks:
            for server, port, limit in zip(self.servers, ports, self.limits, strict=True):
                tasks.create_task(server.serve(port, limit))

    async def _keep_shared_files(self, snapshots: Snapshots) -> None:
        while True:
            snapshots.write()
            self._counter.add(_LISTENING, 0)  # which writes the counts again if a cleaner took them
            await asyncio.sleep(_SHARING_S)


def _collect_garbage_less() -> None:
    gc.freeze()  # full collections need not walk the libraries
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def _give_large_blocks_back() -> None:
    """Once glibc has freed a large frame, it would keep twice as much of its heap for the next."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((_M_MMAP_THRESHOLD, 2 << 20), (_M_TRIM_THRESHOLD, 8 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)
