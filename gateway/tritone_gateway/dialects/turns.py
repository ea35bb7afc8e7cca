"""Joins a mono stream's segments into turns, for protocols that speak only of those."""

from collections.abc import Callable

from tritone_common.protocol.events import EagerFinal, Final, Partial
from tritone_common.transcript.text import joined
from tritone_gateway.dialects.text import Appender, StableText, Transcript

Unsettled = Partial | EagerFinal


class Turn:
    def __init__(self) -> None:
        self._transcript = Transcript()
        self.end: float | None = None  # of its last final

    def add(self, final: Final) -> None:
        self._transcript.add(final)
        self.end = final.end

    @property
    def finals(self) -> list[Final]:
        """Those with text."""
        return self._transcript.finals

    @property
    def characters(self) -> int:
        return self._transcript.characters

    def parts(self, unsettled: Unsettled | None = None) -> list[Final | Unsettled]:
        return [*self.finals, *filter(None, [unsettled])]

    def text(self, unsettled: Unsettled | None = None) -> str:
        return joined(part.text for part in self.parts(unsettled))

    def has_lapsed(self, settled: float, endpoint_ms: int) -> bool:
        """Whether a segment that was cut for another reason than a pause was the turn's last."""
        return self.end is not None and (settled - self.end) * 1000 >= endpoint_ms


def ends_turn(final: Final) -> bool:
    return final.reason in ("endpoint", "idle", "end")


class Deltas:
    """A turn's text as deltas. Only the open segment is compared, however long the turn grows."""

    def __init__(self) -> None:
        self._spacing, self._stable = Appender(), StableText()
        self._settled: list[str] = []  # finals since the last partial

    def add(self, final: Final) -> None:
        self._settled.append(final.text)

    def advance(self, partial: Partial) -> str:
        return self.rest() + self._give(self._stable.advance, partial.text)

    def rest(self) -> str:
        if not self._settled:
            return ""
        delta = self._give(self._stable.rest, joined(self._settled))
        self._stable, self._settled = StableText(), []
        return delta

    def _give(self, take: Callable[[str], str], text: str) -> str:
        begins, delta = not self._stable.has_begun, take(text)
        spaced = self._spacing.append(delta)
        return spaced if begins else delta
