"""What a workflow has at hand on its thread, and its way to the gateway's event loop."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine
from concurrent.futures import wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from tritone_common.session.interface import Nodes, Report, Start
from tritone_gateway import logs
from tritone_gateway.admission.keys import Keys
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.jobs.database import reason
from tritone_gateway.jobs.folder import Folder
from tritone_gateway.jobs.queue import Interrupted
from tritone_gateway.jobs.store import Store
from tritone_gateway.settings import Settings

STORAGE_ERRORS = (OSError, sa.exc.SQLAlchemyError)
TICK_S = 1.0
RETRY_S = 5.0

_T = TypeVar("_T")
Transcribe = Callable[
    [Start, str, AsyncIterable[bytes], str | None, Callable[[Nodes], Nodes]],
    AsyncGenerator[Report, None],
]


@dataclass
class Workplace:
    settings: Settings
    folder: Folder
    store: Store
    cluster: Cluster
    keys: Keys
    sender: Sender
    transcribe: Transcribe
    stopping: threading.Event = field(default_factory=threading.Event)
    loop: asyncio.AbstractEventLoop = field(init=False)

    @property
    def has_several_keys(self) -> bool:
        return any(key.name != self.keys.known[0].name for key in self.keys.known)

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise Interrupted

    def on_loop(self, work: Coroutine[Any, Any, _T], tick: Callable[[], None] = lambda: None) -> _T:
        """Wait for it, and call `tick` meanwhile. If that raises, the work is cancelled."""
        # In a context of its own, or DBOS would take the loop's tasks for a part of the workflow.
        running = contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)
        try:
            while wait([running], TICK_S).not_done:
                self.pause(0)
                tick()
            return running.result()
        finally:
            running.cancel()

    def tidy(self, id: str) -> None:
        """Delete the files that a job's state no longer calls for."""
        if not (job := self.store.get(id)):
            self.folder[id].remove()  # a run may have written there since it was deleted
        elif job.finished:
            self.folder[id].tidy(job.status == "done", job.callback == "pending")

    def persist(self, id: str, work: Callable[[], _T]) -> _T:
        """A workflow that raised would never run again, so it waits out every failure."""
        while True:
            self.pause(0)
            try:
                return work()
            except STORAGE_ERRORS as error:
                logs.warning("job waits for its storage", job=id, reason=reason(error))
            except Exception:
                logs.exception("job is tried again", job=id)
            self.pause(RETRY_S)
