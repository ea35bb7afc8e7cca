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
from tritone.engine.families.transducer.padded import PaddedEncoder
from tritone.engine.families.transducer.traits import traits, vocabulary
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.runtime import Runtime
from tritone.engine.types import Hypothesis
from tritone_common.protocol.options import Options

_SILENCE = math.log(1e-10)
_FEWEST_FRAMES = 16  # the encoder's first convolutions fail on less than they span


class OfflineTransducer(WholeSegments[Beam]):
    def __init__(
        self, folder: Path, search: Search, normalized: Callable[[Frames], Frames], runtime: Runtime
    ) -> None:
        super().__init__(traits(folder).filterbank, vocabulary(folder))
        self._encoder = runtime.session(folder / layout.ENCODER)
        self._search, self._normalized = search, normalized
        model = layout.Description.read(folder)
        self._bins = model.bins
        # Padding leaks into a Zipformer's last frames, and one segment already fills a CPU's
        # matrix products. So only a GPU reads segments together.
        self._encode_all: Callable[[Sequence[Frames]], list[Floats]] = self._one_by_one
        if runtime.pads_batches:
            most = runtime.max_batch_size
            self._encode_all = PaddedEncoder(self._encode, model.longest_seconds, most)

    def begin(self, options: Options) -> Beam:
        return self._search.open(options)

    def hotwords(self, stream: Beam) -> ContextGraph | None:
        return stream.hotwords

    def decode(self, segments: Sequence[Segment[Beam]]) -> list[Hypothesis]:
        order = sorted(range(len(segments)), key=lambda index: -len(segments[index].frames))
        beams = [segment.stream.fresh() for segment in segments]
        encoded = self._encode_all([segments[index].frames for index in order])
        self._search.advance([beams[index] for index in order], encoded)
        return [
            self._search.best(beam, segment.final)
            for beam, segment in zip(beams, segments, strict=True)
        ]

    def _one_by_one(self, segments: Sequence[Frames]) -> list[Floats]:
        return [self._encode([frames], 1, len(frames))[0] for frames in segments]

    def _encode(self, batch: Sequence[Frames], rows: int, length: int) -> list[Floats]:
        """Spare rows hold silence, of the whole length."""
        lengths = np.maximum([*map(len, batch), *[length] * (rows - len(batch))], _FEWEST_FRAMES)
        padded = np.full((rows, lengths.max(), self._bins), _SILENCE, np.float32)
        for row, frames in enumerate(batch):
            padded[row, : len(frames)] = frames
        encoded, counts = self._encoder.run(
            None, {"x": self._normalized(padded), "x_lens": lengths}
        )
        return [encoded[row, : counts[row]] for row in range(len(batch))]
