"""Whisper in a few fixed shapes, for a GPU.

The encoder's states stay on the device, in a ring. The keys and values of the audio and of the
text are views of one allocation. Rows are padded to a power of two and positions to a multiple of
256, and all padding is masked. Each thread has its own ring and allocation, for one batch at a
time, so live work can use the device between two steps of a file's search.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.capacity import Capacity
from tritone.engine.families.whisper.decoder import MASKED, Batch
from tritone.engine.families.whisper.encoder import Encoded
from tritone.engine.families.whisper.spec import FRAMES_PER_POSITION, WINDOW_POSITIONS
from tritone.engine.runtime import Array
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, bucket, padded
from tritone.engine.runtime.turns import Slicer

_POSITIONS_STEP = 256
_TOKENS_AT_ONCE = 8  # unless there is only one; more are fed in parts
_MOST_COLUMNS = 16_384  # a prompt, a draft, and the widest beam through the longest segment
_SCRATCH = 0  # the ring's place for the padding's states


def most_rows(capacity: Capacity, positions: int, columns: int) -> int:
    """The largest batch that still fits when it is padded."""
    rows = capacity.rows(_padded_positions(positions), _padded_columns(columns, positions))
    return _unpadded(rows, capacity.runtime.max_batch_size)


def _unpadded(rows: int, most: int) -> int:
    """The largest batch of up to so many rows that `bucket` adds none to."""
    return most if rows >= most else 1 << rows.bit_length() - 1


def _padded_positions(count: int) -> int:
    return min(math.ceil(count / _POSITIONS_STEP) * _POSITIONS_STEP, WINDOW_POSITIONS)


def _padded_columns(count: int, positions: int) -> int:
    """Never fewer than the audio's positions, so that a greedy search adds no shapes."""
    return bucket(max(count + _TOKENS_AT_ONCE, _padded_positions(positions)), _MOST_COLUMNS)


class Workspace(threading.local):
    """What one thread keeps on the device during a batch. It is allocated for its first."""

    def __init__(self, capacity: Capacity) -> None:
        spec, runtime = capacity.spec, capacity.runtime
        places = 1 + 2 * capacity.audio_positions  # a segment may be encoded twice
        self.ring = Buffer.zeros(runtime, (places, spec.width), np.float32)
        self.stored = 0
        positions = max(capacity.cached_positions, WINDOW_POSITIONS + _MOST_COLUMNS)
        size = 2 * spec.decoder_layers * positions * spec.width
        self.caches = Buffer.zeros(runtime, (size,), spec.floats)


class FixedNetworks:
    """Serves as the encoder's network and as the decoder."""

    verifies_drafts = False

    def __init__(self, folder: Path, capacity: Capacity) -> None:
        from tritone.engine.families.whisper import fixed_graphs  # which loads the onnx package

        spec, runtime = capacity.spec, capacity.runtime
        self.spec, self.max_rows = spec, runtime.max_batch_size
        self.encoder = FixedNetwork(runtime, fixed_graphs.encoder(folder, spec), folder)
        self.memory = FixedNetwork(runtime, fixed_graphs.memory(folder, spec), folder)
        self.step = FixedNetwork(runtime, fixed_graphs.decoder(folder), folder)
        self.own, self._slicer = Workspace(capacity), Slicer()

    def states(self, inputs: Mapping[str, Array]) -> Array:
        """Encode, and return the places of each segment's states in the ring."""
        rows, count = len(inputs["mel"]), len(inputs["positions"])
        taken = self.own.stored + np.arange(rows * count).reshape(rows, count)
        places = 1 + taken % (self.own.ring.shape[0] - 1)
        self.own.stored += places.size
        first, length = 0, _padded_positions(count)
        while first < rows:
            part = slice(first, first + _unpadded(self._slicer.most_rows(length), self.max_rows))
            self._encode({**inputs, "mel": inputs["mel"][part]}, places[part], length)
            first = part.stop
        return places

    def _encode(self, inputs: Mapping[str, Array], places: Array, length: int) -> None:
        all_rows = bucket(len(places), self.max_rows)
        mel = padded(inputs["mel"], all_rows)
        feeds: dict[str, Array | Buffer] = {
            "mel": _extended(mel, (all_rows, length * FRAMES_PER_POSITION, mel.shape[2])),
            "sources": _extended(inputs["sources"], (length,)),
            "positions": _extended(inputs["positions"], (length,)),
            "bias": _extended(inputs["bias"], (length, 1), MASKED),
            "places": _extended(places, (all_rows, length), _SCRATCH)[..., None],
            "ring": self.own.ring,
        }
        with self._slicer.slice(all_rows, length):
            self.encoder.run(feeds, {"stored": self.own.ring})

    def batch(self, segments: Sequence[Encoded], columns: int) -> Batch:
        return _FixedBatch(self, segments, columns)


