"""Recognises files on a thread that gives way to live calls."""

import os
import queue
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from tritone.engine.families.interface import Model, Step
from tritone.engine.types import Hypothesis

Answers = Future[list[Hypothesis | None]]
Job = tuple[Sequence[Step[Any]], Answers]

_NICENESS = 5  # a quarter of a contested core; much more would starve files on a busy machine

# Files arrive in bursts, and a batch that starts with the first segment of one stays nearly empty.
_BURST_GAP_SECONDS = 0.04
_LONGEST_WAIT_SECONDS = 0.75

_LEAST_SHARE_LEFT = 0.3  # so that work which runs over is not polled for without a pause


def run_together(model: Model[Any], jobs: Sequence[Job]) -> None:
    """Advance the model once for all the jobs, and settle each one's future."""
    jobs = [job for job in jobs if job[1].set_running_or_notify_cancel()]
    steps = [step for steps, _ in jobs for step in steps]
    try:
        answers = iter(model.advance(steps) if steps else ())
    except Exception as error:
        for _, future in jobs:
            future.set_exception(error)
    else:
        for own_steps, future in jobs:
            future.set_result([next(answers) for _ in own_steps])


class Background:
    def __init__(self, model: Model[Any], segments_at_once: int) -> None:
        self._model, self._segments_at_once = model, segments_at_once
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._seconds_each = 0.0  # of a segment, in the last batch that had any
        self._submitted = self._finished = 0  # segments; each is counted by one thread
        self._last_heard = self._began = 0.0
        self._thread = threading.Thread(target=self._work, name="background", daemon=True)
        self._thread.start()

    @property
    def seconds_left(self) -> float:
        """About how long all the work in hand will take."""
        whole = (self._submitted - self._finished) * self._seconds_each
        return max(whole - (time.monotonic() - self._began), whole * _LEAST_SHARE_LEFT)

    def expect_more(self) -> None:
        """A file's audio has come, so more of its segments may be about to."""
        self._last_heard = time.monotonic()

    def submit(self, job: Job) -> None:
        self._submitted += _closings([job])
        self._jobs.put(job)

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        os.nice(_NICENESS)  # on Linux, of this thread alone
        while True:
            jobs = self._gather()
            self._began = time.monotonic()
            run_together(self._model, [job for job in jobs if job])
            if segments := _closings(jobs):
                self._seconds_each = (time.monotonic() - self._began) / segments
                self._finished += segments
            if None in jobs:
                return

    def _gather(self) -> list[Job | None]:
        jobs = [self._jobs.get()]
        self._began = time.monotonic()
        deadline = self._began + _LONGEST_WAIT_SECONDS
        while None not in jobs and _closings(jobs) < self._segments_at_once:
            wait = min(deadline, self._last_heard + _BURST_GAP_SECONDS) - time.monotonic()
            if wait <= 0 and self._jobs.empty():
                break
            with suppress(queue.Empty):
                jobs.append(self._jobs.get(timeout=max(wait, 0)))
        return jobs


def _closings(jobs: Sequence[Job | None]) -> int:
    return sum(step.last for job in jobs if job for step in job[0])
