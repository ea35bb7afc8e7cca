"""Reads stretches of frames once: normalizes and encodes them, and searches for their tokens."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from more_itertools import constrained_batches

from tritone.engine.audio import FRAME_RATE, Floats, Frames
from tritone.engine.audio.filterbank import standardized
from tritone.engine.decoding.beam import Beam
from tritone.engine.families.fastconformer.search import load_search
from tritone.engine.families.fastconformer.spec import ENCODER, SUBSAMPLING, Spec
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.memory import in_halves
from tritone.engine.types import Token

_MOST_FRAMES = 60 * FRAME_RATE  # that share one pass; more gains nothing, and takes memory


class Excerpt(NamedTuple):
    frames: Frames  # of the whole segment
    first: int
    stop: int
    beam: Beam  # says how to search
    final: bool = True

    @property
    def length(self) -> int:
        return self.stop - self.first

    def features(self) -> Frames:
        return standardized(self.frames[self.first : self.stop])


class ExcerptDecoder(ABC):
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self.search = load_search(folder, spec, runtime)

    @abstractmethod
    def _decode(self, excerpts: Sequence[Excerpt]) -> list[Sequence[Token]]:
        """The tokens' times count from the start of the excerpt."""

    def decode(self, excerpts: Sequence[Excerpt]) -> list[list[Token]]:
        """The tokens' times count from the start of the segment."""
        return [
            [
                token.within(each.length / FRAME_RATE).shifted(each.first / FRAME_RATE)
                for token in tokens
            ]
            for each, tokens in zip(excerpts, self._decode(excerpts), strict=True)
        ]

    def _search_on_host(
        self, excerpts: Sequence[Excerpt], encoded: Sequence[Floats]
    ) -> list[Sequence[Token]]:
        beams = [each.beam.fresh() for each in excerpts]
        self.search.advance(beams, encoded)
        return [
            self.search.best(beam, each.final).tokens
            for beam, each in zip(beams, excerpts, strict=True)
        ]


class PackedDecoder(ExcerptDecoder):
    """Lays the excerpts end to end, so that nothing is padded."""

    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        super().__init__(folder, spec, runtime)
        self._encoder = runtime.session(folder / ENCODER)

    def _decode(self, excerpts: Sequence[Excerpt]) -> list[Sequence[Token]]:
        return self._search_on_host(excerpts, self.encode([each.features() for each in excerpts]))

    def encode(self, features: Sequence[Frames]) -> list[Floats]:
        batches = constrained_batches(features, _MOST_FRAMES, strict=False)
        return [rows for batch in batches for rows in in_halves(self._encode_batch, batch)]

    def _encode_batch(self, batch: Sequence[Frames]) -> list[Floats]:
        lengths = np.array([0, *map(len, batch)])
        bounds = np.cumsum(-(-lengths // SUBSAMPLING))
        inputs = {"features": np.concatenate(batch), "feature_bounds": np.cumsum(lengths)}
        [rows] = self._encoder.run(None, inputs | {"bounds": bounds})
        return np.split(rows, bounds[1:-1])
