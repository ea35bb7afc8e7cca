"""What the routes may do with jobs, and the chores of a worker that runs them."""

import asyncio
import contextlib
import errno
import hashlib
import re
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from more_itertools import chunked

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.models import choose_model
from tritone_common.transcript.redaction.redactor import check_language
from tritone_gateway import logs
from tritone_gateway.admission.keys import Keys
from tritone_gateway.callbacks.fetching import file_name_in
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.dialects.settings import parse_bool, served_name
from tritone_gateway.jobs import database, metrics, results
from tritone_gateway.jobs.delivery import deliver
from tritone_gateway.jobs.folder import Folder, JobFolder, sync
from tritone_gateway.jobs.queue import Queue
from tritone_gateway.jobs.request import JobRequest
from tritone_gateway.jobs.store import LEAST_BYTES, STATUSES, UNFINISHED, Job, Store, microseconds
from tritone_gateway.jobs.transcription import transcribe
from tritone_gateway.jobs.workplace import STORAGE_ERRORS, Transcribe, Workplace
from tritone_gateway.settings import Settings, StartError

MAX_PAGE = 1_000
MAX_IDEMPOTENCY_KEY_CHARACTERS = 255
ORPHAN_S = 3_600  # after which the files of an upload that never became a job are deleted

_HEARTBEAT_S = 2.0
_ID = re.compile(r"[0-9a-f-]{36}")
_CURSOR = re.compile(rf"([0-9]{{1,18}})_({_ID.pattern})")
_STORED_APART = ("callback_method", "redacted_audio")
_NOT_IN_QUERY = ("api_key", "callback", *_STORED_APART)

_T = TypeVar("_T")


