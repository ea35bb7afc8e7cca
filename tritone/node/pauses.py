"""Notices that this process stood still, as in a paused container or a machine that is moved.

Triton gives up on a batch when its model shows no life for a second. The model still answers, and
Triton takes that for the answer to its next batch: one caller would get another's words.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BEAT_SECONDS = 0.1
_PAUSE_SECONDS = 0.7  # that second, less the time between two of the model's signs of life


def _idle_time() -> float:
    """Triton's deadline is on the wall clock. Work that holds the GIL is no pause."""
    return time.time() - time.process_time()


class Pulse:
    def __init__(self, clock: Callable[[], float] = _idle_time) -> None:
        self._clock, self._last = clock, clock()
        self.has_paused = False

    def beat(self) -> None:
        last, self._last = self._last, self._clock()
        self.has_paused |= self._last - last > _PAUSE_SECONDS

    @contextmanager
    def beating(self) -> Iterator[None]:
        def keep_beating() -> None:
            while not ended.wait(_BEAT_SECONDS):
                self.beat()

        ended, thread = threading.Event(), threading.Thread(target=keep_beating, name="pulse")
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self.beat()
