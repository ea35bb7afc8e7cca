"""Reads stretches of frames once: normalizes and encodes them, and searches for their tokens."""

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
from tritone.engine.types import Token

# The audio that shares one pass. On a CPU more gains nothing, and takes memory.
_CPU_SECONDS, _GPU_SECONDS = 30, 600


class Excerpt(NamedTuple):
    frames: Frames  # of the whole segment
    first: int
    stop: int
    beam: Beam  # says how to search
    final: bool = True


class Reader:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self.search = load_search(folder, spec, runtime)
        self._encoder = runtime.session(folder / ENCODER)
        self._most_frames = FRAME_RATE * (_CPU_SECONDS if runtime.gpu is None else _GPU_SECONDS)

    def read(self, excerpts: Sequence[Excerpt]) -> list[list[Token]]:
        """The tokens' times count from the start of the segment."""
        beams = [each.beam.fresh() for each in excerpts]
        features = [standardized(each.frames[each.first : each.stop]) for each in excerpts]
        self.search.advance(beams, self.encode(features))
        return [
            [
                token.within((each.stop - each.first) / FRAME_RATE).shifted(each.first / FRAME_RATE)
                for token in self.search.best(beam, each.final).tokens
            ]
            for beam, each in zip(beams, excerpts, strict=True)
        ]

    def encode(self, features: Sequence[Frames]) -> list[Floats]:
        encoded = []
        for batch in constrained_batches(features, self._most_frames, strict=False):
            lengths = np.array([0, *map(len, batch)])
            bounds = np.cumsum(-(-lengths // SUBSAMPLING))
            inputs = {"features": np.concatenate(batch), "feature_bounds": np.cumsum(lengths)}
            [rows] = self._encoder.run(None, inputs | {"bounds": bounds})
            encoded += np.split(rows, bounds[1:-1])
        return encoded
