"""Runs a gateway: listen, serve until told to stop, drain."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tritone_gateway import logs
from tritone_gateway.admission.access import is_loopback
from tritone_gateway.listeners.ports import take_port
from tritone_gateway.listeners.wyoming import MAX_CONNECTIONS, serve_wyoming
from tritone_gateway.settings import Settings, StartError
from tritone_gateway.workers.pool import WorkerPool
from tritone_gateway.workers.worker import Worker, WorkerConfig


def _check_doors(settings: Settings) -> None:
    if settings.allow_anonymous:
        return
    if not (settings.asks_for_keys or is_loopback(settings.host)):
        raise StartError(
            f"--host {settings.host} is beyond loopback, and no key is set: give --api-key "
            "(TRITONE_API_KEY), or --allow-anonymous to serve anyone who can reach it"
        )
    if settings.wyoming_port is not None and not is_loopback(settings.wyoming_host):
        raise StartError(
            f"--wyoming-host {settings.wyoming_host} is beyond loopback, and Wyoming has no keys: "
            "give --allow-anonymous to serve anyone who can reach it"
        )


class Gateway:
    """Takes its port at once, so that a mistake shows before any model is loaded."""

    def __init__(self, settings: Settings) -> None:
        logs.configure(settings.log_level)
        _check_doors(settings)
        folder = None
        if settings.workers > 1:
            if sys.platform == "win32":
                raise StartError("--workers is not available on Windows")
            self._scratch = tempfile.TemporaryDirectory(prefix="tritone-gateway-")
            folder = Path(self._scratch.name)
        port = take_port(settings.host, settings.port, "--port", settings.workers > 1)
        config = WorkerConfig(settings, port.getsockname()[1], folder)
        self._worker = Worker(config, port)
        keys = self._worker.service.keys
        self._pool = WorkerPool(
            settings.workers, lambda number: replace(config, number=number, keys=keys.known)
        )
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        scheme = "https" if settings.tls_cert else "http"
        self.url = f"{scheme}://{host}:{port.getsockname()[1]}"
        if not settings.asks_for_keys and not is_loopback(settings.host):
            logs.warning("no --api-key: anyone who can reach this address may use it", url=self.url)
        self._wyoming, self.wyoming_url = None, ""
        if settings.wyoming_port is not None:
            self._wyoming = take_port(
                settings.wyoming_host, settings.wyoming_port, "--wyoming-port", False
            )
            self.wyoming_url = f"tcp://{settings.wyoming_host}:{self._wyoming.getsockname()[1]}"
            self._worker.limit -= (share := min(self._worker.limit // 4, MAX_CONNECTIONS // 2))
            self._wyoming_limit = 2 * share  # these need no file for their audio
            if not is_loopback(settings.wyoming_host):
                logs.warning(
                    "Wyoming has no keys: anyone who can reach it may use it", url=self.wyoming_url
                )

    def reload_keys(self) -> None:
        self._worker.service.keys.reload()
        self._pool.reload_keys()

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop` is set, then drain. `on_ready` is called once, when a node is."""

        async def announce() -> None:
            await self._worker.until_all_are_ready()
            if not stop.is_set():
                on_ready()

        async with asyncio.TaskGroup() as tasks:
            chores = [tasks.create_task(announce())]
            if self._wyoming:
                wyoming = serve_wyoming(self._wyoming, self._worker.service, self._wyoming_limit)
                chores.append(tasks.create_task(wyoming))
                logs.info("listening for Wyoming", url=self.wyoming_url)
            others = tasks.create_task(self._pool.run(stop))
            logs.info("listening", url=self.url, max_connections=self._worker.limit)
            await self._worker.serve(stop, linger=others)
            for chore in chores:
                chore.cancel()
