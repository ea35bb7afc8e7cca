"""Decides what the models work on next, and how much each caller may send.

| Priority | Work | Runs |
| --- | --- | --- |
| Live final | Live audio's closed segments, and a streaming model's chunks | In its request |
| Live partial | Reading an open segment again | In its request, if no final is waiting |
| Second pass | Live audio's segments for the final model | On a thread of its own |
| Bulk | Files, and costly searches | In full batches, on a thread of lower priority |

No request ever waits for the last two. Its caller is told when to ask again.
"""

import enum
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.stages.job_queue import JobQueue
from tritone.engine.stages.jobs import Job, ModelStream, run_together
from tritone.engine.stages.partials import PartialBudget, PartialSchedule
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.node_protocol import MAX_REQUEST_SAMPLES, Credit

# Seconds of closed segments that may wait as bulk work. More of them make fuller batches.
_NODE_PENDING_SECONDS = 200.0  # shared among its streams
_LEAST_PENDING_SECONDS = 75.0  # for each
_MOST_PENDING_SECONDS = 600.0  # of a caller that ignores its credit
_LONG_BACKLOG_SECONDS = 8.0  # of the node's time; a shutdown could not wait for much more
_UNSETTLED_SLACK_SECONDS = 35.0  # the caller holds the open segment too, and silence

# Triton takes requests in their order, so a live one waits for the files' that came before it.
# Beside live streams, all those together hold about as much as two files' alone would.
_FILES_BESIDE_LIVE = 2
_LEAST_CREDIT = SAMPLE_RATE // 4

_COSTLY_PARTIAL_SECONDS = 0.8  # between two of them, at the least
_HELD_POLL_SECONDS = 0.1
_SOONEST_POLL_SECONDS, _LATEST_POLL_SECONDS, _LATEST_CLIP_POLL_SECONDS = 0.02, 1.0, 3.0
_BULK_NICENESS = 5  # a quarter of a contested core; much more would starve files on a busy machine


class Priority(enum.Enum):
    LIVE_FINAL = enum.auto()
    LIVE_PARTIAL = enum.auto()
    SECOND_PASS = enum.auto()
    BULK = enum.auto()


