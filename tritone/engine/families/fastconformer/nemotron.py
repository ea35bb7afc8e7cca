"""Nemotron as a `Model`: a cache-aware encoder that reads a chunk at a time.

The caches start empty in each segment. Through 24 layers they reach back more than two minutes,
so a node that took over a stream could not rebuild them from the audio that is replayed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.decoding.beam import Beam
from tritone.engine.families.chunked_segments import ChunkedSegments, Chunking
from tritone.engine.families.fastconformer.search import load_search
from tritone.engine.families.fastconformer.spec import CAUSAL_LEAD, ENCODER, SUBSAMPLING, Spec
from tritone.engine.runtime import Array, Runtime
from tritone.engine.types import Hypothesis
from tritone_common.protocol.languages import AUTO

_LANGUAGE_TOKEN = re.compile(r"<([a-z]{2})(-[A-Za-z]{2})?>")


class Nemotron(ChunkedSegments):
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        lead = np.zeros((CAUSAL_LEAD, spec.bins), np.float32)
        chunking = Chunking(spec.window, spec.chunk * SUBSAMPLING, spec.window, lead)
        super().__init__(folder / ENCODER, load_search(folder, spec, runtime), chunking, runtime)
        self._prompts = spec.prompts
        self._only_language = spec.languages[0] if len(spec.languages) == 1 else None
        tags = enumerate(map(_LANGUAGE_TOKEN.fullmatch, spec.symbols))
        self._languages = {token: tag[1] for token, tag in tags if tag}

    def inputs(self, beams: Sequence[Beam], chunks: Frames) -> dict[str, Array]:
        inputs: dict[str, Array] = {
            "x": chunks,
            "start": np.array([beam.frames for beam in beams], np.int64),
        }
        if self._prompts:
            inputs["prompt"] = np.array([self._prompt(beam.language) for beam in beams], np.int64)
        return inputs

    def answer(self, beam: Beam, final: bool) -> Hypothesis:
        heard = super().answer(beam, final)
        named = (self._languages[each.id] for each in heard.tokens if each.id in self._languages)
        given = beam.language and beam.language.partition("-")[0]
        tokens = [each for each in heard.tokens if each.id not in self._languages]
        return replace(heard, tokens=tokens, language=given or next(named, self._only_language))

    def _prompt(self, tag: str | None) -> int:
        names = (tag, tag.partition("-")[0], AUTO) if tag else (AUTO,)
        return next(self._prompts[name] for name in names if name in self._prompts)
