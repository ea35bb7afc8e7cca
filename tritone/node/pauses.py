"""Notices that this process stood still, as in a paused container or a machine that is moved.

Triton gives up on a batch when its model shows no life for a second. The model still answers, and
from then on Triton gives each batch the answer to the one before: callers would get others' words.
"""

import signal
import threading
import time
from collections.abc import Callable

_BEAT_SECONDS = 0.1
_PAUSE_SECONDS = 0.7  # that second, less the time between two of the model's signs of life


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
        self._is_in_block = self._watches_between = False
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_beating, name="pulse", daemon=True).start()

    def watch_between_blocks(self) -> None:
        """From this block on. A batch is under way before its block, and until its answer is sent.

        No Python runs between a block and that sending, so there the kernel keeps the watch.
        The backend holds the GIL as it copies, so this is only for a stage whose tensors are small.
        """
        self._watches_between = True

    def stop(self) -> None:
        with self._changed:
            self._watches_between, self._last = False, None
            self._kill_after(0)

    def __enter__(self) -> None:
        with self._changed:
            self._is_in_block = True
            self._beat()

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_in_block = False
            self._beat()

    def _keep_beating(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._last is not None)
                self._beat()
            time.sleep(_BEAT_SECONDS)

    def _beat(self) -> None:
        if self._watches_between:
            # Within a block, long work could keep this thread from putting the timer off.
            self._kill_after(0 if self._is_in_block else _PAUSE_SECONDS)
        now = self._clock()
        if self._last is not None and now - self._last > _PAUSE_SECONDS:
            self._on_pause()
        self._last = now if self._is_in_block or self._watches_between else None
        self._changed.notify()
