"""Each change of a job's state, as one transaction. Everything here blocks."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tritone_common.protocol.errors import TritoneError
from tritone_gateway.jobs.database import JOBS, STORE, USAGE
from tritone_gateway.jobs.queue import Queue
from tritone_gateway.settings import Settings

UNFINISHED = ("queued", "running")
STATUSES = (*UNFINISHED, "done", "failed")
LEAST_BYTES = 16 << 10  # that a job is counted as, for its row and its folder


def microseconds() -> int:
    return time.time_ns() // 1_000


@dataclass(frozen=True)
class Job:
    """A row of JOBS."""

    id: str
    key_name: str
    created: int
    bytes: int
    tag: str | None = None
    idempotency_key: str | None = None
    digest: str | None = None
    callback: str | None = None
    status: str = "queued"
    progress: float = 0
    runner: str | None = None
    starts: int = 0
    finished: int | None = None
    duration: float | None = None
    error_code: str | None = None
    error_message: str | None = None

    @property
    def error(self) -> TritoneError | None:
        return TritoneError(self.error_code, self.error_message or "") if self.error_code else None

    def describe(self, keep_hours: float) -> dict[str, Any]:
        """As callers see it."""
        fields = {
            "id": self.id,
            "status": self.status,
            "progress": self.progress,
            "tag": self.tag,
            "created": _time(self.created),
            "finished": self.finished and _time(self.finished),
            "expires": self.finished and _time(self.finished + keep_hours * 3600e6),
            "duration": self.duration,
            "error": self.error_code and {"code": self.error_code, "message": self.error_message},
            "callback": self.callback,
        }
        return {name: value for name, value in fields.items() if value is not None}


class Store:
    def __init__(self, engine: sa.Engine, queue: Queue, settings: Settings) -> None:
        self._engine, self._queue, self._settings = engine, queue, settings
        self.max_bytes = round(settings.jobs_max_gib * (1 << 30))

    def get(self, id: str) -> Job | None:
        return next(iter(self._select(JOBS.select().filter_by(id=id))), None)

    def twin(self, key_name: str, idempotency_key: str | None) -> Job | None:
        with self._engine.connect() as connection:
            return _twin(connection, key_name, idempotency_key)

    def page(
        self, key_name: str, status: str | None, after: tuple[int, str] | None, limit: int
    ) -> list[Job]:
        """The newest first. `after` is the last one's `created` and `id`."""
        query = JOBS.select().filter_by(key_name=key_name).limit(limit)
        if status:
            query = query.filter_by(status=status)
        if after:
            query = query.where(sa.tuple_(JOBS.c.created, JOBS.c.id) < after)
        return self._select(query.order_by(JOBS.c.created.desc(), JOBS.c.id.desc()))

    def expired(self, limit: int) -> list[Job]:
        before = microseconds() - round(self._settings.jobs_keep_hours * 3600e6)
        return self._select(JOBS.select().where(JOBS.c.finished < before).limit(limit))

    def unknown(self, ids: Sequence[str]) -> set[str]:
        return set(ids) - {job.id for job in self._select(JOBS.select().where(JOBS.c.id.in_(ids)))}

    def check_room(self, key_name: str, size: int, has_company: bool) -> None:
        with self._engine.connect() as connection:
            self._check_room(connection, key_name, size, has_company)

    def add(self, job: Job, has_company: bool) -> Job:
        """Returns the earlier job instead, if one has its idempotency key."""
        with self._engine.begin() as connection:
            connection.execute(STORE.update().values(id=1))  # a lock, so that the limits are exact
            if twin := _twin(connection, job.key_name, job.idempotency_key):
                return twin
            self._check_room(connection, job.key_name, job.bytes, has_company)
            connection.execute(JOBS.insert(), asdict(job))
            self._count(connection, job.key_name, 1, job.bytes)
            self._queue.add(connection, job.id, job.key_name)
        return job

    def claim(self, id: str, runner: str) -> Job | None:
        """From now on no earlier run can change it. None if it has ended or is gone."""
        query = JOBS.update().where(JOBS.c.id == id, JOBS.c.status.in_(UNFINISHED))
        with self._engine.begin() as connection:
            return _changed(connection, query.values(runner=runner, starts=JOBS.c.starts + 1))

    def report(self, job: Job, status: str, progress: float) -> bool:
        """False if the job has been deleted, or another run has taken it over."""
        is_further = JOBS.c.progress < progress
        query = _own(job).values(
            status=status,
            progress=sa.case((is_further, progress), else_=JOBS.c.progress),
            starts=sa.case((is_further, 1), else_=JOBS.c.starts),
        )
        with self._engine.begin() as connection:
            return bool(connection.execute(query).rowcount)

    def release(self, job: Job) -> None:
        """This run ends through no fault of the job's."""
        query = _own(job).values(status="queued", runner=None, starts=JOBS.c.starts - 1)
        with self._engine.begin() as connection:
            connection.execute(query)

    def finish(self, job: Job, outcome: float | TritoneError, size: int) -> Job | None:
        """`outcome` is the audio's duration, and `size` that of the results."""
        values: dict[str, object] = {"status": "done", "progress": 1, "duration": outcome}
        if isinstance(outcome, TritoneError):
            message = outcome.message.encode(errors="replace").decode().replace("\0", "")
            values = {"status": "failed", "error_code": outcome.code, "error_message": message}
        size = max(size, LEAST_BYTES)
        query = _own(job).values(**values, runner=None, finished=microseconds(), bytes=size)
        with self._engine.begin() as connection:
            if ended := _changed(connection, query):
                self._count(connection, job.key_name, -1, size - job.bytes)
                if job.callback:
                    self._queue.add_callback(connection, job.id, job.key_name)
        return ended

    def retry_callback(self, job: Job, tries: int, delay: float) -> None:
        with self._engine.begin() as connection:
            self._queue.add_callback(connection, job.id, job.key_name, tries, delay)

    def end_callback(self, job: Job, outcome: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(JOBS.update().filter_by(id=job.id).values(callback=outcome))

    def delete(self, id: str) -> Job | None:
        with self._engine.begin() as connection:
            if job := _changed(connection, JOBS.delete().filter_by(id=id)):
                self._count(connection, job.key_name, -(job.status in UNFINISHED), -job.bytes)
        return job

    def used_bytes(self) -> int:
        with self._engine.connect() as connection:
            return int(connection.scalar(sa.select(sa.func.sum(USAGE.c.bytes))) or 0)

    def largest_unfinished(self) -> int:
        """In bytes."""
        query = sa.select(sa.func.max(JOBS.c.bytes)).where(JOBS.c.status.in_(UNFINISHED))
        with self._engine.connect() as connection:
            return connection.scalar(query) or 0

    def is_full_of_results(self, key_name: str, has_company: bool) -> bool:
        """Whether the jobs that have ended leave a key no room, even without the waiting ones."""
        share = self._share(has_company)
        if self.used_bytes() < share:
            return False
        query = sa.select(JOBS.c.key_name, sa.func.sum(JOBS.c.bytes)).group_by(JOBS.c.key_name)
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(JOBS.c.finished.is_not(None)))
            sizes = {name: int(size or 0) for name, size in rows}
        return sizes.get(key_name, 0) >= share or sum(sizes.values()) >= self.max_bytes

    def backlog(self, status: str) -> tuple[int, float]:
        """How many jobs have this status, and the age of the oldest in seconds."""
        query = sa.select(sa.func.count(), sa.func.min(JOBS.c.created))
        with self._engine.connect() as connection:
            count, oldest = connection.execute(query.where(JOBS.c.status == status)).one()
        return count, (microseconds() - oldest) / 1e6 if oldest else 0

    def _select(self, query: sa.Executable) -> list[Job]:
        with self._engine.connect() as connection:
            return [Job(**row._asdict()) for row in connection.execute(query)]

    def _share(self, has_company: bool) -> int:
        """Of the room, for one key. It leaves half to the others, if there are any."""
        return self.max_bytes // 2 if has_company else self.max_bytes

    def _check_room(
        self, connection: sa.Connection, key_name: str, size: int, has_company: bool
    ) -> None:
        own = connection.execute(USAGE.select().filter_by(key_name=key_name)).first()
        total = connection.scalar(sa.select(sa.func.sum(USAGE.c.bytes))) or 0
        unfinished, used = (own.unfinished, own.bytes) if own else (0, 0)
        if size > (share := self._share(has_company)):
            raise TritoneError("too_large", "this job needs more room than --jobs-max-gib gives")
        if unfinished >= (most := self._settings.jobs_max_queued):
            raise TritoneError("overloaded", f"this key has {most:,} jobs waiting; try again later")
        if used + size > share or total + size > self.max_bytes:
            message = "jobs have taken all their room; delete those that have ended, or try later"
            raise TritoneError("overloaded", message)

    def _count(self, connection: sa.Connection, key_name: str, unfinished: int, size: int) -> None:
        insert = (sqlite.insert if self._engine.name == "sqlite" else postgresql.insert)(USAGE)
        first = insert.values(key_name=key_name, unfinished=unfinished, bytes=size)
        sums = {"unfinished": USAGE.c.unfinished + unfinished, "bytes": USAGE.c.bytes + size}
        connection.execute(first.on_conflict_do_update(index_elements=["key_name"], set_=sums))


def _own(job: Job) -> sa.Update:
    return JOBS.update().filter_by(id=job.id, runner=job.runner)


def _twin(connection: sa.Connection, key_name: str, idempotency_key: str | None) -> Job | None:
    query = JOBS.select().filter_by(key_name=key_name, idempotency_key=idempotency_key)
    row = connection.execute(query).first() if idempotency_key else None
    return Job(**row._asdict()) if row else None


def _changed(connection: sa.Connection, query: sa.Update | sa.Delete) -> Job | None:
    rows = connection.execute(query.returning(JOBS)).all()
    return Job(**rows[0]._asdict()) if rows else None


def _time(microseconds: float) -> str:
    moment = datetime.fromtimestamp(microseconds / 1e6, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
