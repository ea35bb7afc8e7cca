"""A server that is killed, frozen and drained, and each time comes back on the same port."""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import psutil

from perf.support.processes import CORES, Server, tritone

_GONE_SECONDS = 30
_NOTICED_SECONDS = 10
_PORTS = iter(range(20_000 + os.getpid() % 500 * 20, 32_768))  # Linux hands out those above


class DisturbedServer:
    """Each fault is a method. `leftovers` counts the processes that outlived one."""

    def __init__(self, run: Callable[[], AbstractContextManager[Server]]) -> None:
        self._run, self._running, self.leftovers = run, ExitStack(), 0

    @property
    def has_ended(self) -> bool:
        return not _is_running(self.server.process)

    def start(self) -> None:
        self.server: Server = self._running.enter_context(self._run())

    def close(self) -> None:
        self._running.close()

    def end(self) -> None:
        """Without waiting for a drain that takes long."""
        with suppress(AttributeError, psutil.NoSuchProcess):  # it never started, or has ended
            self.server.process.terminate()
            if psutil.wait_procs([self.server.process], _GONE_SECONDS)[1]:
                self.server.process.kill()
        self.close()

    async def kill(self) -> None:
        tree = self.server.tree
        self.server.process.kill()
        await self._come_back(tree)

    async def drain(self) -> None:
        await self._come_back(self.server.tree, asyncio.to_thread(self.close))

    async def kill_within(self, process: psutil.Process) -> None:
        """One of a node's processes. Its supervisor ends the rest, and starts Triton again."""
        tree = self.server.tree
        process.kill()
        await self._count_leftovers(tree[1:])
        await asyncio.sleep(_NOTICED_SECONDS)

    async def _come_back(self, tree: list[psutil.Process], *first: Awaitable[None]) -> None:
        await asyncio.gather(*first)
        await self._count_leftovers(tree)
        self.close()
        await asyncio.to_thread(self.start)

    async def _count_leftovers(self, processes: Sequence[psutil.Process]) -> None:
        deadline = time.monotonic() + _GONE_SECONDS
        while (left := sum(map(_is_running, processes))) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        self.leftovers += left


class DisturbedNode(DisturbedServer):
    def __init__(self, flags: Sequence[str]) -> None:
        port = lasting_port()
        self.address = f"127.0.0.1:{port}"
        super().__init__(lambda: tritone("node", *flags, f"--grpc-port={port}", cores=len(CORES)))

    async def kill_triton(self) -> None:
        await self.kill_within(next(e for e in self.server.tree if e.name() == "tritonserver"))


def lasting_port() -> int:
    """A free one that the system gives to nobody else while its server is down."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


@contextmanager
def frozen(processes: Sequence[psutil.Process]) -> Iterator[None]:
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in reversed(processes):
            process.resume()


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
