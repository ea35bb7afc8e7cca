"""Starts the other workers, replaces one that ends, and passes signals on to them."""

import asyncio
import multiprocessing
import os
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from tritone_common.process.running import on_hangup, run_loop, stop_on_signals
from tritone_common.process.tasks import first_of
from tritone_gateway import logs
from tritone_gateway.service import LAST_FINALS_S
from tritone_gateway.settings import StartError
from tritone_gateway.workers.worker import Worker, WorkerConfig

_RESTART_PAUSE_S = 1.0
_EXIT_S = LAST_FINALS_S + 5  # after the grace period of its drain
_SPAWN = multiprocessing.get_context("spawn")  # a fork would upset gRPC's threads


class WorkerPool:
    def __init__(self, size: int, configure: Callable[[int], WorkerConfig]) -> None:
        """`size` counts the first worker, which is this process."""
        self._size, self._configure = size, configure
        self._running: set[BaseProcess] = set()

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set and they have all drained."""
        async with asyncio.TaskGroup() as tasks:
            for number in range(1, self._size):
                tasks.create_task(self._keep(number, stop))

    def reload_keys(self) -> None:
        for process in self._running:
            if process.pid and process.is_alive():
                os.kill(process.pid, signal.SIGHUP)

    async def _keep(self, number: int, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                status = await self._run_once(self._configure(number), stop)
            except OSError as error:
                logs.warning("worker not started", worker=number, reason=error.strerror)
            else:
                if not stop.is_set():
                    logs.warning("worker ended", worker=number, status=status)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _RESTART_PAUSE_S)

    async def _run_once(self, config: WorkerConfig, stop: asyncio.Event) -> int | None:
        # As an argument, a long list of keys would block `start` until the worker had read it.
        theirs, ours = _SPAWN.Pipe(duplex=False)
        with ours:
            with theirs:
                (process := _SPAWN.Process(target=_work, args=[theirs])).start()
            self._running.add(process)
            try:
                await asyncio.to_thread(ours.send, config)
                await first_of(_readable(process.sentinel), stop.wait())
                process.terminate()
                with suppress(TimeoutError):
                    seconds = config.settings.drain_seconds + _EXIT_S
                    await asyncio.wait_for(_readable(process.sentinel), seconds)
            finally:
                self._running.remove(process)
                process.kill()
                process.join()
        return process.exitcode


def _work(first_worker: Connection) -> None:
    os.setsid()  # so that Ctrl-C reaches only the first
    config: WorkerConfig = first_worker.recv()
    logs.configure(config.settings.log_level)
    try:
        worker = Worker(config)
    except StartError as error:
        logs.warning("worker not started", worker=config.number, reason=str(error))
        raise SystemExit(1) from None

    def orphaned() -> None:
        """The pipe ends only when the first worker has been killed."""
        if config.folder:
            shutil.rmtree(config.folder, ignore_errors=True)
        os._exit(1)

    async def serve() -> None:
        asyncio.get_running_loop().add_reader(first_worker, orphaned)
        await worker.serve(stop_on_signals())

    on_hangup(worker.service.keys.reload)
    run_loop(serve())


async def _readable(descriptor: int) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(descriptor)
