"""Keeps one connection's text frames from taking the event loop from the others."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tritone_common.session.interface import now

_SHARE, _BURST_S = 0.25, 0.05  # of the loop's time

_Item = TypeVar("_Item")


class CpuBudget:
    """A tiny frame can cost milliseconds, if it makes a dialect check all its settings again."""

    def __init__(self, cpu_clock: Callable[[], float] = time.thread_time) -> None:
        self._cpu_clock = cpu_clock
        self._left, self._earned_until = _BURST_S, now()

    def charge(self, work: Iterable[_Item]) -> Iterator[_Item]:
        """Count the time that it takes to make each item, and not what is done with it."""
        began = self._cpu_clock()
        for item in work:
            self._left -= self._cpu_clock() - began
            yield item
            began = self._cpu_clock()
        self._left -= self._cpu_clock() - began

    async def repay(self) -> None:
        earned, self._earned_until = (now() - self._earned_until) * _SHARE, now()
        self._left = min(self._left + earned, _BURST_S)
        if self._left < 0:
            await asyncio.sleep(-self._left / _SHARE)
