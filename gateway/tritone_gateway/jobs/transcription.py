"""The workflow that takes a job from its audio to its results. It may begin again at any point."""

import asyncio
import contextlib
import json
import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Ready, to_wire
from tritone_common.protocol.node_protocol import NodeFinal, for_clients
from tritone_common.session.interface import Report, Start
from tritone_gateway import logs
from tritone_gateway.callbacks.fetching import fetch
from tritone_gateway.cluster.choice import ModelChoice
from tritone_gateway.dialects.interface import FileDialect, Handshake
from tritone_gateway.dialects.settings import served_name
from tritone_gateway.jobs import metrics
from tritone_gateway.jobs.folder import writing
from tritone_gateway.jobs.journal import Journal
from tritone_gateway.jobs.queue import Interrupted
from tritone_gateway.jobs.results import Header, write_redacted_audio
from tritone_gateway.jobs.store import Job
from tritone_gateway.jobs.workplace import RETRY_S, STORAGE_ERRORS, TICK_S, Workplace
from tritone_gateway.recordings import recording_audio

# Both count only while it makes no progress. Its audio may be what kills gateways or nodes.
MAX_STARTS = 25
MAX_FAILURES = 5
FETCH_PAUSES_S = (1, 5, 30, 120, 300)


class _Superseded(Exception):
    """The job has been deleted, or another run has taken it over."""


def transcribe(place: Workplace, id: str) -> None:
    """It returns, and so ends the workflow, only once the job has ended or is gone."""
    while place.persist(id, lambda: _run(place, id)):
        place.pause(TICK_S)
    place.persist(id, lambda: place.tidy(id))


def _run(place: Workplace, id: str) -> bool:
    """Returns whether it was superseded. The run that did that may not have the workflow."""
    while not place.on_loop(_is_ready(place)):
        place.pause(TICK_S)
    if not place.queue.is_ours(id):
        place.tidy(id)
        raise Interrupted
    if not (job := place.store.claim(id, secrets.token_hex(8))):
        return False
    outcome: float | TritoneError
    try:
        try:
            if job.starts > MAX_STARTS:
                raise TritoneError("internal", f"it broke off {MAX_STARTS} times at the same place")
            outcome = _Run(place, job).to_its_end()
        except TritoneError as error:
            outcome = error
        size = 0 if isinstance(outcome, TritoneError) else place.folder[id].results_size()
        ended = place.store.finish(job, outcome, size)
    except _Superseded:
        return True
    except (Interrupted, *STORAGE_ERRORS) as error:
        if not (isinstance(error, FileNotFoundError) and place.folder.is_mounted):
            with contextlib.suppress(*STORAGE_ERRORS):
                place.store.release(job)
        raise
    if ended:
        metrics.FINISHED.labels(ended.status).inc()
        logs.info(
            f"job {ended.status}", job=id, key=job.key_name, tag=job.tag, code=ended.error_code
        )
    return not ended


async def _is_ready(place: Workplace) -> bool:
    return place.cluster.ready


