"""Shares the event loop among the connections."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tritone_common.session.interface import now

_SHARE, _BURST_S = 0.25, 0.05  # of the loop's time

BATCH_SECONDS = 0.08
BATCH_FROM_STREAMS = 32

_Item = TypeVar("_Item")


class Batch:
    """Makes calls together, at most BATCH_SECONDS after they were added."""

    def __init__(self) -> None:
        self._calls: set[Callable[[], None]] = set()

    def add(self, call: Callable[[], None]) -> None:
        if not self._calls:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self._run)
        self._calls.add(call)

    def _run(self) -> None:
        calls, self._calls = self._calls, set()
        for call in calls:
            call()


class RateLimit:
    """A token bucket."""

    def __init__(self, per_second: float, at_once: float) -> None:
        self._per_second, self._at_once = per_second, at_once
        self._left, self._earned_until = at_once, now()

    def spend(self, amount: float) -> float:
        """Return the seconds until the amount has been earned, which are 0 within the limit."""
        earned, self._earned_until = (now() - self._earned_until) * self._per_second, now()
        self._left = min(self._left + earned, self._at_once) - amount
        return max(-self._left / self._per_second, 0)


class CpuBudget:
    """A tiny frame can cost milliseconds, if it makes a dialect check all its settings again."""

    def __init__(self, cpu_clock: Callable[[], float] = time.thread_time) -> None:
        self._cpu_clock = cpu_clock
        self._limit, self._owed = RateLimit(_SHARE, _BURST_S), 0.0

    def charge(self, work: Iterable[_Item]) -> Iterator[_Item]:
        """Count the time that it takes to make each item, and not what is done with it."""
        began = self._cpu_clock()
        for item in work:
            self._owed += self._cpu_clock() - began
            yield item
            began = self._cpu_clock()
        self._owed += self._cpu_clock() - began

    async def repay(self) -> None:
        owed, self._owed = self._owed, 0
        if seconds := self._limit.spend(owed):
            await asyncio.sleep(seconds)
