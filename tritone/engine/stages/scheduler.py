"""Decides what the models work on next, and how much each caller may send.

| Priority | Work | Runs |
| --- | --- | --- |
| Live final | Live audio's closed segments, and a streaming model's chunks | In its request |
| Live partial | Reading an open segment again | In its request, if no final is waiting |
| Bulk | Audio ahead of the clock, and costly searches | In full batches on the bulk thread |

No request ever waits for bulk work. Its caller is told when to ask again.
"""

import enum
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.stages.jobs import Job, ModelStream, run_together
from tritone.engine.stages.partials import PartialBudget, PartialSchedule
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.node_protocol import MAX_REQUEST_SAMPLES, Credit

# Files arrive in bursts, and a batch that starts with the first segment of one stays nearly empty.
_BURST_GAP_SECONDS = 0.04
_LONGEST_WAIT_SECONDS = 0.75

# Seconds of closed segments that may wait as bulk work. More of them make fuller batches.
_NODE_PENDING_SECONDS = 200.0  # shared among its streams
_LEAST_PENDING_SECONDS = 75.0  # for each
_MOST_PENDING_SECONDS = 600.0  # of a caller that ignores its credit
_LONG_BACKLOG_SECONDS = 8.0  # of the node's time; a shutdown could not wait for much more
_UNSETTLED_SLACK_SECONDS = 35.0  # the caller holds the open segment too, and silence

_COSTLY_PARTIAL_SECONDS = 0.8  # between two of them, at the least
_SPELLING_POLL_SECONDS = 0.1
_LEAST_SHARE_LEFT = 0.3  # so that work which runs over is not polled for without a pause
_POLL_SECONDS = (0.02, 1.0)
_NICENESS = 5  # a quarter of a contested core; much more would starve files on a busy machine


class Priority(enum.Enum):
    LIVE_FINAL = enum.auto()
    LIVE_PARTIAL = enum.auto()
    BULK = enum.auto()


@dataclass(eq=False)
class Lane:
    """One stream's jobs in order, from their arrival until their answers have been taken."""

    stream: ModelStream
    jobs: deque[Job] = field(default_factory=deque)
    partial: PartialSchedule = field(default_factory=PartialSchedule)

    @property
    def is_busy(self) -> bool:
        return not all(job.done for job in self.jobs)

    @property
    def pending_seconds(self) -> float:
        spans = (span for job in self.jobs for span in job.closed_spans)
        return sum(span.stop - span.first for span in spans) / SAMPLE_RATE

    def finished(self) -> Iterator[Job]:
        while self.jobs and self.jobs[0].done:
            yield self.jobs.popleft()


