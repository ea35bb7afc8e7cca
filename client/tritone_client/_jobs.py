"""Submits recordings to a gateway's queue, and collects their transcripts."""

import asyncio
import contextlib
import io
import json
import math
import os
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from tritone_client._http import Http
from tritone_client._options import read_options
from tritone_client._sources import File
from tritone_client._transcript import Transcript
from tritone_common.audio.names import named_format
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0

_T = TypeVar("_T")


@dataclass(frozen=True)
class Job:
    """A job as it was when the server was asked."""

    id: str
    status: str  # "queued", "running", "done" or "failed"
    progress: float  # from 0 to 1
    created: datetime
    tag: str | None = None
    finished: datetime | None = None
    expires: datetime | None = None
    duration: float | None = None
    error: dict[str, str] | None = None  # its "code" and "message"
    callback: str | None = None  # "pending", "delivered" or "lost"


class Jobs:
    """Get it as `Client.jobs`. Each call outlasts an outage of up to the client's `timeout`."""

    def __init__(self, http: Http) -> None:
        self._http = http

    def submit(
        self,
        audio: File | None = None,
        *,
        url: str | None = None,
        idempotency_key: str | None = None,
        redacted_audio: bool | None = None,
        **options: Any,
    ) -> Job:
        """A path, a file or its bytes, sent as it is; or a `url` for the server to fetch."""
        if (audio is None) == (url is None):
            raise TypeError("give either audio or url")
        format, given = read_options({"encoding": "auto"} | options)
        # With a key, sending it again cannot make a second job.
        headers = {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}
        if audio is None:
            audio, headers["Content-Type"] = json.dumps({"url": url}).encode(), "application/json"
        with _opened(audio) as file:
            if isinstance(name := getattr(file, "name", None), str | os.PathLike):
                format = named_format(name, format)
            given |= asdict(format) | {"redacted_audio": redacted_audio}
            query = {n: _as_text(value) for n, value in given.items() if value is not None}
            first = file.tell()
            headers["Content-Length"] = str(file.seek(0, os.SEEK_END) - first)

            def send() -> Any:
                file.seek(first)
                return self._http.json("POST", f"/jobs?{urlencode(query)}", file, headers)

            return msgspec.convert(self._patiently(send), Job)

    def get(self, id: str) -> Job:
        return msgspec.convert(self._ask("GET", _path(id)), Job)

    def list(self, status: str | None = None) -> tuple[Job, ...]:
        """All of this key's, the newest first."""
        jobs: list[Job] = []
        query = {"status": status or "", "limit": 1_000, "after": ""}
        while query["after"] is not None:
            page = self._ask("GET", f"/jobs?{urlencode(query)}")
            jobs += (msgspec.convert(each, Job) for each in page["jobs"])
            query["after"] = page["next"]
        return tuple(jobs)

    def collect(self, id: str, timeout: float = math.inf) -> Transcript:
        """Wait for its end. A failed job raises its error, and a `timeout` TimeoutError."""
        pauses = _pauses(timeout)
        while not _has_ended(self.get(id)):
            time.sleep(next(pauses))
        body = self._ask("GET", f"{_path(id)}/transcript")
        finals = msgspec.convert(body["finals"], tuple[Final, ...])
        return Transcript(finals, body["duration"], tuple(body["unsupported"]))

    def save_redacted_audio(self, id: str, path: str | os.PathLike[str]) -> None:
        """Write the WAV of a job that is done and had `redact`. It appears whole or not at all."""
        unfinished = Path(path).with_name(f".{secrets.token_hex(8)}.part")

        def download() -> None:
            with unfinished.open("wb") as file:
                file.writelines(self._http.request("GET", f"{_path(id)}/audio"))

        try:
            self._patiently(download)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def delete(self, id: str) -> None:
        """Cancel it, and erase its audio and results. One that is gone already is no error."""
        try:
            self._ask("DELETE", _path(id))
        except TritoneError as error:
            if error.code != "not_found":
                raise

    def _ask(self, method: str, path: str) -> Any:
        return self._patiently(partial(self._http.json, method, path))

    def _patiently(self, request: Callable[[], _T]) -> _T:
        pauses = _pauses(self._http.timeout)
        while True:
            try:
                return request()
            except TritoneError as error:
                if not error.retryable:
                    raise
                try:
                    time.sleep(next(pauses))
                except TimeoutError:
                    raise error from None


class AsyncJobs:
    """The same for asyncio, as `AsyncClient.jobs`. Each request runs on a thread."""

    def __init__(self, http: Http) -> None:
        self._jobs = Jobs(http)

    async def submit(self, audio: File | None = None, **options: Any) -> Job:
        return await asyncio.to_thread(self._jobs.submit, audio, **options)

    async def get(self, id: str) -> Job:
        return await asyncio.to_thread(self._jobs.get, id)

    async def list(self, status: str | None = None) -> tuple[Job, ...]:
        return await asyncio.to_thread(self._jobs.list, status)

    async def collect(self, id: str, timeout: float = math.inf) -> Transcript:
        pauses = _pauses(timeout)
        while not _has_ended(await self.get(id)):
            await asyncio.sleep(next(pauses))
        return await asyncio.to_thread(self._jobs.collect, id)

    async def save_redacted_audio(self, id: str, path: str | os.PathLike[str]) -> None:
        await asyncio.to_thread(self._jobs.save_redacted_audio, id, path)

    async def delete(self, id: str) -> None:
        await asyncio.to_thread(self._jobs.delete, id)


def _has_ended(job: Job) -> bool:
    if job.error:
        raise TritoneError(job.error["code"], job.error["message"])
    return job.status == "done"


def _pauses(seconds: float) -> Iterator[float]:
    """They grow, and end with a TimeoutError `seconds` after the first."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_S
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(1.5 * pause, _LONGEST_PAUSE_S)
    raise TimeoutError(f"the job has not ended within {seconds:g} s")


@contextlib.contextmanager
def _opened(audio: File) -> Iterator[BinaryIO]:
    if isinstance(audio, str | os.PathLike):
        with Path(audio).open("rb") as file:
            yield file
    elif isinstance(audio, bytes | bytearray):
        yield io.BytesIO(audio)
    elif getattr(audio, "seekable", lambda: False)():
        yield audio
    else:
        raise TypeError("a job's audio must be a path, bytes or a file that can seek")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _path(id: str) -> str:
    return f"/jobs/{quote(id, safe='')}"
