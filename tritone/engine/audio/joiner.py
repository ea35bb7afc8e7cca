"""Holds a recording's turns back until they fill a window, which the model reads as one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tritone.engine.audio import Samples, to_samples
from tritone.engine.audio.span import Span
from tritone_common.protocol.options import MAX_TURNS

_MOST_SAMPLES = to_samples(29)  # every family that joins turns reads 30 s
_REACH = to_samples(75)  # with the pauses; the caller keeps all of that for a replay

Turn = tuple[Span, Samples]


class Joiner:
    """Which turns share a window follows from their bounds alone, and not from when they came."""

    def __init__(self) -> None:
        self._held: list[Turn] = []
        self._open: list[Samples] = []

    @property
    def first_held(self) -> Span | None:
        return self._held[0][0] if self._held else None

    def take(self, pieces: Iterable[Turn], settled: int | None) -> list[Turn]:
        """The turns of each window that is complete, whole and in order.

        No turn that is still to come ends before the sample `settled`. None says that none will
        be waited for.
        """
        released: list[Turn] = []
        for span, samples in pieces:
            self._open.append(samples)
            if span.reason:
                if not self._has_room(span):
                    released += self._release()
                self._held.append((span, np.concatenate(self._open)))
                self._open = []
        if settled is None or not self._reaches(settled):
            released += self._release()
        return released

    def _has_room(self, turn: Span) -> bool:
        spans = [turn, *(span for span, _ in self._held)]
        fits = sum(each.stop - each.first for each in spans) <= _MOST_SAMPLES
        return fits and len(spans) <= MAX_TURNS and self._reaches(turn.stop)

    def _reaches(self, sample: int) -> bool:
        return not self.first_held or sample - self.first_held.first <= _REACH

    def _release(self) -> list[Turn]:
        held, self._held = self._held, []
        return [*((replace(span, joins_next=True), own) for span, own in held[:-1]), *held[-1:]]
