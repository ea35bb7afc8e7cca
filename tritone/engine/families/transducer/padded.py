"""A non-streaming encoder on a GPU, in no more shapes than cuDNN's plans are kept for."""

import math
from collections.abc import Callable, Sequence

from tritone.engine.audio import FRAME_RATE, Floats, Frames
from tritone.engine.runtime.memory import in_halves, is_out_of_memory
from tritone.engine.runtime.turns import Slicer

# Takes segments, and the rows and the frames that they are to be padded to.
Encode = Callable[[Sequence[Frames], int, int], list[Floats]]

# For each share of the longest segment, the segments in a small batch and in a large one.
_SHAPES = {1 / 6: (4, 48), 1 / 3: (3, 24), 2 / 3: (1, 12), 1: (1, 8)}


class PaddedEncoder:
    def __init__(self, encode: Encode, longest_seconds: float, max_batch_size: int) -> None:
        """Each shape is run once, so that no caller waits for its plans."""
        self._encode, self._slicer = encode, Slicer()
        self._sizes: dict[int, list[int]] = {}  # of batches, by their frames
        for share, sizes in _SHAPES.items():
            length = math.ceil(share * longest_seconds * FRAME_RATE) + 1
            small, large = (min(size, max_batch_size) for size in sizes)
            self._run([], small, length)
            self._sizes[length] = [small, large] if self._fits(large, length) else [small]

    def __call__(self, segments: Sequence[Frames]) -> list[Floats]:
        """The longest must come first."""
        encoded: list[Floats] = []
        while waiting := segments[len(encoded) :]:
            length, (small, *larger) = self._shapes_for(waiting)
            most = max([small, *(n for n in larger if n <= self._slicer.most_rows(length))])
            encoded += in_halves(self._batch, waiting[:most])
        return encoded

    def _shapes_for(self, batch: Sequence[Frames]) -> tuple[int, list[int]]:
        fitting = (each for each in self._sizes.items() if each[0] >= len(batch[0]))
        return next(fitting, (len(batch[0]), [1]))

    def _batch(self, batch: Sequence[Frames]) -> list[Floats]:
        length, sizes = self._shapes_for(batch)
        size = next((each for each in sizes if each >= len(batch)), len(batch))
        with self._slicer.slice(size, length):
            return self._run(batch, size, length)

    def _run(self, batch: Sequence[Frames], size: int, length: int) -> list[Floats]:
        # icefall sizes its masks by the longest row, so a spare one fills the whole length.
        return self._encode(batch, size + 1, length)

    def _fits(self, size: int, length: int) -> bool:
        try:
            self._run([], size, length)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True