class Scheduler:
    """The request thread calls all but `run_bulk`, which belongs to a `BulkThread`.

    A streaming model keeps state that only one thread may touch. So its bulk work runs in the
    request too, and the credit keeps such requests brief beside other streams.
    """

    def __init__(self, batch_size: int, clock: Callable[[], float]) -> None:
        self._batch_size, self._clock = batch_size, clock
        self._live: list[Job] = []
        self._claims: list[tuple[Lane, Job]] = []
        self._budget = PartialBudget()
        self._bulk: deque[Job] = deque()
        self._lock = threading.Lock()  # for `_bulk`
        self._in_hand = 0  # bulk segments that are being read
        self._seconds_each = 0.0  # of a bulk segment, in the last batch that had any
        self._last_heard = self._waiting_since = 0.0
        self.has_bulk = threading.Event()

    @property
    def backlog(self) -> float:
        """About how many seconds all the bulk work will take."""
        with self._lock:
            whole = (self._in_hand + _closings(self._bulk)) * self._seconds_each
        return max(whole - (self._clock() - self._waiting_since), whole * _LEAST_SHARE_LEFT)

    def submit(self, lane: Lane, job: Job, priority: Priority, is_last: bool = False) -> None:
        """`is_last` says that the stream has no later request to take an answer."""
        if priority is Priority.LIVE_PARTIAL:
            self._claims.append((lane, job))
            return
        if priority is Priority.BULK and job.steps:
            self._last_heard = self._clock()
        is_deferred = priority is Priority.BULK and not lane.stream.is_streaming and not is_last
        if lane.is_busy and is_last:
            raise invalid_argument("finals are still owed: ask for them before ending the sequence")
        if lane.is_busy and not job.steps:  # a poll must not add to what it awaits
            lane.jobs[-1].resume = job.resume
            return
        if lane.pending_seconds > _MOST_PENDING_SECONDS:
            raise TritoneError("too_large", "more audio was sent than the credit allowed")
        if lane.is_busy or (is_deferred and job.closed_spans):
            self._defer(job)
        else:
            self._live.append(job)
        lane.jobs.append(job)

    def defer_partial(self, lane: Lane, job: Job) -> None:
        """For a costly search, when it has nothing else in hand."""
        if not lane.jobs and lane.partial.has_news and self._clock() >= lane.partial.not_before:
            lane.partial.new_frames, lane.partial.speculative = 0, False
            lane.partial.not_before = self._clock() + _COSTLY_PARTIAL_SECONDS
            lane.jobs.append(job)
            self._defer(job)

    def cancel(self, lane: Lane) -> None:
        if lane.is_busy:
            with self._lock:
                self._bulk = deque(job for job in self._bulk if job.stream is not lane.stream)
        lane.jobs.clear()

    def run_live(self, delay: float, speakers: Callable[[], int]) -> None:
        """`delay` is how long the requests waited. `speakers` counts all that want partials."""
        jobs, claims = self._live, self._claims
        self._live, self._claims = [], []
        run_together(jobs)
        # A batch is answered as a whole, so partials would hold up its finals.
        if _closings(jobs):
            return
        claims = [(lane, job) for lane, job in claims if not lane.is_busy]
        began = self._clock()
        turns = self._budget.choose([lane.partial for lane, _ in claims], began, delay)
        if chosen := [claims[index] for index in turns]:
            for lane, job in chosen:
                lane.jobs.append(job)
            run_together([job for _, job in chosen])
            schedules = [lane.partial for lane, _ in chosen]
            self._budget.charge(schedules, began, self._clock(), speakers())

    def run_bulk(self) -> float | None:
        """Read a batch if one is due. Return the seconds until the next may be, or None if idle."""
        with self._lock:
            if not self._bulk:
                return None
            longest = self._waiting_since + _LONGEST_WAIT_SECONDS
            wait = min(longest, self._last_heard + _BURST_GAP_SECONDS) - self._clock()
            if wait > 0 and _closings(self._bulk) < self._batch_size:
                return wait
            jobs = []
            while self._bulk and self._in_hand < self._batch_size:
                jobs.append(self._bulk.popleft())
                self._in_hand += jobs[-1].readings
        self._waiting_since = began = self._clock()
        run_together(jobs)
        self._waiting_since = self._clock()
        if self._in_hand:
            self._seconds_each = (self._waiting_since - began) / self._in_hand
        self._in_hand = 0
        return 0

    def credit(self, lane: Lane, is_ahead: bool, unsettled_seconds: float, streams: int) -> Credit:
        """`unsettled_seconds` is the audio that the caller has to keep for a replay."""
        if lane.stream.is_spelling:
            return Credit(0, _SPELLING_POLL_SECONDS)
        if not lane.jobs:
            holds_up_others = lane.stream.is_streaming and is_ahead and streams > 1
            return Credit(SAMPLE_RATE if holds_up_others else MAX_REQUEST_SAMPLES)
        backlog = self.backlog
        share = _NODE_PENDING_SECONDS / max(streams, 1) if backlog < _LONG_BACKLOG_SECONDS else 0
        most = max(_LEAST_PENDING_SECONDS, share)
        is_full = lane.pending_seconds > most or unsettled_seconds > most + _UNSETTLED_SLACK_SECONDS
        poll_after = min(_POLL_SECONDS[0] + backlog / 3, _POLL_SECONDS[1])
        return Credit(0 if is_full else MAX_REQUEST_SAMPLES, round(poll_after, 3))

    def _defer(self, job: Job) -> None:
        with self._lock:
            if not self._bulk and not self._in_hand:
                self._waiting_since = self._clock()
            self._bulk.append(job)
        self.has_bulk.set()


class BulkThread:
    """Runs a scheduler's bulk work, and gives way to the request thread for the core."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._stopping = scheduler, False
        self._thread = threading.Thread(target=self._work, name="bulk", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._scheduler.has_bulk.set()
        self._thread.join()

    def _work(self) -> None:
        os.nice(_NICENESS)  # on Linux, of this thread alone
        while True:
            self._scheduler.has_bulk.clear()
            if self._stopping:
                return
            self._scheduler.has_bulk.wait(self._scheduler.run_bulk())


def _closings(jobs: Sequence[Job]) -> int:
    return sum(job.readings for job in jobs)
