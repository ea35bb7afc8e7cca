"""FunASR's SenseVoice: greedy CTC over a segment, behind four tags that describe it."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.funasr.front_end import (
    SYMBOLS,
    Batcher,
    FrontEnd,
    read_metadata,
    stacked,
)
from tritone.engine.families.segment import Segment
from tritone.engine.families.sensevoice.traits import GRAPH, languages_of, traits, vocabulary
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.runtime import Array, Runtime
from tritone.engine.text.symbols import read_symbols
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

Queries = tuple[int, int]  # the ids that ask for a language and for numbers as words or digits

_TAGS = 4  # language, emotion, event and normalisation


class SenseVoice(WholeSegments[Queries]):
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__(traits(folder).filterbank, vocabulary(folder))
        self._batcher = Batcher(runtime)
        self._session = runtime.session(folder / GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._metadata = read_metadata(folder)
        self._front_end = FrontEnd.of(self._metadata)
        self._languages = languages_of(self._metadata)
        self._symbols = read_symbols(folder / SYMBOLS)
        self._blank = int(self._metadata.get("blank_id", 0))

    def begin(self, options: Options) -> Queries:
        language = options.spoken_language if options.spoken_language in self._languages else "auto"
        numbers = "with_itn" if options.itn else "without_itn"
        return int(self._metadata[f"lang_{language}"]), int(self._metadata[numbers])

    def decode(self, segments: Sequence[Segment[Queries]]) -> list[Hypothesis]:
        rows = [self._front_end.segment_rows(segment.frames) for segment in segments]
        asked = [(own, segment.stream) for own, segment in zip(rows, segments, strict=True)]
        return self._batcher.read(rows, lambda batch: self._read_batch([asked[n] for n in batch]))

    def _read_batch(self, asked: Sequence[tuple[Floats, Queries]]) -> list[Hypothesis]:
        rows, queries = zip(*asked, strict=True)
        padded, lengths = stacked(rows)
        inputs = padded, lengths, *np.array(queries, np.int32).T.copy()
        ids, logprobs, *_ = self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))
        return [
            self._hypothesis(ids[row, :stop, 0], logprobs[row, :stop, 0])
            for row, stop in enumerate(_TAGS + lengths)
        ]

    def _hypothesis(self, ids: Array, logprobs: Floats) -> Hypothesis:
        language, emotion, event, _ = (self._symbols[index].strip("<|>") for index in ids[:_TAGS])
        ids, logprobs = ids[_TAGS:], logprobs[_TAGS:]
        changes = np.flatnonzero(np.diff(ids, prepend=-1, append=-1)).tolist()
        seconds = self._front_end.row_seconds
        tokens = [
            Token(
                int(ids[first]), first * seconds, stop * seconds, float(logprobs[first:stop].max())
            )
            for first, stop in pairwise(changes)
            if ids[first] != self._blank
        ]
        tags = {"emotion": emotion, "event": event}
        return Hypothesis(tokens, language if language in self._languages else None, tags)


load = SenseVoice
