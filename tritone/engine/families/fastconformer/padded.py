"""Parakeet in a few fixed shapes, for `Runtime.fixed_shapes`. It has never run on a GPU.

In a transducer's greedy search the encoder's output, the decoder's state and the scores stay on
the device. The host only learns each turn's choice, and says which frames come next.
"""

import itertools
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from more_itertools import chunked, map_reduce

from tritone.engine.audio import Floats
from tritone.engine.families.fastconformer.reading import Excerpt, Reader
from tritone.engine.families.fastconformer.search import Choice, Integers, RecurrentSearch
from tritone.engine.families.fastconformer.spec import (
    ENCODER,
    GREEDY_STEP,
    MOST_FRAMES,
    SUBSAMPLING,
    Padded,
    Spec,
)
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, bucket, padded
from tritone.engine.runtime.memory import in_halves, rows_within_scratch
from tritone.engine.types import Token

_LEAST_FRAMES = MOST_FRAMES // 8  # so there are four lengths
_SCORE_BYTES = 3 * 4  # a score by content and two by distance, in fp32 at most


class PaddedReader(Reader):
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime, layout: Padded) -> None:
        super().__init__(folder, spec, runtime)
        self._runtime, self._bins, self._heads = runtime, spec.bins, layout.heads
        self.encoder = FixedNetwork(runtime, folder / ENCODER)
        self.greedy = None
        if isinstance(self.search, RecurrentSearch):
            self.greedy = DeviceSearch(folder, spec, runtime, self.search)

    def hear(self, excerpts: Sequence[Excerpt]) -> list[Sequence[Token]]:
        def hear_batch(frames: int, indices: Sequence[int]) -> list[Sequence[Token]]:
            batch = [excerpts[index] for index in indices]
            return self._runtime.call(lambda: self._hear_batch(batch, frames))

        heard: dict[int, Sequence[Token]] = {}
        alike = map_reduce(range(len(excerpts)), lambda index: self._kind(excerpts[index]))
        for (frames, _), indices in alike.items():
            for batch in chunked(indices, self._most_rows(frames)):
                heard.update(zip(batch, in_halves(partial(hear_batch, frames), batch), strict=True))
        return [heard[index] for index in range(len(excerpts))]

    def _kind(self, excerpt: Excerpt) -> tuple[int, bool]:
        """What a batch has in common: its padded length, and whether its search is greedy."""
        return bucket(_frames(excerpt), MOST_FRAMES, _LEAST_FRAMES), excerpt.beam.width == 1

    def _most_rows(self, frames: int) -> int:
        fitting = rows_within_scratch(self._heads, frames, _SCORE_BYTES)
        return min(fitting, self._runtime.max_batch_size)

    def _hear_batch(self, batch: Sequence[Excerpt], frames: int) -> list[Sequence[Token]]:
        features = np.zeros((len(batch), frames * SUBSAMPLING, self._bins), np.float32)
        exists = np.zeros(features.shape[:2], np.float32)
        for row, each in enumerate(batch):
            features[row, : each.length], exists[row, : each.length] = each.features(), 1
        rows = bucket(len(batch), self._most_rows(frames))
        inputs = {"features": padded(features, rows), "exists": padded(exists, rows)}
        encoded = self.encoder.run(inputs)["encoded"]
        if self.greedy and batch[0].beam.width == 1:
            return list(self.greedy.search(batch, encoded))
        own = [row[: _frames(each)] for each, row in zip(batch, encoded.read(), strict=False)]
        return self._search_on_host(batch, own)


class DeviceSearch:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime, host: RecurrentSearch) -> None:
        self.step = FixedNetwork(runtime, folder / GREEDY_STEP)
        self._host, self._tokens = host, len(spec.symbols)
        widths = self._tokens, spec.state_width, spec.state_width
        self._buffers = cache(
            lambda rows: [Buffer.zeros(runtime, (rows, width), np.float32) for width in widths]
        )

    def search(self, batch: Sequence[Excerpt], encoded: Buffer) -> list[list[Token]]:
        rows, frames, width = encoded.shape
        penalties, first, second = self._buffers(rows)
        penalties.write(padded(np.stack([self._penalties(each) for each in batch]), rows))
        first.write(np.tile(self._host.first_state, (rows, 1)))
        inputs = {"encoded": encoded.view((rows * frames, width)), "penalties": penalties}
        # A turn never overwrites the state that it reads, so a new plan may run it several times.
        states = itertools.cycle([(first, second), (second, first)])

        def turn(unfinished: Integers, places: Integers) -> Choice:
            cursors, (before, after) = np.zeros(rows, np.int64), next(states)
            cursors[unfinished] = places
            outputs = self.step.run(
                {**inputs, "cursor": cursors, "state": before}, {"next_state": after}
            )
            ids, logprobs, durations = outputs["choice"].read()[unfinished].T
            return ids.astype(np.int64), logprobs, durations.astype(np.int64)

        origins = np.arange(len(batch)) * frames
        return self._host.follow(turn, origins, origins.copy(), origins + list(map(_frames, batch)))

    def _penalties(self, excerpt: Excerpt) -> Floats:
        own = self._host.scripts.penalties(excerpt.beam.language)
        return np.zeros(self._tokens, np.float32) if own is None else own


def _frames(excerpt: Excerpt) -> int:
    return -(-excerpt.length // SUBSAMPLING)
