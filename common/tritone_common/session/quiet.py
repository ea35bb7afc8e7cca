"""Gathers audio for as long as it is no louder than the line's own noise."""

from collections import deque

import numpy as np

from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.decoder import Piece

STEP = 1024  # samples, as many as the voice detector needs to hear speech start

_RISE = 4.0  # 6 dB over the quietest of the recent steps
_RECENT_STEPS = 32
_AFTER_A_RISE = SAMPLE_RATE // 2  # in which it may yet turn out to be speech
_MOST_HELD = 5 * SAMPLE_RATE // 2  # less than the burst that a live stream may send


class QuietGate:
    """It only delays audio, so the detector behind it hears just what it would have heard."""

    def __init__(self) -> None:
        self._held: list[Piece] = []
        self._held_samples = self._open_for = 0
        self._recent: deque[list[float]] = deque(maxlen=_RECENT_STEPS)  # each channel's power

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def pass_on(self, piece: Piece) -> Piece | None:
        """The piece behind all that was held, or None if it is held too."""
        length = piece.samples.shape[1]
        self._open_for = _AFTER_A_RISE if length and self._rises(piece) else self._open_for - length
        self._held.append(piece)
        self._held_samples += length
        is_due = piece.tag or piece.last or not length or self._held_samples >= _MOST_HELD
        if self._open_for <= 0 and not is_due:
            return None
        held, self._held, self._held_samples = self._held, [], 0
        return Piece(np.hstack([each.samples for each in held]), piece.tag, piece.last)

    def _rises(self, piece: Piece) -> bool:
        powers = [float(row @ row) / len(row) for row in piece.samples]
        floors = map(min, zip(*self._recent, strict=True)) if self._recent else [0.0] * len(powers)
        rises = any(power > _RISE * floor for power, floor in zip(powers, floors, strict=True))
        self._recent.append(powers)
        return rises
