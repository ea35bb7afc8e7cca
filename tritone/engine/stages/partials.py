"""Decides which streams get a partial from a model that must read the whole segment again."""

from collections.abc import Sequence
from dataclasses import dataclass

_NEW_FRAMES = 25  # the least that is worth another reading
_SHARE = 0.5  # of the recognizer's time; the rest stays free for finals
_LONGEST_TURN_SECONDS = 0.2  # how long partials may keep a final waiting
_BACKLOG_SECONDS = 0.3


@dataclass
class PartialSchedule:
    """One stream's claim to a partial."""

    new_frames: int = 0
    not_before: float = 0.0
    speculative: bool = False  # the partial will probably be the final too

    @property
    def has_news(self) -> bool:
        return self.new_frames >= _NEW_FRAMES


class PartialBudget:
    """Shares a part of the recognizer's time equally among the streams that are speaking."""

    def __init__(self) -> None:
        self._seconds_each = 0.0

    def choose(self, claims: Sequence[PartialSchedule], now: float, delay: float) -> list[int]:
        """The indices of those whose turn it is. `delay` is how long the batch had to wait."""
        if delay > _BACKLOG_SECONDS:
            return []
        # These will probably have to be read anyway, and cost least in one pass.
        if speculative := [index for index, claim in enumerate(claims) if claim.speculative]:
            return speculative
        due = [n for n, claim in enumerate(claims) if claim.has_news and claim.not_before <= now]
        due.sort(key=lambda index: claims[index].not_before)
        room = int(_LONGEST_TURN_SECONDS / self._seconds_each) if self._seconds_each else 1
        return due[: max(room, 1)]

    def charge(
        self, claims: Sequence[PartialSchedule], began: float, ended: float, speakers: int
    ) -> None:
        """Make each wait so long that all the speakers' partials together keep to their share."""
        each = (ended - began) / len(claims)
        if not claims[0].speculative:  # those are free if an earlier one has read the same frames
            self._seconds_each = each
        for claim in claims:
            claim.new_frames, claim.speculative = 0, False
            claim.not_before = began + each * speakers / _SHARE
