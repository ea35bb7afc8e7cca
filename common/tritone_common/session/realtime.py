"""Tells live audio from audio that runs ahead of the clock."""


class RealtimeBudget:
    """Time that passes earns credit and audio spends it, so a live stream that was held up may
    catch up, and one that began with a burst counts as live again soon after.
    """

    _FIRST_CREDIT_S = 3.0
    _MOST_CREDIT_S = 30.0
    _MOST_DEBT_S = 3.0
    _TOLERATED_SPEED = 1.25

    def __init__(self, now: float) -> None:
        self._credit = self._FIRST_CREDIT_S
        self._updated = now

    @property
    def ahead(self) -> bool:
        return self._credit < 0

    def spend(self, seconds: float, now: float) -> None:
        earned = (now - self._updated) * self._TOLERATED_SPEED
        credit = min(self._credit + earned, self._MOST_CREDIT_S)
        self._credit, self._updated = max(credit - seconds, -self._MOST_DEBT_S), now
