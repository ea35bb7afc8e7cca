"""A transducer whose encoder reads whole segments."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats, Frames
from tritone.engine.decoding.beam import Beam, Search
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families.segment import Segment
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.traits import traits, vocabulary
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.memory import in_halves, rows_within_scratch
from tritone.engine.types import Hypothesis
from tritone_common.protocol.options import Options

_SILENCE = math.log(1e-10)
_FEWEST_FRAMES = 16  # the encoder's first convolutions fail on less than they span
_HEADS = 4  # of its first stack, which attends at half the frame rate


class OfflineTransducer(WholeSegments[Beam]):
    def __init__(
        self, folder: Path, search: Search, normalized: Callable[[Frames], Frames], runtime: Runtime
    ) -> None:
        super().__init__(traits(folder).filterbank, vocabulary(folder))
        self._encoder = runtime.session(folder / layout.ENCODER)
        self._search, self._normalized = search, normalized
        # Padding leaks into a Zipformer's last frames, and one segment already fills a CPU's
        # matrix products. So only a GPU reads segments together.
        self._batch_size = runtime.max_batch_size if runtime.pads_batches else 1

    def begin(self, options: Options) -> Beam:
        return self._search.open(options)

    def hotwords(self, stream: Beam) -> ContextGraph | None:
        return stream.hotwords

    def decode(self, segments: Sequence[Segment[Beam]]) -> list[Hypothesis]:
        order = sorted(range(len(segments)), key=lambda index: -len(segments[index].frames))
        beams = [segment.stream.fresh() for segment in segments]
        encoded: list[Floats] = []
        while waiting := [segments[index].frames for index in order[len(encoded) :]]:
            fitting = rows_within_scratch(_HEADS, len(waiting[0]) // 2 + 1, element_bytes=4)
            encoded += in_halves(self._encode, waiting[: min(self._batch_size, fitting)])
        self._search.advance([beams[index] for index in order], encoded)
        return [
            self._search.best(beam, segment.final)
            for beam, segment in zip(beams, segments, strict=True)
        ]

    def _encode(self, batch: Sequence[Frames]) -> list[Floats]:
        lengths = np.array([max(len(frames), _FEWEST_FRAMES) for frames in batch], np.int64)
        padded = np.full((len(batch), lengths.max(), batch[0].shape[1]), _SILENCE, np.float32)
        for row, frames in zip(padded, batch, strict=True):
            row[: len(frames)] = frames
        encoded, counts = self._encoder.run(
            None, {"x": self._normalized(padded), "x_lens": lengths}
        )
        return [row[:count] for row, count in zip(encoded, counts, strict=True)]
