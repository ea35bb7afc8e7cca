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
from tritone_gateway.listeners.registry import Listener, listeners
from tritone_gateway.settings import Settings, StartError
from tritone_gateway.workers.pool import WorkerPool
from tritone_gateway.workers.worker import Worker, WorkerConfig


def _check_exposure(listener: Listener, settings: Settings) -> None:
    if is_loopback(listener.host) or (listener.has_keys and settings.asks_for_keys):
        return
    if listener.has_keys:
        cause, remedy = "no key is set", "--api-key (TRITONE_API_KEY), or --allow-anonymous"
    else:
        cause, remedy = f"{listener.name} has no keys", "--allow-anonymous"
    if not settings.allow_anonymous:
        raise StartError(
            f"{listener.host_flag} {listener.host} is beyond loopback, and {cause}: "
            f"give {remedy} to serve anyone who can reach it"
        )
    logs.warning(f"{cause}: anyone who can reach this address may use it", url=listener.url)


class Gateway:
    """Takes its ports at once, so that a mistake shows before any model is loaded."""

    def __init__(self, settings: Settings) -> None:
        logs.configure(settings.log_level)
        for listener in (asked := listeners(settings)):
            _check_exposure(listener, settings)
        folder = None
        if settings.workers > 1:
            if sys.platform == "win32":
                raise StartError("--workers is not available on Windows")
            self._scratch = tempfile.TemporaryDirectory(prefix="tritone-gateway-")
            folder = Path(self._scratch.name)
        ports = [take_port(e.host, e.port, e.port_flag, settings.workers > 1) for e in asked]
        self._listeners = [
            replace(each, port=port.getsockname()[1])
            for each, port in zip(asked, ports, strict=True)
        ]
        self.url = self._listeners[0].url
        config = WorkerConfig(settings, self._listeners, folder)
        self._worker = Worker(config, ports)
        keys = self._worker.service.keys
        self._pool = WorkerPool(
            settings.workers, lambda number: replace(config, number=number, keys=keys.known)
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
            announcing = tasks.create_task(announce())
            others = tasks.create_task(self._pool.run(stop))
            logs.info("listening", url=self.url, max_connections=self._worker.limits[0])
            for listener in self._listeners[1:]:
                logs.info(f"listening for {listener.name}", url=listener.url)
            await self._worker.serve(stop, linger=others)
            announcing.cancel()
