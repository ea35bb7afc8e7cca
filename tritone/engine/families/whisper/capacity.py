"""How many segments one batch may hold, by the memory that they need."""

from dataclasses import dataclass

from tritone.engine.families.whisper.spec import WINDOW_POSITIONS, Spec
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.memory import rows_within_scratch

_CPU_CACHE_BYTES = 128 << 20  # for the keys and values of one batch
_GPU_CACHE_BYTES = 2 << 30  # for each thread that reads
_ELEMENT_BYTES = {"int8": 1, "fp16": 2, "fp32": 4}
_LONGEST_ROW = 4096  # positions of audio and columns of text, in a greedy search
_HEAD_WIDTH = 64  # of the encoder, in every published Whisper


@dataclass(frozen=True)
class Capacity:
    spec: Spec
    runtime: Runtime

    @property
    def cached_positions(self) -> int:
        spec = self.spec
        position_bytes = 2 * spec.decoder_layers * spec.width * _ELEMENT_BYTES[spec.precision]
        cache_bytes = _GPU_CACHE_BYTES if self.runtime.pads_batches else _CPU_CACHE_BYTES
        return min(cache_bytes // position_bytes, self.runtime.max_batch_size * _LONGEST_ROW)

    @property
    def audio_positions(self) -> int:
        """The most in any batch."""
        return max(length * self.rows(length) for length in range(1, WINDOW_POSITIONS + 1))

    def rows(self, positions: int, columns: int = 0) -> int:
        """For segments with so many positions of audio, and columns of text set aside for them."""
        rows = min(self.runtime.max_batch_size, self.cached_positions // (positions + columns))
        if self.runtime.pads_batches:  # only then does the encoder take the batch at once
            heads = max(1, self.spec.width // _HEAD_WIDTH)
            element_bytes = _ELEMENT_BYTES[self.spec.precision]
            rows = min(rows, rows_within_scratch(heads, positions, element_bytes))
        return max(rows, 1)
