"""Notices that this process stood still, as in a paused container or a machine that is moved.

Triton gives up on a batch when its model shows no life for a second. The model still answers, and
from then on Triton gives each batch the answer to the one before: callers would get others' words.
"""

import math
import signal
import threading
import time
from collections.abc import Callable

_BEAT_SECONDS = 0.1
_PAUSE_SECONDS = 0.7  # that second, less the time between two of the model's signs of life
_TRANSIT_SECONDS = 0.5  # far more than a batch takes into its block, or its answer out of it


def _idle_time() -> float:
    """Triton's deadline is on the wall clock. Work that holds the GIL is no pause."""
    return time.time() - time.process_time()


def _kill_after(seconds: float) -> None:
    """Or never, with 0. SIGALRM ends a process that wakes too late before it runs any code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


class Pulse:
    """Calls `on_pause` if the process stands still within a `with` block, before that ends."""

    def __init__(
        self,
        on_pause: Callable[[], object],
        clock: Callable[[], float] = _idle_time,
        kill_after: Callable[[float], object] = _kill_after,
    ) -> None:
        self._on_pause, self._clock, self._kill_after = on_pause, clock, kill_after
        self._last: float | None = None  # the latest beat, while it watches
        self._woke = self._busy_until = -math.inf
        self._watches_transit = False
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_beating, name="pulse", daemon=True).start()

    def watch_transit(self) -> None:
        """From this block on, a pause just before or after a block counts too.

        No Python runs between a block and the sending of its answer, so there the kernel watches.
        The backend holds the GIL as it copies, so this is only for a stage whose tensors are small.
        """
        self._watches_transit = True

    def stop(self) -> None:
        with self._changed:
            self._watches_transit, self._last = False, None
            self._kill_after(0)

    def __enter__(self) -> None:
        with self._changed:
            self._busy_until = math.inf
            self._beat()
            self._changed.notify()

    def __exit__(self, *_: object) -> None:
        with self._changed:
            if self._watches_transit:  # before the last look, so that no instant lies between
                self._kill_after(_PAUSE_SECONDS)
            now = self._look()
            self._busy_until = now + _TRANSIT_SECONDS
            self._last = now if self._watches_transit else None

    def _keep_beating(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._last is not None)
                self._beat()
            time.sleep(_BEAT_SECONDS)

    def _beat(self) -> None:
        now = self._look()
        if self._watches_transit:
            # Not within a block, where long work could keep the timer from being put off.
            self._kill_after(_PAUSE_SECONDS if now < self._busy_until < math.inf else 0)

    def _look(self) -> float:
        last, now = self._last, self._clock()
        self._last = now
        if last is not None:
            if now - last > _PAUSE_SECONDS:
                self._woke = now
            if last < self._busy_until and now - self._woke < _TRANSIT_SECONDS:
                self._on_pause()
        return now
