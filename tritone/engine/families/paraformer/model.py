"""FunASR's non-streaming Paraformer, which finds all of a segment's tokens in one pass."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from tritone.engine.audio import Floats
from tritone.engine.families.funasr.front_end import (
    SYMBOLS,
    Batcher,
    FrontEnd,
    read_metadata,
    stacked,
)
from tritone.engine.families.paraformer.traits import END, GRAPH, traits, vocabulary
from tritone.engine.families.segment import Segment
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.runtime import Runtime
from tritone.engine.text.symbols import read_symbols
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

_PEAK = 1 - 1e-4
_PEAKS_PER_ROW = 3
_LONGEST_TOKEN_SECONDS = 0.6  # the rest of the time until the next token is a pause
_FATAL_ONLY = 4
# The exported graph trips over its own empty tensors if a segment has no token. The decoder's
# convolutions then get nothing but their padding, which is a row or so shorter than their kernel.
_NO_TOKENS = re.compile(
    r"shape: ?\{(\d+,)*0[,}]"
    r"|Conv node.*Invalid input shape: \{(1,)?[12]?\d\}"
    r"|ConstantOfShape node.*(must be >= 0|[Nn]egative)"
)


class Paraformer(WholeSegments[None]):
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__(traits(folder).filterbank, vocabulary(folder))
        self._batcher = Batcher(runtime)
        self._session = runtime.session(folder / GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._front_end = FrontEnd.of(read_metadata(folder))
        self._end = read_symbols(folder / SYMBOLS).index(END)
        self._quietly = ort.RunOptions()
        self._quietly.log_severity_level = _FATAL_ONLY

    def begin(self, options: Options) -> None:
        return None

    def decode(self, segments: Sequence[Segment[None]]) -> list[Hypothesis]:
        rows = [self._front_end.segment_rows(segment.frames) for segment in segments]
        return self._batcher.read(rows, lambda batch: self._read_batch([rows[n] for n in batch]))

    def _read_batch(self, rows: Sequence[Floats]) -> list[Hypothesis]:
        feeds = dict(zip(self._inputs, stacked(rows), strict=True))
        try:
            ids, logprobs, counts, *timing = self._session.run(None, feeds, self._quietly)
        except (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException) as error:
            if not _NO_TOKENS.search(str(error)):
                raise
            if len(rows) == 1:
                return [Hypothesis()]
            return [self._read_batch([own])[0] for own in rows]
        hypotheses = []
        for row, count in enumerate(counts):
            best = [*ids[row, : int(count), 0].tolist(), self._end]
            scored = zip(best[: best.index(self._end)], logprobs[row, :, 0].tolist(), strict=False)
            tokens = [Token(index, logprob=logprob) for index, logprob in scored]
            hypotheses.append(Hypothesis(self._timed(tokens, timing[1][row]) if timing else tokens))
        return hypotheses

    def _timed(self, tokens: list[Token], peaks: Floats) -> list[Token]:
        """Each token lies between two peaks. With any other number of them, none is trusted."""
        times = np.flatnonzero(peaks > _PEAK) * self._front_end.row_seconds / _PEAKS_PER_ROW
        if len(times) != len(tokens) + 1:
            return tokens
        return [
            token._replace(start=start, end=min(end, start + _LONGEST_TOKEN_SECONDS))
            for token, (start, end) in zip(tokens, pairwise(times.tolist()), strict=True)
        ]


load = Paraformer
