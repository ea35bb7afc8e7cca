"""The soak's nodes and gateways, and what each uses."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from perf.endurance.disturbed_servers import DisturbedServer, lasting_port
from perf.support.processes import CORES, running
from tests.support.telephony import SECRET
from tritone_gateway.jobs.jobs import ORPHAN_S

KEY = "soak"

_DRAIN_SECONDS = 300  # so a drain must cut no call
_SHARED_MEMORY = Path("/dev/shm")


class Member(DisturbedServer):
    """Its logs stay in `folder`, and all else that it writes lies in a folder there."""

    def __init__(self, name: str, folder: Path, arguments: Sequence[object]) -> None:
        self.name, self.files, self._log = name, folder / name, folder / f"{name}.log"
        self.files.mkdir()
        self._scratch_names: set[str] = set()
        self.restarts_caused = 0  # of Triton, by its supervisor
        line = ["env", f"TMPDIR={self.files}", sys.executable, "-m", "tritone", *arguments]
        line += ["--language=en", f"--drain-seconds={_DRAIN_SECONDS}"]
        super().__init__(lambda: running(line, r"Ready on \S+\n", len(CORES), log=self._log))

    def start(self) -> None:
        super().start()
        self._scratch_names |= {each.name for each in self.files.glob("tritone-node-*")}

    @property
    def restarts(self) -> list[str]:
        return self.logged("^Restarting Triton.*")

    def logged(self, pattern: str) -> list[str]:
        return re.findall(pattern, self._log.read_text(errors="replace"), re.MULTILINE)

    def usage(self) -> Counter[str]:
        """Memory is without mapped files, which come and go with the machine's cache."""
        used = Counter[str]()
        for process in self.server.tree:
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                used["memory MB"] += (memory.rss - memory.shared) // 1_000_000
                used["descriptors"] += process.num_fds()
                used["threads"] += process.num_threads()
        regions = [
            path for name in self._scratch_names for path in _SHARED_MEMORY.glob(f"{name}_*")
        ]
        for path in [*self.files.rglob("*"), *regions]:
            with suppress(FileNotFoundError):
                used["disk kB"] += path.lstat().st_size // 1000
                used["files"] += not path.is_dir()
        return used


class Node(Member):
    def __init__(self, name: str, folder: Path, flags: Sequence[str]) -> None:
        port, self.metrics_port = lasting_port(), lasting_port()
        self.address = f"127.0.0.1:{port}"
        ports = [f"--grpc-port={port}", f"--metrics-port={self.metrics_port}"]
        light = ["--model=openai/whisper-tiny", "--device=cpu", "--instances=1", "--threads=1"]
        super().__init__(name, folder, ["node", *light, *ports, *flags])


class Gateway(Member):
    def __init__(
        self, name: str, folder: Path, nodes: Sequence[Node], callback: str, masks: bool
    ) -> None:
        self.masks = masks
        self.port, self.riva_port = lasting_port(), lasting_port()
        self.wyoming_port, self.audiosocket_port = lasting_port(), lasting_port()
        self.url = f"http://127.0.0.1:{self.port}"
        flags = [
            *(f"--triton={node.address}" for node in nodes),
            *(f"--port={self.port}", f"--wyoming-port={self.wyoming_port}"),
            *(f"--riva-port={self.riva_port}", f"--audiosocket-port={self.audiosocket_port}"),
            *(f"--callback={callback}", f"--allow-url={callback}", f"--webhook-secret={SECRET}"),
            *(f"--api-key={KEY}", f"--jobs-dir={folder / name / 'jobs'}"),
            "--max-delay=60",  # the machine may be busy with other work
            *(["--redact=pci"] if masks else []),
        ]
        super().__init__(name, folder, ["gateway", *flags])

    def start(self) -> None:
        """A kill leaves the files of unfinished uploads, which are swept only after an hour.

        They are made to look that old, so that a run of an hour shows whether they go.
        """
        long_ago = time.time() - ORPHAN_S - 1
        for path in (self.files / "jobs/jobs").rglob("*"):
            os.utime(path, (long_ago, long_ago))
        super().start()
