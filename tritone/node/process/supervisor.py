"""Keeps one Triton running, and ends it without leaving anything behind."""

import asyncio
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from tritone.engine.errors import SetupError
from tritone.node import layout
from tritone.node.models.cache import mark_in_use
from tritone.node.models.repository import gather, write_repository
from tritone.node.process.hardware import return_free_memory
from tritone.node.process.launch import Launcher, claimed, scratch_folder
from tritone.node.process.probe import probe, probe_node
from tritone.node.process.triton_log import TritonLog
from tritone.node.process.workload import Workload, read_workload
from tritone.node.settings import Models, Ports
from tritone_common.process.probes import ProbeSchedule
from tritone_common.process.scratch import restore_folder
from tritone_common.protocol.errors import TritoneError
from tritone_common.session.triton import Triton

_GLANCE_SECONDS = 0.2
_STOPPED_GLANCES = 25  # not seconds, which would also pass while the whole node is stopped
_IDLE_GLANCES = 2  # a request on its way between two stages shows in no metric
_PROBE_EVERY_SECONDS = 10
_PROBE_TIMEOUT_SECONDS = 120  # a large model on a CPU may be busy for long
_START_SECONDS = 900
_STOP_SECONDS = 8
_RETRY_DELAYS_SECONDS = (1, 2, 5, 10)


class Node:
    """One Triton and its model processes, which it starts, watches, restarts and drains."""

    def __init__(
        self,
        launcher: Launcher,
        repository: Path,
        ports: Ports,
        summary: str,
        restore: Callable[[], None],
    ) -> None:
        """`restore` writes the scratch folder again, since a cleaner may have been at it."""
        self._restore = restore
        self._launcher, self._repository = launcher, repository
        self.ports, self.summary = ports, summary
        self.address = ports.local(ports.grpc_port)
        self._triton: subprocess.Popen[bytes] | None = None
        self._stubs: list[psutil.Process] = []  # Triton starts one for each instance of a model

    async def start(self) -> None:
        """Return once a real inference has succeeded."""
        try:
            self._triton = triton = self._launcher.start(self._repository, self.ports)
        except OSError as error:
            raise SetupError(f"Triton did not start: {error}") from None
        self._log = log = TritonLog(triton)
        deadline = time.monotonic() + _START_SECONDS
        while triton.poll() is None and time.monotonic() < deadline:
            with suppress(TritoneError, OSError):
                await probe_node(self.address, _PROBE_TIMEOUT_SECONDS)
                self._stubs = psutil.Process(triton.pid).children()
                log.show_from_now()
                return
            await asyncio.sleep(_GLANCE_SECONDS)
        await asyncio.to_thread(self.kill)
        raise SetupError(f"Triton did not start: {await asyncio.to_thread(log.first_error)}")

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
        """Refuse new callers, give those that were accepted a while, and end Triton."""
        if not self._triton or self._triton.poll() is not None:
            return
        self._refuse_at("asr_features")
        deadline, idle_glances, admitted_glances = time.monotonic() + grace_seconds, 0, 0
        while time.monotonic() < deadline and idle_glances < _IDLE_GLANCES:
            workload = await asyncio.to_thread(self._workload)
            admitted_glances = 0 if workload.has_unadmitted else admitted_glances + 1
            if admitted_glances == _IDLE_GLANCES:
                self._refuse_at("offline_features")
            idle_glances = 0 if workload.has_any else idle_glances + 1
            await asyncio.sleep(_GLANCE_SECONDS)
        self._triton.terminate()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._triton.wait, min(_STOP_SECONDS, grace_seconds))

    def kill(self) -> None:
        triton, self._triton = self._triton, None
        if triton:
            self._launcher.kill(triton)
            deadline = time.monotonic() + _STOP_SECONDS
            while any(map(_is_running, self._stubs)) and time.monotonic() < deadline:
                time.sleep(0.01)

    async def _restart(self) -> None:
        for delay in _RETRY_DELAYS_SECONDS:
            with suppress(SetupError):
                return await self._start_afresh()
            await asyncio.sleep(delay)
        return await self._start_afresh()

    async def _start_afresh(self) -> None:
        await asyncio.to_thread(self.kill)
        await asyncio.to_thread(self._restore)
        await self.start()

    async def _dead(self) -> str:
        stopped_glances = 0
        while self._triton and self._triton.poll() is None:
            if self._log.has_crashed:
                return "it crashed"
            statuses = set(map(_status, self._stubs))
            if statuses & {None, psutil.STATUS_ZOMBIE}:
                return "a model's process died"
            stopped_glances = stopped_glances + 1 if psutil.STATUS_STOPPED in statuses else 0
            if stopped_glances == _STOPPED_GLANCES:
                return "a model's process is stopped"
            await asyncio.sleep(_GLANCE_SECONDS)
        return "it exited"

    async def _unresponsive(self) -> str:
        triton = Triton(self.address)  # kept open, since a new connection needs a free descriptor
        networks = ProbeSchedule(_PROBE_EVERY_SECONDS)
        try:
            while True:
                try:
                    runs_networks = networks.is_due(began := time.monotonic())
                    await probe(triton, _PROBE_TIMEOUT_SECONDS, runs_networks)
                    if runs_networks:
                        networks.passed(began, time.monotonic())
                except TritoneError as error:
                    if error.code != "overloaded" and _has_descriptors():
                        return f"the probe failed ({error})"
                await asyncio.sleep(_PROBE_EVERY_SECONDS)
                with suppress(OSError):
                    mark_in_use()
        finally:
            await triton.close()

    def _refuse_at(self, stage: str) -> None:
        with suppress(OSError):  # on a full disk it takes new callers to the end
            restore_folder(self._launcher.scratch)
            (folder := self._repository / stage / "1").mkdir(parents=True, exist_ok=True)
            (folder / layout.DRAINING).touch()

    def _workload(self) -> Workload:
        if workload := read_workload(self.ports.local(self.ports.metrics_port)):
            return workload
        # No answer does not mean no work, as long as the models still run.
        return Workload(bool(self._stubs) and all(map(_is_running, self._stubs)), True)


@contextmanager
def open_node(choices: Models, ports: Ports, tritonserver: Path | None) -> Iterator[Node]:
    """Prepare a node, not yet started. Whatever happens, nothing of it outlives the block."""
    with scratch_folder() as scratch, ExitStack() as claims:
        launcher = Launcher(scratch, tritonserver)
        contents = gather(choices, runs_here=True)
        launcher.use_only(contents.gpus)
        contents = replace(contents, gpus=list(range(len(contents.gpus))))
        repository = scratch / "repository"
        write = partial(
            write_repository, contents, repository, lambda file, link: link.symlink_to(file)
        )

        def restore() -> None:
            claims.enter_context(claimed(scratch))
            launcher.copy_backend()
            shutil.rmtree(repository, ignore_errors=True)
            write()

        write()
        return_free_memory()
        node = Node(launcher, repository, ports, contents.summary, restore)
        try:
            yield node
        finally:
            node.kill()


def _is_running(process: psutil.Process) -> bool:
    return _status(process) not in (None, psutil.STATUS_ZOMBIE)


def _status(process: psutil.Process) -> str | None:
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return None
    except (OSError, psutil.Error):  # not being able to look says nothing about the process
        return psutil.STATUS_RUNNING


def _has_descriptors() -> bool:
    """Without any, a probe fails through no fault of Triton's."""
    try:
        socket.socket().close()
    except OSError:
        return False
    return True
