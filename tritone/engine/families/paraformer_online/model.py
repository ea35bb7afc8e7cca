"""FunASR's streaming Paraformer, batched across streams.

The encoder reads a window of 18 rows: 5 of history, the chunk's 10 and 3 of look-ahead. It has no
state, so all waiting windows go through it together, even several of one stream. It gives each row
a weight; each time the weights add up to one, the weighted sum of the rows is a token's vector
(continuous integrate-and-fire). The decoder names those, and keeps its caches in the slot pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats, Frames
from tritone.engine.families.funasr.front_end import BINS, FrontEnd, read_metadata
from tritone.engine.families.interface import Step, rounds
from tritone.engine.families.paraformer_online.traits import (
    CHUNK,
    DECODER,
    DECODER_INPUTS,
    ENCODER,
    HISTORY,
    LOOK_AHEAD,
    frames_needed,
)
from tritone.engine.runtime import Array, Network, Runtime
from tritone.engine.runtime.fixed import FixedNetwork, bucket, padded
from tritone.engine.runtime.memory import in_halves
from tritone.engine.runtime.slot_pool import Slot, SlotPool
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

_OVERLAP = HISTORY + LOOK_AHEAD
_WINDOW = _OVERLAP + CHUNK
_BLANK = 0


@dataclass(eq=False)
class _Segment:
    unread: Frames
    overlap: Floats  # the last window's last rows
    vector: Floats  # the token being integrated
    weight: float = 0.0  # how much of it there is
    rows_read: int = 0
    tokens: list[Token] = field(default_factory=list)


@dataclass(eq=False)
class Stream:
    slot: Slot
    segment: _Segment


class OnlineParaformer:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        metadata = read_metadata(folder)
        self._front_end = FrontEnd.of(metadata)
        self._width = int(metadata["encoder_output_size"])
        self._batch_size = 1 if "mixes_batches" in metadata else runtime.max_batch_size
        self._runtime = runtime
        self._encoder = (FixedNetwork if runtime.pads_batches else Network)(
            runtime, folder / ENCODER
        )
        self._decoder = SlotPool(runtime, folder / DECODER)
        half = len(self._front_end.negated_mean) // 2
        self._frequencies = np.exp(np.arange(half) * -np.log(10_000) / (half - 1))

    def open(self, options: Options) -> Stream:
        return Stream(self._decoder.take(), self._new_segment())

    def close(self, state: Stream) -> None:
        self._decoder.give_back(state.slot)

    def advance(self, steps: Sequence[Step[Stream]]) -> list[Hypothesis | None]:
        answers: list[Hypothesis | None] = [None] * len(steps)
        for indices in rounds(steps):
            self._read([steps[index] for index in indices])
            for index in indices:
                step = steps[index]
                if step.last or step.partial:
                    answers[index] = Hypothesis(tuple(step.state.segment.tokens))
                if step.last:
                    step.state.slot.zero()
                    step.state.segment = self._new_segment()
        return answers

    def _new_segment(self) -> _Segment:
        return _Segment(
            unread=np.zeros((0, BINS), np.float32),
            overlap=np.zeros((_OVERLAP, len(self._front_end.negated_mean)), np.float32),
            vector=np.zeros(self._width, np.float32),
        )

    def _read(self, steps: Sequence[Step[Stream]]) -> None:
        waiting = [
            (turn, step.state, window)
            for step in steps
            for turn, window in enumerate(self._windows(step.state.segment, step.frames))
        ]
        waiting.sort(key=lambda entry: entry[0])
        for first in range(0, len(waiting), self._batch_size):
            turns, streams, windows = zip(*waiting[first : first + self._batch_size], strict=True)
            encoded, weights = map(np.stack, zip(*in_halves(self._encode, windows), strict=True))
            for turn in sorted(set(turns)):
                rows = [row for row, own in enumerate(turns) if own == turn]
                self._decode([streams[row] for row in rows], encoded[rows], weights[rows])

    def _encode(self, windows: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
        """Each window's rows and their weights."""
        count = len(windows)
        size = bucket(count, self._batch_size) if self._runtime.pads_batches else count
        inputs = padded(np.stack(windows), size), np.full(size, _WINDOW, np.int32)
        encoded, _, weights = self._encoder.fetch(
            dict(zip(self._encoder.inputs, inputs, strict=True))
        )
        return list(zip(encoded[:count], weights[:count], strict=True))

    def _windows(self, segment: _Segment, frames: Frames) -> list[Floats]:
        """Take in frames, and return the encoder's input for each chunk that they complete."""
        unread = np.concatenate([segment.unread, frames])
        needed = frames_needed(self._front_end)
        windows = []
        while len(unread) >= needed:
            positions = segment.rows_read + 1 + np.arange(CHUNK)
            angles = positions[:, None] * self._frequencies
            rows = self._front_end.rows(unread[: needed - 1]) * np.float32(self._width**0.5)
            rows += np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
            windows.append(np.concatenate([segment.overlap, rows]))
            segment.overlap = rows[-_OVERLAP:]
            segment.rows_read += CHUNK
            unread = unread[CHUNK * self._front_end.shift :]
        segment.unread = unread.copy()
        return windows

    def _decode(self, streams: Sequence[Stream], encoded: Floats, weights: Floats) -> None:
        """Name the tokens that fire in one window of each stream."""
        chunk = slice(HISTORY, HISTORY + CHUNK)
        segments = [stream.segment for stream in streams]
        vectors, fired = _integrate(segments, encoded[:, chunk], weights[:, chunk])
        counts = fired.sum(axis=1)
        # Padding would end up in the caches, so streams go together only with equal counts.
        for count in set(counts.tolist()) - {0}:
            rows = np.flatnonzero(counts == count)
            inputs = (
                encoded[rows],
                np.full(len(rows), _WINDOW, np.int32),
                vectors[rows][fired[rows]].reshape(len(rows), count, -1),
                np.full(len(rows), count, np.int32),
            )
            ids, logprobs = self._decoder.run(
                [streams[row].slot for row in rows], dict(zip(DECODER_INPUTS, inputs, strict=True))
            )
            for row, best, scores in zip(rows, ids[..., 0], logprobs[..., 0], strict=True):
                segments[row].tokens += [
                    Token(index, logprob=logprob)
                    for index, logprob in zip(best.tolist(), scores.tolist(), strict=True)
                    if index != _BLANK
                ]


def _integrate(
    segments: Sequence[_Segment], encoded: Floats, weights: Floats
) -> tuple[Floats, Array]:
    """Return each row's sum so far, [streams, rows, width], and whether it completes a token."""
    vector = np.stack([segment.vector for segment in segments])
    total = np.array([[segment.weight] for segment in segments], np.float32)
    vectors, fired = np.empty_like(encoded), np.empty(weights.shape, bool)
    for row in range(encoded.shape[1]):
        weight, hidden = weights[:, row, None], encoded[:, row]
        fires = total + weight >= 1
        vectors[:, row] = vector + np.where(fires, 1 - total, weight) * hidden
        fired[:, row] = fires[:, 0]
        total = total + (weight - fires)
        vector = np.where(fires, total * hidden, vectors[:, row])
    for segment, own_vector, own_total in zip(segments, vector, total, strict=True):
        segment.vector, segment.weight = own_vector.copy(), float(own_total[0])
    return vectors, fired


load = OnlineParaformer
