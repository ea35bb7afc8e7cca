"""Runs the turn model aside. It takes about 45 ms a pause, and the stage serves every stream."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from tritone.engine.audio import Samples
from tritone.engine.audio.end_of_turn import TurnModel
from tritone_common.protocol.node_protocol import Credit

# By whether the audio is ahead of the clock, so that no recording makes a live turn wait.
_AT_ONCE = {False: threading.Semaphore(2), True: threading.Semaphore(1)}
_POLL_SECONDS = {False: 0.015, True: 0.05}

Result = TypeVar("Result")


class TurnThread(Generic[Result]):
    """One stream's `EndOfTurn`. Work that comes to ask it goes on while its caller polls."""

    def __init__(self, model: TurnModel, threshold: float) -> None:
        self._model, self._threshold = model, threshold
        self._asked_or_done = threading.Event()
        self._background = False
        self._work: Future[Result] | None = None

    def __call__(self, samples: Samples) -> bool:
        self._asked_or_done.set()
        with _AT_ONCE[self._background]:
            return self._model(samples) > self._threshold

    @property
    def credit(self) -> Credit | None:
        """What the caller is told while work is under way."""
        is_busy = self._work and not self._work.done()
        return Credit(0, _POLL_SECONDS[self._background]) if is_busy else None

    def begin(self, work: Callable[[], Result], background: bool) -> None:
        """Return once it is done, or has come to the model."""
        future, asked_or_done = Future[Result](), threading.Event()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            asked_or_done.set()

        self._work, self._asked_or_done, self._background = future, asked_or_done, background
        threading.Thread(target=run, name="turn model", daemon=True).start()
        asked_or_done.wait()

    def take(self) -> Result | None:
        """What was begun, if anything. It waits for that."""
        work, self._work = self._work, None
        return work.result() if work else None
