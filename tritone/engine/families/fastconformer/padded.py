"""Parakeet on a GPU: segments are packed into rows of 30 s, so a batch has one of a few shapes.

In a transducer's greedy search the encoder's output, the decoder's state and the scores stay on
the device. The host only learns each step's choice, and says which frames come next.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.fastconformer.decoding import Excerpt, ExcerptDecoder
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
from tritone.engine.runtime.memory import in_halves, is_out_of_memory
from tritone.engine.runtime.turns import Slicer
from tritone.engine.types import Token

# ONNX Runtime keeps eight cuDNN plans for a convolution. A row takes 140 MB of scratch memory in
# fp16, most of it in the subsampling, and sixteen fill a large GPU.
_ROWS = (1, 2, 3, 4, 6, 8, 12, 16)
_LEAST_SEARCHED = 8  # segments; fewer take no less time


class PaddedDecoder(ExcerptDecoder):
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime, layout: Padded) -> None:
        super().__init__(folder, spec, runtime)
        self._runtime, self._bins, self._gap = runtime, spec.bins, layout.gap
        self.encoder = FixedNetwork(runtime, folder / ENCODER)
        self.greedy = None
        if isinstance(self.search, RecurrentSearch):
            self.greedy = DeviceSearch(folder, spec, runtime, self.search)
        self._slicer = Slicer()
        self._shapes = list(self._plan_shapes())

    def _decode(self, excerpts: Sequence[Excerpt]) -> list[Sequence[Token]]:
        def decode_batch(indices: Sequence[int]) -> list[Sequence[Token]]:
            return self._decode_batch([excerpts[index] for index in indices])

        heard: dict[int, Sequence[Token]] = {}
        for batch in self._batches(excerpts):
            heard.update(zip(batch, in_halves(decode_batch, batch), strict=True))
        return [heard[index] for index in range(len(excerpts))]

    def _plan_shapes(self) -> Iterator[int]:
        """Those that fit into memory, so that no caller waits for a plan or a capture."""
        for rows in _ROWS:
            try:
                self.encoder.run(self._blank(rows))
            except Exception as error:
                if rows == 1 or not is_out_of_memory(error):
                    raise
                return
            yield rows
            if rows >= self._runtime.max_batch_size:
                return

    def _batches(self, excerpts: Sequence[Excerpt]) -> Iterator[list[int]]:
        """The longest go first: they pack best so, and a search lasts as long as its longest."""
        waiting = sorted(range(len(excerpts)), key=lambda index: -excerpts[index].length)
        while waiting:
            rows, batch, later = _Rows(self._gap), list[int](), list[int]()
            fitting = self._slicer.most_rows(MOST_FRAMES)
            most_rows = max(count for count in self._shapes if count <= fitting)
            for index in waiting:
                has_room = len(batch) < self._runtime.max_batch_size
                if has_room and rows.put(_frames(excerpts[index]), most_rows) is not None:
                    batch.append(index)
                else:
                    later.append(index)
            yield batch
            waiting = later

    def _lay_out(self, batch: Sequence[Excerpt]) -> tuple[Integers, dict[str, Floats]]:
        """Each excerpt's first frame among those of all the rows, and the encoder's inputs."""
        rows = _Rows(self._gap)
        places = np.array([rows.put(_frames(each), len(batch)) for each in batch], np.int64)
        inputs = self._blank(next(count for count in self._shapes if count >= len(rows.used)))
        features, segments = inputs["features"].reshape(-1, self._bins), inputs["segments"].ravel()
        for number, (each, place) in enumerate(zip(batch, places * SUBSAMPLING, strict=True), 1):
            features[place : place + each.length] = each.features()
            segments[place : place + each.length] = number
        return places, inputs

    def _blank(self, rows: int) -> dict[str, Floats]:
        shape = rows, MOST_FRAMES * SUBSAMPLING
        features = np.zeros((*shape, self._bins), np.float32)
        return {"features": features, "segments": np.zeros(shape, np.float32)}

    def _decode_batch(self, batch: Sequence[Excerpt]) -> list[Sequence[Token]]:
        places, inputs = self._lay_out(batch)
        heard: dict[int, Sequence[Token]] = {}
        with self._slicer.slice(len(inputs["features"]), MOST_FRAMES):
            rows, frames, width = (encoded := self.encoder.run(inputs)["encoded"]).shape
            encoded = encoded.view((rows * frames, width))
            if self.greedy and (own := [n for n, each in enumerate(batch) if each.beam.width == 1]):
                found = self.greedy.search([batch[n] for n in own], places[own], encoded)
                heard.update(
                    (n, tokens) for n, tokens in zip(own, found, strict=True) if tokens is not None
                )
            others = [n for n in range(len(batch)) if n not in heard]
            fetched = encoded.read() if others else np.empty(0, np.float32)
        if others:  # a wide beam takes long, so others may use the device between its steps
            parts = [fetched[places[n] :][: _frames(batch[n])] for n in others]
            searched = self._search_on_host([batch[n] for n in others], parts)
            heard.update(zip(others, searched, strict=True))
        return [heard[n] for n in range(len(batch))]


class _Rows:
    """Puts each segment into the first row that has room for it."""

    def __init__(self, gap: int) -> None:
        self._gap = gap
        self.used: list[int] = []

    def put(self, frames: int, most_rows: int) -> int | None:
        """Its first frame among those of all the rows, or None if that would take another row."""
        fitting = (row for row, used in enumerate(self.used) if used + frames <= MOST_FRAMES)
        if (row := next(fitting, len(self.used))) == most_rows:
            return None
        self.used += [0] * (row == len(self.used))
        first, self.used[row] = self.used[row], self.used[row] + frames + self._gap
        return row * MOST_FRAMES + first


class DeviceSearch:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime, host: RecurrentSearch) -> None:
        self.step = FixedNetwork(runtime, folder / GREEDY_STEP)
        self._host, self._most = host, runtime.max_batch_size
        widths = 1, spec.state_width, spec.state_width
        self._buffers = cache(
            lambda rows: [Buffer.zeros(runtime, (rows, width), np.float32) for width in widths]
        )

    def search(
        self, batch: Sequence[Excerpt], origins: Integers, encoded: Buffer
    ) -> list[list[Token] | None]:
        """`origins` are the excerpts' first frames in `encoded`.

        The few that come upon a token which `ScriptFilter` may replace are left to the host.
        """
        rows = bucket(len(batch), self._most, _LEAST_SEARCHED)
        penalties, first, second = self._buffers(rows)
        penalties.write(padded(np.array([[each.beam.blank_penalty] for each in batch]), rows))
        first.write(np.tile(self._host.first_state, (rows, 1)))
        inputs = {"encoded": encoded, "blank_penalty": penalties}
        # A step never overwrites the state that it reads, so a new plan may run it several times.
        states = itertools.cycle([(first, second), (second, first)])

        def step(unfinished: Integers, places: Integers) -> Choice:
            cursors, (before, after) = np.zeros(rows, np.int64), next(states)
            cursors[unfinished] = places
            outputs = self.step.run(
                {**inputs, "cursor": cursors, "state": before}, {"next_state": after}
            )
            ids, logprobs, durations = outputs["choice"].read()[unfinished].T
            return ids.astype(np.int64), logprobs, durations.astype(np.int64)

        stops, scripts = origins + list(map(_frames, batch)), self._host.scripts
        return [
            None if scripts.objects_to([token.id for token in own], each.beam.language) else own
            for each, own in zip(
                batch, self._host.follow(step, origins, origins.copy(), stops), strict=True
            )
        ]


def _frames(excerpt: Excerpt) -> int:
    return -(-excerpt.length // SUBSAMPLING)
