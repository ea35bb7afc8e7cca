"""Notices that this process stood still, as in a paused container or a machine that is moved.

Triton gives up on a batch when its model shows no life for a second. The model still answers, and
from then on Triton gives each batch the answer to the one before: callers would get others' words.
"""

import threading
import time
from collections.abc import Callable

_BEAT_SECONDS = 0.1
_PAUSE_SECONDS = 0.7  # that second, less the time between two of the model's signs of life


def _idle_time() -> float:
    """Triton's deadline is on the wall clock. Work that holds the GIL is no pause."""
    return time.time() - time.process_time()


class Pulse:
    """Calls `on_pause` if the process stands still within a `with` block, before that ends."""

    def __init__(
        self, on_pause: Callable[[], object], clock: Callable[[], float] = _idle_time
    ) -> None:
        self._on_pause, self._clock = on_pause, clock
        self._last: float | None = None  # the latest beat, within a block
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_beating, name="pulse", daemon=True).start()

    def __enter__(self) -> None:
        with self._changed:
            self._last = self._clock()
            self._changed.notify()

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._beat()
            self._last = None

    def _keep_beating(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._last is not None)
                self._beat()
            time.sleep(_BEAT_SECONDS)

    def _beat(self) -> None:
        last, self._last = self._last, self._clock()
        if last is not None and self._last - last > _PAUSE_SECONDS:
            self._on_pause()