class _FixedBatch(Batch):
    def __init__(self, networks: FixedNetworks, segments: Sequence[Encoded], columns: int) -> None:
        spec, length = networks.spec, _padded_positions(max(len(each.bias) for each in segments))
        super().__init__(segments, length)
        self._network, self._heads = networks.step, spec.decoder_heads
        self._all_rows = bucket(len(segments), networks.max_rows)
        self._all_columns = _padded_columns(columns, length)
        self._rows = np.arange(len(segments))  # those that are still being searched

        def views(names: Sequence[str], size: int, first: int) -> dict[str, Buffer]:
            shape = (self._all_rows, spec.decoder_heads, size, spec.head_width)
            return {
                name: networks.own.caches.view(shape, first + index * math.prod(shape))
                for index, name in enumerate(names)
            }

        layers = [f"{part}{index}" for index in range(spec.decoder_layers) for part in "kv"]
        text_size = len(layers) * self._all_rows * self._all_columns * spec.width
        text = views(layers, self._all_columns, first=0)
        audio = views(networks.memory.outputs[:-1], length, first=text_size)
        self._caches = audio | {f"text_{name}": each for name, each in text.items()}
        self._grown = {f"grown_{name}": each for name, each in text.items()}

        places = np.stack([np.resize(each.states, length) for each in segments])
        all_text = networks.own.caches.view((text_size,))
        networks.memory.run(
            {"ring": networks.own.ring, "places": padded(places, self._all_rows), "text": all_text},
            audio | {"cleared": all_text},
        )

    def keep(self, rows: Sequence[int]) -> None:
        super().keep(rows)
        self._rows = self._rows[list(rows)]

    def _aside(self) -> Batch:
        return copy(self)  # it writes the next free column, which this batch will write again

    def _step(self, tokens: Array, positions: Array, bias: Floats) -> list[Array]:
        count, rows, columns = tokens.shape[1], self._all_rows, self._all_columns
        width = 1 if count == 1 else _TOKENS_AT_ONCE
        if self.columns + count + width > columns + 1:
            raise ValueError(f"the text has outgrown its {columns} columns")

        def in_place(part: Array, shape: Sequence[int], filling: float = 0) -> Array:
            whole = np.full((rows, *shape), filling, part.dtype)
            whole[(self._rows, *map(slice, part.shape[1:]))] = part
            return whole

        parts = []
        for first in range(0, count, width):
            fed = slice(first, first + width)
            places = np.moveaxis(np.indices((rows, self._heads, width)), 0, -1)
            inputs = {
                "tokens": in_place(tokens[:, fed], [width]),
                "positions": in_place(positions[:, fed], [width]),
                "text_bias": in_place(bias[:, :, fed], [1, width, columns], MASKED),
                "audio_bias": in_place(self._audio_bias, self._audio_bias.shape[1:]),
                "places": places + np.array([0, 0, self.columns + first]),
            }
            # Writing the same keys to the same places again changes nothing, as a new plan needs.
            outputs = self._network.fetch({**inputs, **self._caches}, self._grown)
            parts.append([each[self._rows] for each in outputs])
        candidates, logprobs, openings, attention = zip(*parts, strict=True)
        return [np.hstack(candidates), np.hstack(logprobs), openings[0], np.dstack(attention)]


def _extended(array: Array, shape: Sequence[int], filling: float = 0) -> Array:
    margins = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
    return np.pad(array, margins, constant_values=filling)
