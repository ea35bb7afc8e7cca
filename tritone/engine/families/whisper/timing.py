"""Times tokens by following the decoder's attention along the audio."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.spec import POSITION_SECONDS

_SMOOTHING = 7  # positions


def token_starts(attention: Sequence[Floats], heard: int) -> list[float]:
    """Each token's start in seconds, from its attention, of shape [heads, positions]."""
    shares = np.stack([each[:, :heard] for each in attention])  # [tokens, heads, heard]
    shares /= shares.sum(axis=2, keepdims=True) + 1e-20
    shares -= shares.mean(axis=0)
    shares /= np.sqrt(np.square(shares).mean(axis=0)) + 1e-20
    padded = np.pad(shares.mean(axis=1), ((0, 0), (_SMOOTHING // 2,) * 2), "edge")
    windows = sliding_window_view(padded, _SMOOTHING, axis=1)
    affinity = np.partition(windows, _SMOOTHING // 2)[..., _SMOOTHING // 2]
    return [position * POSITION_SECONDS for position in best_starts(affinity)]


def best_starts(affinity: Floats) -> list[int]:
    """Give each row a run of the columns, in order, so that the runs hold the most affinity."""
    totals = np.pad(np.cumsum(affinity, axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    best = totals[0]  # by column: the most that the rows so far can hold before it
    entries = []
    for total in totals[1:]:
        entries.append(best - total)
        best = total + np.maximum.accumulate(entries[-1])
    starts = [affinity.shape[1]]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return [0, *reversed(starts[1:])]
