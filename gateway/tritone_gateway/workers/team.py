"""Starts the other workers, replaces one that ends, and passes signals on to them."""

import asyncio
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tritone_gateway import logs
from tritone_gateway.admission.keys import Key, Keys
from tritone_gateway.service import LAST_FINALS_S
from tritone_gateway.settings import Settings

_GLANCE_S, _RESTART_PAUSE_S = 0.1, 1.0
_EXIT_S = LAST_FINALS_S + 5  # after the grace period of its drain


@dataclass(frozen=True)
class Place:
    """Where a worker stands among the others."""

    number: int  # 0 for the first
    folder: Path  # of their counter and their metrics
    keys: Sequence[Key] | None = None  # those that the first has now


@dataclass(frozen=True)
class Orders:
    """A worker reads these from its standard input, where nobody else can see the keys."""

    settings: Settings
    place: Place
    listener: int  # a descriptor that it inherits


class Team:
    def __init__(self, settings: Settings, folder: Path, port: socket.socket, keys: Keys) -> None:
        self._settings, self._folder, self._port, self._keys = settings, folder, port, keys
        self._workers: dict[int, subprocess.Popen[bytes]] = {}

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set and they have all drained."""
        async with asyncio.TaskGroup() as tasks:
            for number in range(1, self._settings.workers):
                tasks.create_task(self._keep(number, stop))

    def send_signal(self, number: int) -> None:
        for worker in self._workers.values():
            worker.send_signal(number)

    async def _keep(self, number: int, stop: asyncio.Event) -> None:
        while True:
            try:
                status = await self._run_once(number, stop)
            except OSError as error:
                logs.warning("worker not started", worker=number, reason=error.strerror)
            else:
                if not stop.is_set():
                    logs.warning("worker ended", worker=number, status=status)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _RESTART_PAUSE_S)
                return

    async def _run_once(self, number: int, stop: asyncio.Event) -> int:
        place = Place(number, self._folder, self._keys.known)
        orders = pickle.dumps(Orders(self._settings, place, self._port.fileno()))
        # Not the loop's own subprocesses: they fork, which upsets gRPC's threads.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __package__],
            stdin=subprocess.PIPE,
            pass_fds=[self._port.fileno()],
            start_new_session=True,  # so that Ctrl-C reaches only the first
        ) as worker:
            self._workers[number] = worker
            try:
                assert worker.stdin
                await asyncio.to_thread(worker.stdin.write, orders)
                await asyncio.to_thread(worker.stdin.flush)
                while worker.poll() is None and not stop.is_set():
                    await asyncio.sleep(_GLANCE_S)
                worker.terminate()
                deadline = time.monotonic() + self._settings.drain_seconds + _EXIT_S
                while worker.poll() is None and time.monotonic() < deadline:
                    await asyncio.sleep(_GLANCE_S)
            finally:
                worker.kill()
        return worker.returncode