class Jobs:
    """A key sees only its own. Methods raise TritoneError, also when the storage fails."""

    def __init__(
        self, settings: Settings, cluster: Cluster, keys: Keys, sender: Sender, stream: Transcribe
    ) -> None:
        assert settings.jobs_dir
        try:
            self._folder = folder = Folder(settings.jobs_dir)
            self._engine = database.connect(settings.jobs_database, folder.path)
            database.prepare(self._engine, folder.name, any(folder.ids()))
            self._queue = Queue(self._engine)
        except (*STORAGE_ERRORS, msgspec.MsgspecError) as error:
            raise StartError(f"jobs cannot be stored: {database.reason(error)}") from None
        self._settings, self._store = settings, Store(self._engine, self._queue, settings)
        self._place = Workplace(
            settings, folder, self._store, self._queue, cluster, keys, sender, stream
        )
        # Their own, so that storage which hangs holds up nothing but jobs.
        self._threads = ThreadPoolExecutor(8, "jobs")
        self._chores: list[asyncio.Task[None]] = []
        self._stopped: asyncio.Task[None] | None = None
        self._workflows: dict[str, int] = {}  # the thread of each job that has one here

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._place.loop = asyncio.get_running_loop()
        workflows = partial(self._work, transcribe), partial(self._work, deliver)
        await asyncio.to_thread(self._queue.launch, self._settings.jobs_at_once, *workflows)
        chores = [(self._beat, _HEARTBEAT_S), (self._sweep, _HEARTBEAT_S)]
        chores += [(self._delete_expired, _HEARTBEAT_S), (self._delete_orphans, ORPHAN_S)]
        self._chores = [asyncio.create_task(self._repeat(*each)) for each in chores]
        try:
            yield
        finally:
            await self.stop()
            self._threads.shutdown(wait=False, cancel_futures=True)
            self._engine.dispose()

    async def stop(self) -> None:
        """Leave the running jobs to other processes. New ones are still accepted."""
        self._stopped = self._stopped or asyncio.create_task(self._stop())
        await self._stopped

    async def _stop(self) -> None:
        self._place.stopping.set()
        for chore in self._chores:
            chore.cancel()
        await asyncio.to_thread(self._queue.stop)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                while self._workflows:
                    await asyncio.sleep(0.02)

    async def submit(
        self, dialect: str, caller: Handshake, audio: AsyncIterable[bytes] | str
    ) -> dict[str, Any]:
        """`audio` may be its URL. The job has reached the disk by the time this returns."""
        request = self._read_request(dialect, caller, audio if isinstance(audio, str) else None)
        _, start = request.open(caller)
        if models := self._place.cluster.known_models:  # or else the job will find out
            name = served_name(models, start.model_if_served) or start.options.model
            choose_model(models, name, start.options.spoken_language)
        if start.tag and "\0" in start.tag:
            raise invalid_argument("tag must hold no NUL character")
        if start.options.redact:
            check_language(start.options.spoken_language)
        key_name, has_company = caller.key_name or "", self._place.has_several_keys
        if any(key.max_streams == 0 for key in self._place.keys.known if key.name == key_name):
            self._place.keys.check_room(key_name)
        once = caller.headers.get("idempotency-key") or None
        if once and not (len(once) <= MAX_IDEMPOTENCY_KEY_CHARACTERS and once.isprintable()):
            most = MAX_IDEMPOTENCY_KEY_CHARACTERS
            raise invalid_argument(f"Idempotency-Key may have {most} printable characters")
        asked = [dialect, sorted(request.query), request.url, request.callback]
        asked += [
            f"{name}={caller.fields[name]}" for name in _STORED_APART if name in caller.fields
        ]
        digest, size = hashlib.sha256(msgspec.json.encode(asked)), LEAST_BYTES
        folder = self._folder[caller.request_id]

        async def receive(body: AsyncIterable[bytes]) -> int:
            with await self._do(folder.audio.open, "xb") as file:
                async for data in body:
                    digest.update(data)
                    await self._do(self._folder.append, file, data)
                await self._do(file.flush)
                received = file.tell()
            header = await self._do(results.Header.read, folder.audio, start)
            for path in (folder.audio, folder.path):
                await self._do(sync, path)
            reserved = header.results_bytes(request.keeps_audio and bool(start.options.redact))
            await self._do(self._check_disk, reserved)
            return received + reserved

        try:
            if twin := await self._do(self._store.twin, key_name, once):
                if not isinstance(audio, str):  # a full queue must not hide that it was accepted
                    async for data in audio:
                        digest.update(data)
                return self._repeated(twin, digest.hexdigest())
            stated = size + int(caller.headers.get("content-length", 0))
            await self._do(self._store.check_room, key_name, stated, has_company)
            await self._do(self._check_disk, stated)
            await self._do(folder.create, request)
            size += 0 if isinstance(audio, str) else await receive(audio)
        except BaseException:
            self._threads.submit(folder.remove)
            raise
        job = Job(
            caller.request_id,
            key_name,
            microseconds(),
            size,
            start.tag,
            once,
            digest.hexdigest() if once else None,
            "pending" if request.callback else None,
        )
        if (stored := await self._do(self._add, job, folder, has_company)) is not job:
            return self._repeated(stored, digest.hexdigest())
        logs.info("job accepted", job=job.id, key=caller.key_name, tag=job.tag)
        self._wake()
        return self._describe(job)

    async def describe(self, caller: Handshake, id: str) -> dict[str, Any]:
        return self._describe(await self._own(caller, id))

    async def page(self, caller: Handshake) -> dict[str, Any]:
        query = caller.fields
        status, limit, after = query.get("status"), query.get("limit", "100"), query.get("after")
        if status and status not in STATUSES:
            raise invalid_argument(f"status must be one of {', '.join(STATUSES)}")
        if not (re.fullmatch("[0-9]{1,9}", limit) and 0 < int(limit) <= MAX_PAGE):
            raise invalid_argument(f"limit must be a whole number from 1 to {MAX_PAGE}")
        if not (cursor := _CURSOR.fullmatch(after or "")) and after:
            raise invalid_argument("after must be the `next` of an earlier reply")
        place = (int(cursor[1]), cursor[2]) if cursor else None
        jobs = await self._do(
            self._store.page, caller.key_name or "", status, place, int(limit) + 1
        )
        shown = jobs[: int(limit)]
        next = f"{shown[-1].created}_{shown[-1].id}" if len(jobs) > len(shown) else None
        return {"jobs": list(map(self._describe, shown)), "next": next}

    async def delete(self, caller: Handshake, id: str) -> None:
        await self._do(self._delete, (await self._own(caller, id)).id)

    async def transcript(self, caller: Handshake, id: str) -> tuple[bytes, str]:
        """With its media type."""
        if (format := caller.fields.get("format", "json")) not in results.MEDIA_TYPES:
            raise invalid_argument(f"format must be one of {', '.join(results.MEDIA_TYPES)}")
        body = await self._do(results.render, await self._results(caller, id), format)
        return body, results.MEDIA_TYPES[format]

    async def redacted_audio(self, caller: Handshake, id: str) -> Path:
        path = (await self._results(caller, id)).redacted_audio
        if not await self._do(path.exists):
            raise TritoneError("not_found", "audio is kept only for a job with redact")
        return path

    def _read_request(self, dialect: str, caller: Handshake, url: str | None) -> JobRequest:
        fields, allowed = caller.fields, self._place.sender.allowed
        if callback := fields.get("callback") or None:
            allowed.check("callback", callback)
        if url is not None:
            allowed.check("url", url)
        methods: dict[str, Literal["POST", "PUT"]] = {"post": "POST", "put": "PUT"}
        if not (method := methods.get(fields.get("callback_method", "post").lower())):
            raise invalid_argument("callback_method must be post or put")
        usual = {"redacted_audio": str(dialect == "native")}
        return JobRequest(
            dialect=dialect,
            query=[(n, v) for n in fields if n not in _NOT_IN_QUERY for v in fields.getlist(n)],
            created=caller.created,
            file_name=caller.file_name if url is None else file_name_in(url),
            url=url,
            callback=callback,
            callback_method=method,
            keeps_audio=parse_bool(usual | fields, "redacted_audio"),
            redact=self._settings.redact,
            language=self._settings.language,
        )

    def _check_disk(self, size: int) -> None:
        """Waiting audio must leave room for any job's results, or none could end and free more."""
        if not self._folder.has_free(size + self._store.used_bytes()):  # it spares a long query
            self._folder.check_free(size + self._store.largest_unfinished())

    def _add(self, job: Job, folder: JobFolder, has_company: bool) -> Job:
        """If the database fails, the files stay: the commit may have arrived all the same."""
        try:
            stored = self._store.add(job, has_company)
        except TritoneError:
            folder.remove()
            raise
        if stored is not job:
            folder.remove()
        return stored

    def _repeated(self, twin: Job, digest: str) -> dict[str, Any]:
        if twin.digest != digest:
            raise TritoneError("conflict", "this Idempotency-Key was given with another request")
        return self._describe(twin)

    def _describe(self, job: Job) -> dict[str, Any]:
        return job.describe(self._settings.jobs_keep_hours)

    async def _own(self, caller: Handshake, id: str) -> Job:
        job = await self._do(self._store.get, id) if _ID.fullmatch(id) else None
        if not job or job.key_name != (caller.key_name or ""):
            raise TritoneError("not_found", "there is no such job; it may have expired")
        return job

    async def _results(self, caller: Handshake, id: str) -> JobFolder:
        if (job := await self._own(caller, id)).status != "done":
            state = f"has failed: {job.error_message}" if job.error else f"is still {job.status}"
            raise TritoneError("conflict", f"the job {state}")
        return self._folder[id]

    async def _do(self, work: Callable[..., _T], *arguments: object) -> _T:
        try:
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))
        except STORAGE_ERRORS as error:
            logs.warning("jobs' storage failed", reason=database.reason(error))
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise TritoneError("overloaded", "the jobs' disk is full; try later") from None
            raise TritoneError("unavailable", "the jobs' storage fails; try again later") from None

    def _work(self, workflow: Callable[..., None], id: str, *arguments: object) -> None:
        """A process that was taken for dead may be given a job that it is still running."""
        while self._workflows.setdefault(id, threading.get_ident()) != threading.get_ident():
            self._place.pause(0.05)
        try:
            workflow(self._place, id, *arguments)
        finally:
            del self._workflows[id]
        # The queue counts this workflow until its outcome has been written.
        for delay in (0.03, 0.2):
            self._place.loop.call_soon_threadsafe(self._place.loop.call_later, delay, self._wake)

    def _wake(self) -> None:
        if not self._place.stopping.is_set():
            self._queue.wake()

    async def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        """On a thread of its own, so that no flood of requests can delay a heartbeat."""
        thread, has_failed = ThreadPoolExecutor(1, "jobs' chore"), False
        try:
            while True:
                try:
                    await asyncio.wrap_future(thread.submit(chore))
                    has_failed = False
                except Exception as error:
                    if not has_failed:
                        logs.warning("jobs' storage failed", reason=database.reason(error))
                    has_failed = True
                await asyncio.sleep(seconds)
        finally:
            thread.shutdown(wait=False)

    def _beat(self) -> None:
        try:
            self._queue.beat()
        except STORAGE_ERRORS:
            metrics.STORE_UP.set(0)
            raise
        metrics.STORE_UP.set(1)

    def _sweep(self) -> None:
        metrics.MAX_BYTES.set(self._store.max_bytes)
        metrics.FREE_BYTES.set(self._folder.free_bytes)
        metrics.BYTES.set(self._store.used_bytes())
        for status in UNFINISHED:
            count, age = self._store.backlog(status)
            metrics.JOBS.labels(status).set(count)
            if status == "queued":
                metrics.OLDEST.set(age)
        self._queue.sweep()

    def _delete(self, id: str) -> None:
        job = self._store.delete(id)
        self._folder[id].remove()
        if job and not job.finished:
            metrics.FINISHED.labels("cancelled").inc()
            logs.info("job cancelled", job=id, key=job.key_name, tag=job.tag)
            if not job.runner:  # or else its run will notice
                self._queue.remove(id)

    def _delete_expired(self) -> None:
        for job in self._store.expired(limit=200):
            self._delete(job.id)

    def _delete_orphans(self) -> None:
        for ids in chunked(self._folder.ids(), 500):
            for id in self._store.unknown(ids):
                if self._folder[id].is_untouched_for(ORPHAN_S):
                    self._folder[id].remove()
            if self._place.stopping.is_set():
                return
