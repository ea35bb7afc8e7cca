"""Times tokens by following the decoder's attention along the audio."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tritone.engine.audio import SAMPLE_RATE, Floats
from tritone.engine.audio.stretches import Stretch, pauses
from tritone.engine.families.coverage import Anchors
from tritone.engine.families.whisper.spec import POSITION_SAMPLES

_SMOOTHING = 7  # positions
_ANCHOR_SMOOTHING = 5
_HALF_A_WORD = 10 * POSITION_SAMPLES


def align(
    attention: Sequence[Floats], heard: slice, speech: Sequence[Stretch]
) -> tuple[list[tuple[float, float]], Anchors]:
    """Each token's start and end in seconds, and its anchor.

    `attention` is of shape [heads, positions], for each token and then for the end of the text.
    """
    attention_weights = np.stack([each[:, heard] for each in attention])  # [tokens, heads, heard]
    summed = _windows(attention_weights[:-1].mean(axis=1), _ANCHOR_SMOOTHING, "constant").sum(
        axis=2
    )
    anchors = summed.argmax(axis=1) * POSITION_SAMPLES
    attention_weights /= attention_weights.sum(axis=2, keepdims=True) + 1e-20
    attention_weights -= attention_weights.mean(axis=0)
    attention_weights /= np.sqrt(np.square(attention_weights).mean(axis=0)) + 1e-20
    windows = _windows(attention_weights.mean(axis=1), _SMOOTHING, "edge")
    affinity = np.partition(windows, _SMOOTHING // 2)[..., _SMOOTHING // 2]
    bounds = pairwise(position * POSITION_SAMPLES for position in best_starts(affinity))
    silences = pauses(speech, attention_weights.shape[2] * POSITION_SAMPLES)
    spans = (_off_pauses(*span, at, silences) for span, at in zip(bounds, anchors, strict=True))
    return [(first / SAMPLE_RATE, stop / SAMPLE_RATE) for first, stop in spans], anchors


def _off_pauses(
    first: int, stop: int, anchor: int, silences: Sequence[tuple[int, int]]
) -> tuple[int, int]:
    """An alignment gives every pause to some token. Keep it to the side where its anchor is."""
    anchor = min(max(int(anchor), first), stop)
    for begins, ends in silences:
        if begins < stop and first < ends:
            if anchor <= begins + _HALF_A_WORD and first < begins:
                stop = begins
            elif anchor >= ends - _HALF_A_WORD and ends < stop:
                first = ends
            else:  # a word that the VAD missed
                first, stop = max(first, anchor - _HALF_A_WORD), min(stop, anchor + _HALF_A_WORD)
    return first, stop


def _windows(rows: Floats, size: int, padding: Literal["constant", "edge"]) -> Floats:
    return sliding_window_view(np.pad(rows, ((0, 0), (size // 2,) * 2), padding), size, axis=1)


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
