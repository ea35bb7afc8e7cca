"""Keeps one Triton running, and ends it without leaving anything behind."""

import asyncio
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tritone.engine.errors import SetupError
from tritone.node import layout
from tritone.node.models.cache import mark_in_use
from tritone.node.models.repository import gather, write_repository
from tritone.node.process.launch import Launcher, scratch_folder
from tritone.node.process.probe import probe_node
from tritone.node.process.triton_log import TritonLog
from tritone.node.settings import Models, Ports
from tritone_common.errors import TritoneError

_GLANCE_SECONDS = 0.2
_STOPPED_GLANCES = 25  # not seconds, which would also pass while the whole node is stopped
_PROBE_EVERY_SECONDS = 10
_PROBE_TIMEOUT_SECONDS = 120  # a large model on a CPU may be busy for long
_START_SECONDS = 900
_STOP_SECONDS = 8
_RETRY_DELAYS_SECONDS = (1, 2, 5, 10)


class Node:
    """One Triton and its model processes, which it starts, watches, restarts and drains."""

    def __init__(self, launcher: Launcher, repository: Path, ports: Ports, summary: str) -> None:
        self._launcher, self._repository = launcher, repository
        self.ports, self.summary = ports, summary
        self.address = ports.local(ports.grpc_port)
        self._triton: subprocess.Popen[bytes] | None = None
        self._stubs: list[psutil.Process] = []  # Triton starts one for each instance of a model

    async def start(self) -> None:
        """Return once a real inference has succeeded."""
        self.kill()
        self._triton = triton = self._launcher.start(self._repository, self.ports)
        log = TritonLog(triton)
        deadline = time.monotonic() + _START_SECONDS
        while triton.poll() is None and time.monotonic() < deadline:
            with suppress(TritoneError):
                await probe_node(self.address, _PROBE_TIMEOUT_SECONDS)
                self._stubs = psutil.Process(triton.pid).children()
                log.show_from_now()
                return
            await asyncio.sleep(_GLANCE_SECONDS)
        self.kill()
        raise SetupError(f"Triton did not start: {log.first_error()}")

    async def watch(self) -> None:
        """Restart Triton whenever it fails. Raises SetupError if it no longer starts."""
        while True:
            checks = [asyncio.create_task(each) for each in (self._dead(), self._unresponsive())]
            try:
                fault = await next(asyncio.as_completed(checks))
            finally:
                for check in checks:
                    check.cancel()
            print(f"Restarting Triton: {fault}", file=sys.stderr, flush=True)
            await self._restart()

    async def stop(self, grace_seconds: float) -> None:
        """Refuse new streams, let open streams run on for a while, and end Triton."""
        if not self._triton or self._triton.poll() is not None:
            return
        # offline_asr stays open, as it is the open streams' second pass.
        (self._repository / "asr_features" / "1" / layout.DRAINING).touch()
        deadline = time.monotonic() + grace_seconds
        while time.monotonic() < deadline and await asyncio.to_thread(self._has_streams):
            await asyncio.sleep(_GLANCE_SECONDS)
        self._triton.terminate()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._triton.wait, min(_STOP_SECONDS, grace_seconds))

    def kill(self) -> None:
        if self._triton:
            self._launcher.kill(self._triton)
            self._triton = None
            deadline = time.monotonic() + _STOP_SECONDS
            while any(map(_is_running, self._stubs)) and time.monotonic() < deadline:
                time.sleep(0.01)

    async def _restart(self) -> None:
        for delay in _RETRY_DELAYS_SECONDS:
            with suppress(SetupError):
                return await self.start()
            await asyncio.sleep(delay)
        return await self.start()

    async def _dead(self) -> str:
        stopped_glances = 0
        while self._triton and self._triton.poll() is None:
            if not all(map(_is_running, self._stubs)):
                return "a model's process died"
            stopped_glances = stopped_glances + 1 if any(map(_is_stopped, self._stubs)) else 0
            if stopped_glances == _STOPPED_GLANCES:
                return "a model's process is stopped"
            await asyncio.sleep(_GLANCE_SECONDS)
        return "it exited"

    async def _unresponsive(self) -> str:
        while True:
            await asyncio.sleep(_PROBE_EVERY_SECONDS)
            mark_in_use()
            try:
                await probe_node(self.address, _PROBE_TIMEOUT_SECONDS)
            except TritoneError as error:
                if error.code != "overloaded":
                    return f"the probe failed ({error})"

    def _has_streams(self) -> bool:
        url = f"http://{self.ports.local(self.ports.metrics_port)}/metrics"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(url, timeout=2) as response:
            families = text_string_to_metric_families(response.read().decode())
            names = layout.ADMITTED_METRIC, layout.STREAMS_METRIC
            if gauges := [each for each in families if each.name in names]:
                return any(sample.value for gauge in gauges for sample in gauge.samples)
        # No answer does not mean no streams, as long as the models still run.
        return bool(self._stubs) and all(map(_is_running, self._stubs))


@contextmanager
def open_node(choices: Models, ports: Ports) -> Iterator[Node]:
    """Prepare a node, not yet started. Whatever happens, nothing of it outlives the block."""
    with scratch_folder() as scratch:
        launcher = Launcher(scratch)
        contents = gather(choices, runs_here=True)
        write_repository(contents, scratch / "repository", lambda file, link: link.symlink_to(file))
        node = Node(launcher, scratch / "repository", ports, contents.summary)
        try:
            yield node
        finally:
            node.kill()


def _is_running(process: psutil.Process) -> bool:
    return _status(process) not in (None, psutil.STATUS_ZOMBIE)


def _is_stopped(process: psutil.Process) -> bool:
    return _status(process) == psutil.STATUS_STOPPED


def _status(process: psutil.Process) -> str | None:
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return None
