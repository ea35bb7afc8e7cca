"""The jobs' files. Everything here blocks.

DIR/format.json        the format's version, and the name that the database knows the folder by
DIR/queue.sqlite       unless the database is PostgreSQL
DIR/jobs/ID/
    request.json       until the job has ended and its callback has been delivered
    audio              until the job has ended
    journal-*          the same
    transcript.jsonl   the native protocol's `ready`, finals and `done`
    redacted.wav       if anything was to be masked
    callback.json      the callback's body, if another server's protocol gives it
"""

import contextlib
import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from tritone_gateway.jobs import FORMAT
from tritone_gateway.jobs.request import JobRequest
from tritone_gateway.settings import StartError

KEPT_FREE_BYTES = 256 << 20  # no audio may take these, so that accepted jobs can be finished


class _Marker(Struct):
    format: int
    name: str


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.audio, self._request = path, path / "audio", path / "request.json"
        self.transcript, self.callback = path / "transcript.jsonl", path / "callback.json"
        self.redacted_audio = path / "redacted.wav"

    def create(self, request: JobRequest) -> None:
        self.path.mkdir(0o770)
        with writing(self._request) as file:
            file.write(msgspec.json.encode(request))
        sync(self.path.parent)

    def request(self) -> JobRequest:
        return msgspec.json.decode(self._request.read_bytes(), type=JobRequest)

    def results_size(self) -> int:
        results = (self.transcript, self.redacted_audio, self.callback)
        return sum(each.stat().st_size for each in results if each.exists())

    def tidy(self, is_done: bool, owes_callback: bool) -> None:
        """Leave only what is still needed of a job that has ended."""
        kept = [self.transcript, self.redacted_audio] if is_done else []
        kept += [self._request, self.callback] if owes_callback else []
        for path in self.path.glob("*"):
            if path not in kept:
                path.unlink(missing_ok=True)

    def is_untouched_for(self, seconds: float) -> bool:
        with contextlib.suppress(FileNotFoundError):
            paths = [self.path, *self.path.iterdir()]
            return max(each.stat().st_mtime for each in paths) < time.time() - seconds
        return False

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._jobs = path.resolve(), path.resolve() / "jobs"
        self._marker = self.path / "format.json"
        self.path.mkdir(0o770, parents=True, exist_ok=True)
        if not self._marker.exists():
            self._mark()
        marker = msgspec.json.decode(self._marker.read_bytes(), type=_Marker)
        if marker.format > FORMAT:
            raise StartError(f"--jobs-dir {path} was written by a later release of Tritone")
        self.name = marker.name
        self._jobs.mkdir(0o770, exist_ok=True)
        sync(self.path)

    def __getitem__(self, id: str) -> JobFolder:
        return JobFolder(self._jobs / id)

    def ids(self) -> Iterator[str]:
        with os.scandir(self._jobs) as entries:
            yield from (each.name for each in entries)

    @property
    def is_mounted(self) -> bool:
        return self._marker.exists()

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def has_free(self, size: int) -> bool:
        return self.free_bytes >= KEPT_FREE_BYTES + size

    def check_free(self, size: int) -> None:
        if not self.has_free(size):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def append(self, file: BinaryIO, audio: bytes) -> None:
        self.check_free(len(audio))
        file.write(audio)

    def _mark(self) -> None:
        """Of gateways that start together, the first names the folder."""
        name = secrets.token_hex(8)
        with writing(own := self.path / f".{name}") as file:
            file.write(msgspec.json.encode(_Marker(FORMAT, name)))
        with contextlib.suppress(FileExistsError):
            os.link(own, self._marker)
        own.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, and has reached the disk when the block ends."""
    unfinished = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with unfinished.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
        sync(path.parent)
    finally:
        unfinished.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
