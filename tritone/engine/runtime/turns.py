"""Shares a GPU among a recognizer's threads, the most urgent first.

A GPU knows no priorities, and cannot leave a network half run. So threads take turns, and those
that no caller waits for keep theirs short.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

LIVE = 0  # the rank of the request thread; a greater one is less urgent

SLICE_SECONDS = 0.1  # of a turn that is not live; long enough to fill any GPU
# A search takes a turn for each step. If a slice came between every two, it would never end.
_LINGER_SECONDS = 0.01
# Whoever has waited this long goes first for a while, so that live work starves nobody.
_PATIENCE_SECONDS, _FAVOUR_SECONDS = 0.4, 0.05
_FAVOURED = LIVE - 1


@dataclass(frozen=True, eq=False)
class Claim:
    rank: int
    since: float


class Arbiter:
    """Decides whose turn it is. It knows no threads."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._waiting: list[Claim] = []
        self._is_taken = False
        self._last_rank, self._freed_at = LIVE, -math.inf
        self._favoured_rank, self._favoured_until = LIVE, -math.inf

    def ask(self, rank: int) -> Claim:
        self._waiting.append(claim := Claim(rank, self._clock()))
        return claim

    def grant(self, claim: Claim) -> bool:
        """If not, ask again after the next `release`, or once the device has lingered."""
        now = self._clock()

        def urgency(rank: int, since: float = now) -> int:
            is_favoured = rank == self._favoured_rank and now < self._favoured_until
            return _FAVOURED if is_favoured or now - since >= _PATIENCE_SECONDS else rank

        first = min(self._waiting, key=lambda each: urgency(each.rank, each.since))
        lingers = now < self._freed_at + _LINGER_SECONDS
        is_kept = lingers and urgency(self._last_rank) < urgency(claim.rank, claim.since)
        if self._is_taken or claim is not first or is_kept:
            return False
        if now - claim.since >= _PATIENCE_SECONDS:
            self._favoured_rank, self._favoured_until = claim.rank, now + _FAVOUR_SECONDS
        self._waiting.remove(claim)
        self._is_taken, self._last_rank = True, claim.rank
        return True

    def release(self) -> None:
        self._is_taken, self._freed_at = False, self._clock()


class _Thread(threading.local):
    rank = LIVE
    has_turn = False


this_thread = _Thread()
_arbiter, _changed = Arbiter(time.monotonic), threading.Condition()  # a process has one device


@contextmanager
def turn() -> Iterator[None]:
    """Have the device to this thread alone. Turns may nest."""
    if this_thread.has_turn:
        yield
        return
    with _changed:
        claim = _arbiter.ask(this_thread.rank)
        while not _arbiter.grant(claim):
            _changed.wait(_LINGER_SECONDS)
    this_thread.has_turn = True
    try:
        yield
    finally:
        this_thread.has_turn = False
        with _changed:
            _arbiter.release()
            _changed.notify_all()


class Slicer(threading.local):
    """Sizes one network's batches to last a slice, by the time that this thread's last one took."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._frames = 0.0  # that fit into a slice

    def most_rows(self, length: int) -> int:
        """Of so many frames each. Live work is not cut, as nothing is more urgent."""
        return sys.maxsize if this_thread.rank == LIVE else max(int(self._frames / length), 1)

    @contextmanager
    def slice(self, rows: int, length: int) -> Iterator[None]:
        """Take a turn for a batch, and time it."""
        with turn():
            began = self._clock()
            yield
            self._frames = rows * length * SLICE_SECONDS / max(self._clock() - began, 1e-6)
