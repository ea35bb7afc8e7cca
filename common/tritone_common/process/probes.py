"""Spaces out the health checks that run a model's networks."""

import math

_SHARE_OF_TIME = 0.001
_LONGEST_SECONDS = 600.0


class ProbeSchedule:
    """A large model takes a CPU seconds for the briefest audio, and probes go before files."""

    def __init__(self, least_seconds: float) -> None:
        self._least_seconds = least_seconds
        self._cost = math.inf  # of the quickest so far; the others also waited
        self._due = -math.inf

    @property
    def is_hastened(self) -> bool:
        """Whether no probe has passed yet, or none since `hasten`."""
        return self._due == -math.inf

    def is_due(self, now: float) -> bool:
        return now >= self._due

    def passed(self, began: float, ended: float) -> None:
        self._cost = min(self._cost, ended - began)
        pause = min(self._cost / _SHARE_OF_TIME, _LONGEST_SECONDS)
        self._due = ended + max(pause, self._least_seconds)

    def hasten(self) -> None:
        self._due = -math.inf
