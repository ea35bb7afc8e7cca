"""Starts the other workers, replaces one that ends, and passes signals on to them."""

import asyncio
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tritone_gateway import logs
from tritone_gateway.session.service import LAST_FINALS_S
from tritone_gateway.settings import Settings

_RESTART_PAUSE_S = 1.0
_EXIT_S = LAST_FINALS_S + 5  # after the grace period of its drain


@dataclass(frozen=True)
class Place:
    """Where a worker stands among the others."""

    number: int  # 0 for the first
    folder: Path  # of their tally and their metrics


@dataclass(frozen=True)
class Orders:
    """A worker reads these from its standard input, where nobody else can see the keys."""

    settings: Settings
    place: Place
    listener: int  # a descriptor that it inherits


class Team:
    def __init__(self, settings: Settings, folder: Path, listener: socket.socket) -> None:
        self._settings, self._folder, self._listener = settings, folder, listener
        self._workers: dict[int, asyncio.subprocess.Process] = {}

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set and they have all drained."""
        async with asyncio.TaskGroup() as tasks:
            for number in range(1, self._settings.workers):
                tasks.create_task(self._keep(number, stop))

    def send_signal(self, number: int) -> None:
        for worker in self._workers.values():
            with suppress(ProcessLookupError):
                worker.send_signal(number)

    async def _keep(self, number: int, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                worker = self._workers[number] = await self._start(number)
            except OSError as error:
                logs.warning("worker not started", worker=number, reason=error.strerror)
            else:
                await self._outlast(worker, stop)
                if stop.is_set():
                    return
                logs.warning("worker ended", worker=number, status=worker.returncode)
            await asyncio.sleep(_RESTART_PAUSE_S)

    async def _start(self, number: int) -> asyncio.subprocess.Process:
        descriptor = self._listener.fileno()
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __package__),
            stdin=subprocess.PIPE,
            pass_fds=[descriptor],
            start_new_session=True,  # so that Ctrl-C reaches only the first
        )
        assert worker.stdin
        worker.stdin.write(
            pickle.dumps(Orders(self._settings, Place(number, self._folder), descriptor))
        )
        return worker

    async def _outlast(self, worker: asyncio.subprocess.Process, stop: asyncio.Event) -> None:
        ended, stopped = asyncio.create_task(worker.wait()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
            with suppress(ProcessLookupError):
                worker.send_signal(signal.SIGTERM)
            await asyncio.wait([ended], timeout=self._settings.drain_seconds + _EXIT_S)
        finally:
            stopped.cancel()
            with suppress(ProcessLookupError):
                worker.kill()
