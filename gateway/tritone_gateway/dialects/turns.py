"""Joins a mono stream's segments into turns, for protocols that speak only of those."""

from tritone_common.events import EagerFinal, Final, Partial
from tritone_common.text import joined
from tritone_gateway.dialects.text import Transcript

Unsettled = Partial | EagerFinal


class Turn:
    def __init__(self) -> None:
        self._transcript = Transcript()
        self.end: float | None = None  # of its last final

    def add(self, final: Final) -> None:
        self._transcript.add(final)
        self.end = final.end

    def parts(self, unsettled: Unsettled | None = None) -> list[Final | Unsettled]:
        return [*self._transcript.finals, *filter(None, [unsettled])]

    def text(self, unsettled: Unsettled | None = None) -> str:
        return joined(part.text for part in self.parts(unsettled))

    def has_lapsed(self, settled: float, endpoint_ms: int) -> bool:
        """Whether a segment that was cut for another reason than a pause was the turn's last."""
        return self.end is not None and (settled - self.end) * 1000 >= endpoint_ms


def ends_turn(final: Final) -> bool:
    return final.reason in ("endpoint", "idle", "end")
