"""The durable queue, which is DBOS. It decides which process runs a job, and when. It blocks.

A workflow has a job's id for its input, one step and no output, so the queue stores no text. The
step begins again after a crash, and must allow for that.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterator

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from tritone_gateway import logs
from tritone_gateway.jobs import metrics
from tritone_gateway.jobs.database import HEARTBEATS

DEAD_AFTER_S = 10  # without a heartbeat
TRANSCRIBE, DELIVER = "transcribe", "deliver"  # each names a workflow and its queue

_APPLICATION = "tritone"
# DBOS runs only the workflows of its own version, by default a hash of their source. This one
# never changes, so that no upgrade strands a job.
_VERSION = "1"
_CALLBACKS_AT_ONCE = 32
_NOW = sa.extract("epoch", sa.func.current_timestamp())


class Interrupted(BaseException):
    """Not an Exception, so DBOS records no outcome, and the workflow is left to be recovered."""


class Queue:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._executor = engine, uuid.uuid4().hex
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),  # the default is pickle
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )

    def launch(
        self, at_once: int, transcribe: Callable[[str], None], deliver: Callable[[str, int], None]
    ) -> None:
        """Each workflow runs on a thread of its own. Call this outside the event loop."""
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": self._executor,
                "system_database_url": self._engine.url.render_as_string(hide_password=False),
                "sys_db_pool_size": 5,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        # Jobs count their own starts, since a drain is no reason to give one up.
        @DBOS.workflow(name=TRANSCRIBE, max_recovery_attempts=None)
        def transcribe_workflow(id: str) -> None:
            DBOS.run_step({"name": TRANSCRIBE}, transcribe, id)

        @DBOS.workflow(name=DELIVER, max_recovery_attempts=None)
        def deliver_workflow(id: str, tries: int) -> None:
            DBOS.run_step({"name": DELIVER}, deliver, id, tries)

        self.beat()
        DBOS.launch()
        # A free place goes to a key that is drawn by lot, and no key takes more than half.
        for name, places in ((TRANSCRIBE, at_once), (DELIVER, _CALLBACKS_AT_ONCE)):
            DBOS.register_queue(
                name, worker_concurrency=places, partition_worker_concurrency=max(places // 2, 1)
            )

    def stop(self) -> None:
        """Take no more work, and leave what is unfinished to others. `add` goes on working."""
        DBOS.destroy(destroy_registry=True)
        with contextlib.suppress(sa.exc.SQLAlchemyError), self._engine.begin() as connection:
            connection.execute(HEARTBEATS.delete().filter_by(executor=self._executor))

    def add(self, connection: sa.Connection, id: str, key_name: str) -> None:
        """Within the transaction that stores the job, so that neither exists without the other."""
        self._client.enqueue_in_transaction(connection, _options(TRANSCRIBE, id, key_name), id)

    def add_callback(
        self, connection: sa.Connection, id: str, key_name: str, tries: int = 0, delay: float = 0
    ) -> None:
        """Adding the same try again does nothing."""
        options = _options(DELIVER, f"{id}-callback-{tries}", key_name)
        if delay:
            options["delay_seconds"] = delay
        self._client.enqueue_in_transaction(connection, options, id, tries)

    def remove(self, id: str) -> None:
        self._client.delete_workflow(id)

    def wake(self) -> None:
        """Look for work now, and not only at the next poll."""
        for name in (TRANSCRIBE, DELIVER):
            DBOS.wake_queue(name)

    def beat(self) -> None:
        with self._engine.begin() as connection:
            is_old = HEARTBEATS.c.seconds < _NOW - DEAD_AFTER_S
            connection.execute(
                HEARTBEATS.delete().where(is_old | (HEARTBEATS.c.executor == self._executor))
            )
            connection.execute(HEARTBEATS.insert().values(executor=self._executor, seconds=_NOW))

    def sweep(self) -> None:
        """Queue the work of dead processes again, and forget the workflows that have ended."""
        working = {executor for _, executor in self._listed("PENDING")}
        with self._engine.connect() as connection:
            alive = set(connection.scalars(sa.select(HEARTBEATS.c.executor)))
        if recovered := DBOS.recover_workflows(sorted(working - alive)):
            metrics.RECOVERED.inc(len(recovered))
            logs.info("jobs recovered", count=len(recovered))
            self.wake()
        if ended := [id for id, _ in self._listed("SUCCESS", limit=1_000)]:
            self._client.delete_workflows(ended)

    def _listed(self, status: str, limit: int | None = None) -> Iterator[tuple[str, str]]:
        for each in self._client.list_workflows(
            status=status, limit=limit, load_input=False, load_output=False
        ):
            yield each.workflow_id, each.executor_id or ""


def _options(name: str, workflow_id: str, key_name: str) -> EnqueueOptions:
    return {
        "workflow_name": name,
        "queue_name": name,
        "workflow_id": workflow_id,
        "queue_partition_key": f"key:{key_name}",
        "app_version": _VERSION,
    }
