"""Work that no request waits for: a queue of jobs, and the thread that runs them in batches."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from itertools import takewhile

from tritone.engine.runtime import turns
from tritone.engine.stages.jobs import Job, ModelStream, run_together

# Files arrive in bursts, and a batch that starts with the first segment of one stays nearly empty.
_BURST_GAP_SECONDS = 0.04
_LONGEST_WAIT_SECONDS = 0.75
_LEAST_SHARE_LEFT = 0.3  # so that work which runs over is not polled for without a pause


class JobQueue:
    """The request thread calls all but `run`, which belongs to a `QueueThread`."""

    def __init__(self, batch_size: int, clock: Callable[[], float], niceness: int = 0) -> None:
        self._batch_size, self._clock, self.niceness = batch_size, clock, niceness
        self._jobs: deque[Job] = deque()
        self._lock = threading.Lock()  # for `_jobs`
        self._in_hand = 0  # segments that are being read
        self._seconds_each = 0.0  # of a segment, in the last batch that had any
        self._last_heard, self._waiting_since = -math.inf, 0.0
        self.has_work = threading.Event()

    def backlog(self, until: Job | None = None) -> float:
        """About how many seconds all the work will take, or that up to a job."""
        with self._lock:
            jobs = self._jobs if until is None or until in self._jobs else deque[Job]()
            ahead = _readings(takewhile(lambda job: job is not until, jobs))
            whole = (self._in_hand + ahead) * self._seconds_each
        return max(whole - (self._clock() - self._waiting_since), whole * _LEAST_SHARE_LEFT)

    def expect_more(self) -> None:
        """Audio is still arriving, so a batch that is not full may wait a little."""
        self._last_heard = self._clock()

    def add(self, job: Job) -> None:
        with self._lock:
            if not self._jobs and not self._in_hand:
                self._waiting_since = self._clock()
            self._jobs.append(job)
        self.has_work.set()

    def cancel(self, stream: ModelStream) -> None:
        with self._lock:
            self._jobs = deque(job for job in self._jobs if job.stream is not stream)

    def run(self) -> float | None:
        """Read a batch if one is due. Return the seconds until the next may be, or None if idle."""
        with self._lock:
            if not self._jobs:
                return None
            longest = self._waiting_since + _LONGEST_WAIT_SECONDS
            wait = min(longest, self._last_heard + _BURST_GAP_SECONDS) - self._clock()
            if wait > 0 and _readings(self._jobs) < self._batch_size:
                return wait
            jobs = []
            while self._jobs and self._in_hand < self._batch_size:
                jobs.append(self._jobs.popleft())
                self._in_hand += jobs[-1].readings
        self._waiting_since = began = self._clock()
        run_together(jobs)
        self._waiting_since = self._clock()
        if self._in_hand:
            self._seconds_each = (self._waiting_since - began) / self._in_hand
        self._in_hand = 0
        return 0


class QueueThread:
    def __init__(self, queue: JobQueue) -> None:
        self._queue, self._stopping = queue, False
        self._thread = threading.Thread(target=self._work, name="jobs", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._queue.has_work.set()
        self._thread.join()

    def _work(self) -> None:
        os.nice(self._queue.niceness)  # on Linux, of this thread alone
        turns.this_thread.rank = turns.LIVE + 1 + self._queue.niceness  # since a GPU ignores that
        while True:
            self._queue.has_work.clear()
            if self._stopping:
                return
            self._queue.has_work.wait(self._queue.run())


def _readings(jobs: Iterable[Job]) -> int:
    return sum(job.readings for job in jobs)
