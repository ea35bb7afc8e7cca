"""Runs a server on chosen cores, and measures its whole process tree."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tritone.cli.flags import without_flags

ROOT = Path(__file__).parents[2]
CORES = sorted(os.sched_getaffinity(0))

_START_SECONDS = 600  # the first start downloads and prepares the model
_MEMORY_INTERVAL_SECONDS = 0.2


@dataclass
class Usage:
    cpu_by_process: dict[str, float] = field(default_factory=dict)  # seconds
    peak_bytes: int = 0  # proportional set size, so shared pages count once

    @property
    def cpu_seconds(self) -> float:
        return sum(self.cpu_by_process.values())


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    said: re.Match[str]  # the sign that it was ready

    @property
    def tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    @contextmanager
    def measured(self, memory: bool = True) -> Iterator[Usage]:
        """What the tree uses during the block. It can be read afterwards.

        Watching its `memory` takes CPU time from the load's core.
        """
        usage, done = Usage(), threading.Event()

        def watch_memory() -> None:
            while memory:
                with suppress(psutil.NoSuchProcess):
                    now = sum(process.memory_full_info().pss for process in self.tree)
                    usage.peak_bytes = max(usage.peak_bytes, now)
                if done.wait(_MEMORY_INTERVAL_SECONDS):
                    return

        watcher, before = threading.Thread(target=watch_memory), self.cpu_seconds()
        watcher.start()
        try:
            yield usage
            after = self.cpu_seconds()
            usage.cpu_by_process = {name: after[name] - before[name] for name in after | before}
        finally:
            done.set()
            watcher.join()

    def cpu_seconds(self) -> dict[str, float]:
        """With that of ended children. Triton's Python stubs go by the names of their models."""
        seconds: dict[str, float] = defaultdict(float)
        for process in self.tree:
            name = process.name()
            if name.startswith("triton_python"):
                name = Path(process.cmdline()[1]).parents[1].name
            seconds[name] += sum(process.cpu_times()[:4])
        return seconds


def leave_first_core() -> None:
    """Move this process, and so the load, off the core that servers get."""
    if len(CORES) < 2:
        sys.exit("two cores are needed: one for the server and one for the load")
    os.sched_setaffinity(0, CORES[1:])


def pinned(command: Sequence[object], cores: Sequence[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]


@contextmanager
def running(
    command: Sequence[object],
    ready: str,
    cores: int = 1,
    folder: Path = ROOT,
    log: Path | None = None,
) -> Iterator[Server]:
    """On the first `cores` cores, from when its output matches `ready`. It adds to any `log`."""
    with log.open("ab") if log else tempfile.NamedTemporaryFile("ab") as file:
        first = file.tell()

        def output() -> str:
            return Path(file.name).read_bytes()[first:].decode(errors="replace")

        process = subprocess.Popen(
            pinned(command, CORES[:cores]),
            cwd=folder,
            env=without_flags(),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (said := re.search(ready, output(), re.DOTALL)):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{' '.join(map(str, command))} did not start:\n{output()}")
                time.sleep(0.1)
            yield Server(psutil.Process(process.pid), said)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def tritone(
    command: str, *flags: str, cores: int = 1, python: Path | None = None
) -> Iterator[Server]:
    """`serve` or `node` on free ports. It has said its "url", "grpc" and "metrics" addresses."""
    ports = ["http-port", "grpc-port", "metrics-port", *(["port"] if command == "serve" else [])]
    defaults = ["--device=cpu", "--drain-seconds=0", *(f"--{port}=0" for port in ports)]
    ready = r"gRPC (?P<grpc>\S+),.*metrics (?P<metrics>\S+)\n.*Ready on (?P<url>\S+)\n"
    line = [python or sys.executable, "-m", "tritone", command, *defaults, *flags]
    # Another release's Python must not find this checkout in its working directory.
    with running(line, ready, cores, python.parent if python else ROOT) as server:
        yield server