class _Run:
    def __init__(self, place: Workplace, job: Job) -> None:
        self._place, self._job, self._folder = place, job, place.folder[job.id]
        self._request = self._folder.request()
        self._progress = 0.0
        self._ready: Ready | None = None

    def to_its_end(self) -> float:
        """Returns the audio's duration."""
        if self._request.url and not self._folder.audio.exists():
            self._fetch(self._request.url)
        failures, reached = 0, self._job.progress
        while True:
            dialect, start = self._await_room()
            header, self._ready = Header.read(self._folder.audio, start), None
            try:
                duration = self._hear(dialect, start, header)
                break
            except TritoneError as error:
                if self._progress > reached:
                    failures, reached = 0, self._progress
                is_refusal = error.retryable and (not self._ready or error.code != "unavailable")
                failures += not is_refusal
                if failures >= MAX_FAILURES or not (error.retryable or error.code == "internal"):
                    raise
            self._wait(TICK_S)
        if self._request.keeps_audio and self._ready and self._ready.settings.get("redact"):
            while not self._has_room(header.wav_bytes(duration)):
                self._wait(RETRY_S)
            write_redacted_audio(self._folder, start)
        return duration

    def _report(self, status: str) -> None:
        if not self._place.store.report(self._job, status, self._progress):
            raise _Superseded

    def _wait(self, seconds: float) -> None:
        for _ in range(round(seconds / TICK_S)):
            self._report("queued")
            self._place.pause(TICK_S)

    def _has_room(self, size: int) -> bool:
        """None was reserved if the audio came by URL, or if only its node asked for masks."""
        if size > self._job.bytes and self._is_full_of_results():
            return False
        return self._place.folder.has_free(size)

    def _is_full_of_results(self) -> bool:
        return self._place.store.is_full_of_results(
            self._job.key_name, self._place.has_several_keys
        )

    def _fetch(self, url: str) -> None:
        place, pauses = self._place, iter(FETCH_PAUSES_S)

        async def download(file: BinaryIO) -> None:
            async with contextlib.aclosing(fetch(url, place.sender.allowed)) as body:
                async for data in body:
                    await asyncio.to_thread(place.folder.append, file, data)

        while self._is_full_of_results():
            self._wait(RETRY_S)
        while True:
            place.folder.check_free(0)
            try:
                with writing(self._folder.audio) as file:
                    return place.on_loop(download(file), lambda: self._report("running"))
            except TritoneError as error:
                if not (error.retryable and (seconds := next(pauses, 0))):
                    raise
            self._wait(seconds)

    def _await_room(self) -> tuple[FileDialect, Start]:
        """After a restart, the nodes that have its model may be the last to come up."""
        cluster, patience = self._place.cluster, self._place.settings.failover_timeout
        deadline = time.monotonic() + patience

        async def opened() -> tuple[FileDialect, Start]:
            caller = Handshake(request_id=self._job.id, models=cluster.known_models)
            dialect, start = self._request.open(caller)
            name = served_name(caller.models, start.model_if_served) or start.options.model
            cluster.admit(ModelChoice(name, start.options.spoken_language), recording=True)
            return dialect, start

        while True:
            try:
                return self._place.on_loop(opened())
            except TritoneError as error:
                if error.retryable:
                    deadline = time.monotonic() + patience
                elif time.monotonic() > deadline:
                    raise
            self._wait(TICK_S)

    def _hear(self, dialect: FileDialect, start: Start, header: Header) -> float:
        """The stream runs on the event loop, and this thread does its writing."""
        journal, events, duration = Journal(self._folder.path), deque[Report](), 0.0
        start = replace(start, on_masked=journal.see_masked)
        size = self._folder.audio.stat().st_size

        def write() -> None:
            nonlocal duration
            while events:
                event = events.popleft()
                transcript.write(self._line(event, dialect))
                reply.writelines(piece.encode() for piece in dialect.encode(event))
                duration = event.duration if isinstance(event, Done) else duration

        def tick() -> None:
            journal.flush()
            write()
            share = journal.seconds / header.seconds if header.seconds else audio.tell() / size
            self._progress = min(round(share, 4), 0.99)
            self._report("running" if self._ready else "queued")

        with (
            self._folder.audio.open("rb") as audio,
            writing(self._folder.transcript) as transcript,
            writing(self._folder.callback) as reply,
        ):
            stream = self._stream(audio, start, dialect.see, journal, events.append)
            try:
                self._place.on_loop(stream, tick)
            finally:
                journal.flush()
            write()
        return duration

    async def _stream(
        self,
        file: BinaryIO,
        start: Start,
        see: Callable[[bytes], None],
        journal: Journal,
        put: Callable[[Report], None],
    ) -> None:
        key_name = self._job.key_name or None
        async with recording_audio(file, start, see) as audio:
            events = self._place.transcribe(start, "job", audio, key_name, journal.around)
            async with contextlib.aclosing(events):
                async for event in events:
                    self._ready = event if isinstance(event, Ready) else self._ready
                    put(event)

    def _line(self, event: Report, dialect: FileDialect) -> bytes:
        match event:
            case Ready():
                unsupported = tuple(dict.fromkeys([*event.unsupported, *dialect.unsupported]))
                message = to_wire(replace(event, unsupported=unsupported))
            case NodeFinal() if event.text:
                message = for_clients(event)
            case Done():
                message = to_wire(event)
            case _:
                return b""
        return json.dumps(message).encode() + b"\n"