@dataclass(eq=False)
class Lane:
    """One stream's or clip's jobs in order, from their arrival until their answers are taken."""

    stream: ModelStream
    jobs: deque[Job] = field(default_factory=deque)
    held: deque[Job] = field(default_factory=deque)  # a clip's, until they may begin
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
    """Belongs to the request thread. Each of its `queues` needs a thread too.

    A streaming model keeps state that only one thread may touch. So all its work runs in
    requests, which credits and slices keep brief.
    """

    def __init__(self, batch_size: int, clock: Callable[[], float]) -> None:
        self._batch_size, self._clock = batch_size, clock
        self._live: list[Job] = []
        self._claims: list[tuple[Lane, Job]] = []
        self._budget = PartialBudget()
        self._live_lanes, self._file_lanes = set[Lane](), set[Lane]()
        self._sliced = set[Lane]()  # clips that hold a slot of a streaming model
        self.bulk = JobQueue(batch_size, clock, _BULK_NICENESS)
        self.queues = {Priority.SECOND_PASS: JobQueue(batch_size, clock), Priority.BULK: self.bulk}

    def submit(self, lane: Lane, job: Job, priority: Priority, is_last: bool = False) -> None:
        """`is_last` says that the stream has no later request to take an answer."""
        if priority is Priority.LIVE_PARTIAL:
            self._claims.append((lane, job))
            return
        if priority is Priority.BULK and job.steps:
            self.bulk.expect_more()
        is_deferred = priority is Priority.BULK and not lane.stream.is_streaming and not is_last
        if lane.is_busy and is_last:
            raise invalid_argument("finals are still owed: ask for them before ending the sequence")
        if lane.is_busy and not job.steps:  # a poll must not add to what it awaits
            lane.jobs[-1].resume = job.resume
            return
        if lane.pending_seconds > _MOST_PENDING_SECONDS:
            raise TritoneError("too_large", "more audio was sent than the credit allowed")
        if lane.is_busy or (is_deferred and job.closed_spans):
            self.bulk.add(job)
        else:
            self._live.append(job)
        lane.jobs.append(job)

    def advance_clip(self, lane: Lane, priority: Priority) -> None:
        """Begin its next held job, if that may begin."""
        if not lane.held or self._is_held_up(lane, priority):
            return
        lane.jobs.append(job := lane.held.popleft())
        if lane.stream.is_streaming:
            self._sliced.add(lane)
            self._live.append(job)
        else:
            self.queues[priority].add(job)

    def defer_partial(self, lane: Lane, job: Job) -> None:
        """For a costly search, when it has nothing else in hand."""
        if not lane.jobs and lane.partial.has_news and self._clock() >= lane.partial.not_before:
            lane.partial.new_frames, lane.partial.speculative = 0, False
            lane.partial.not_before = self._clock() + _COSTLY_PARTIAL_SECONDS
            lane.jobs.append(job)
            self.bulk.add(job)

    def cancel(self, lane: Lane) -> None:
        if lane.is_busy:
            for queue in self.queues.values():
                queue.cancel(lane.stream)
        lane.jobs.clear()
        for lanes in (self._live_lanes, self._file_lanes, self._sliced):
            lanes.discard(lane)

    def run_live(self, delay: float, active_streams: Callable[[], int]) -> None:
        """`delay` is how long the requests waited. `active_streams` counts those with partials."""
        jobs, claims = self._live, self._claims
        self._live, self._claims = [], []
        run_together(jobs)
        # A batch is answered as a whole, so partials would hold up its finals.
        if any(job.readings for job in jobs):
            return
        claims = [(lane, job) for lane, job in claims if not lane.is_busy]
        began = self._clock()
        turns = self._budget.choose([lane.partial for lane, _ in claims], began, delay)
        if chosen := [claims[index] for index in turns]:
            for lane, job in chosen:
                lane.jobs.append(job)
            run_together([job for _, job in chosen])
            schedules = [lane.partial for lane, _ in chosen]
            self._budget.charge(schedules, began, self._clock(), active_streams())

    def credit(self, lane: Lane, is_ahead: bool, unsettled_seconds: float, streams: int) -> Credit:
        """`unsettled_seconds` is the audio that the caller has to keep for a replay."""
        (self._live_lanes if is_ahead else self._file_lanes).discard(lane)
        (self._file_lanes if is_ahead else self._live_lanes).add(lane)
        if lane.stream.awaits_hotwords:
            return Credit(0, _HELD_POLL_SECONDS)
        samples = self._file_credit(lane, streams) if is_ahead else MAX_REQUEST_SAMPLES
        if not lane.jobs:
            return Credit(samples)
        backlog = self.bulk.backlog()
        share = _NODE_PENDING_SECONDS / max(streams, 1) if backlog < _LONG_BACKLOG_SECONDS else 0
        most = max(_LEAST_PENDING_SECONDS, share)
        is_full = lane.pending_seconds > most or unsettled_seconds > most + _UNSETTLED_SLACK_SECONDS
        return Credit(0 if is_full else samples, _poll_after(backlog, _LATEST_POLL_SECONDS))

    def clip_poll_after(self, lane: Lane, priority: Priority) -> float | None:
        """None once all its answers have been taken."""
        if lane.held:
            return _HELD_POLL_SECONDS if self._is_held_up(lane, priority) else 0
        if not lane.jobs:
            return None
        return _poll_after(self.queues[priority].backlog(lane.jobs[0]), _LATEST_CLIP_POLL_SECONDS)

    def _is_held_up(self, lane: Lane, priority: Priority) -> bool:
        """Files leave half of the clips' slots to the second pass of live audio."""
        slots = self._batch_size if priority is Priority.SECOND_PASS else -(-self._batch_size // 2)
        needs_slot = lane.stream.is_streaming and lane not in self._sliced
        return lane.stream.awaits_hotwords or (needs_slot and len(self._sliced) >= slots)

    def _file_credit(self, lane: Lane, streams: int) -> int:
        alone = SAMPLE_RATE if lane.stream.is_streaming and streams > 1 else MAX_REQUEST_SAMPLES
        if not self._live_lanes:
            return alone
        return max(min(alone, alone * _FILES_BESIDE_LIVE // len(self._file_lanes)), _LEAST_CREDIT)


def _poll_after(backlog: float, latest: float) -> float:
    return round(min(_SOONEST_POLL_SECONDS + backlog / 3, latest), 3)
