"""A node that is killed, frozen and drained, and each time comes back on the same port."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import psutil

from perf.support.processes import CORES, Server, tritone

_GONE_SECONDS = 10


class DisturbedNode:
    """Each fault is a method. `leftovers` counts the processes that outlived one."""

    def __init__(self, flags: Sequence[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.address, self.leftovers = f"127.0.0.1:{port}", 0
        self._flags, self._running = [*flags, f"--grpc-port={port}"], ExitStack()

    def start(self) -> None:
        self.server: Server = self._running.enter_context(
            tritone("node", *self._flags, cores=len(CORES))
        )

    def close(self) -> None:
        self._running.close()

    async def kill(self) -> None:
        tree = self.server.tree
        self.server.process.kill()
        await self._come_back(tree)

    async def drain(self) -> None:
        await self._come_back(self.server.tree, asyncio.to_thread(self.close))

    async def kill_triton(self) -> None:
        """Its supervisor starts another."""
        tree = self.server.tree
        next(each for each in tree if each.name() == "tritonserver").kill()
        await self._count_leftovers(tree[1:])
        await asyncio.sleep(_GONE_SECONDS)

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
