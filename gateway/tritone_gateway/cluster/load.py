"""The arithmetic of load: how full a node is and how far behind."""

import statistics
from collections import deque


class Lag:
    """The median of the last seconds' waits, so that one slow batch is not overload."""

    _WINDOW_S = 5.0
    _FEWEST_WAITS = 3

    def __init__(self) -> None:
        self._waits: deque[tuple[float, float]] = deque(maxlen=256)

    def add(self, seconds: float, now: float) -> None:
        self._waits.append((now, seconds))

    def seconds(self, now: float) -> float:
        recent = [seconds for when, seconds in self._waits if now - when < self._WINDOW_S]
        return statistics.median_low(recent) if len(recent) >= self._FEWEST_WAITS else 0.0


class Occupancy:
    """A node's streams: ours as we count them, and other callers' as the node last reported."""

    def __init__(self) -> None:
        self.opened = 0
        self.closed = 0
        self._others = 0

    @property
    def ours(self) -> int:
        return self.opened - self.closed

    @property
    def streams(self) -> int:
        return self.ours + self._others

    def report(self, streams: int, closed_when_asked: int) -> None:
        """Ours that came or went meanwhile may be in the report, and must not count twice."""
        self._others = max(0, streams - (self.opened - closed_when_asked))
