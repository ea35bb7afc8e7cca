"""FunASR's front end, which stacks frames into rows, and the batches of those rows."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tritone.engine.audio import FRAME_RATE, Floats, Frames
from tritone.engine.audio.filterbank import Filterbank, kaldi_filterbank
from tritone.engine.runtime import Array, Runtime
from tritone.engine.runtime.memory import in_halves, rows_within_scratch
from tritone.engine.runtime.turns import Slicer
from tritone.engine.types import Hypothesis

Metadata = Mapping[str, str]

SYMBOLS = "tokens.txt"
BINS = 80

METADATA = "metadata.json"
_MOST_PADDING = 0.25  # of a batch's longest segment
_HEADS = 4  # of the published models' attention


def filterbank(metadata: Metadata, padding: int = 0) -> Filterbank:
    scale = 1 if metadata.get("normalize_samples") == "1" else 32768
    return kaldi_filterbank(
        window="hamming", snip_edges=True, high_freq=0, sample_scale=scale, padding=padding
    )


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Stacks neighbouring frames into rows at a lower rate, and normalises them."""

    window: int
    shift: int
    negated_mean: Floats
    inverse_deviation: Floats

    @classmethod
    def of(cls, metadata: Metadata) -> "FrontEnd":
        mean, deviation = (
            np.array(metadata[key].split(","), np.float32) for key in ("neg_mean", "inv_stddev")
        )
        window, shift = int(metadata["lfr_window_size"]), int(metadata["lfr_window_shift"])
        if not len(mean) == len(deviation) == window * BINS:
            raise ValueError(f"its statistics are not those of {window} frames of {BINS} bins")
        return cls(window, shift, mean, deviation)

    @property
    def row_seconds(self) -> float:
        return self.shift / FRAME_RATE

    def rows(self, frames: Frames) -> Floats:
        """A row for each whole window of the frames: [rows, window * bins]."""
        starts = np.arange(0, len(frames) - self.window + 1, self.shift)
        joined = frames[starts[:, None] + np.arange(self.window)].reshape(len(starts), -1)
        return np.asarray((joined + self.negated_mean) * self.inverse_deviation, np.float32)

    def segment_rows(self, frames: Frames) -> Floats:
        """A row centred on every `shift`th frame, with the edge frames repeated."""
        before = (self.window - 1) // 2
        return self.rows(np.pad(frames, ((before, self.window - 1 - before), (0, 0)), "edge"))


class Batcher:
    """Shares segments out into batches of like length.

    Padding leaks into these graphs' results. On the CPU, where one segment already fills the core
    and finals must not depend on other streams, each therefore goes alone.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._slicer = runtime, Slicer()

    def read(
        self, rows: Sequence[Floats], work: Callable[[Sequence[int]], list[Hypothesis]]
    ) -> list[Hypothesis]:
        """`work` reads one batch, which it is given as indices of `rows`."""
        if not self._runtime.pads_batches:
            return [work([index])[0] for index in range(len(rows))]
        found: dict[int, Hypothesis] = {}
        waiting = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        while waiting:
            longest = len(rows[waiting[0]])
            fitting = rows_within_scratch(_HEADS, longest, element_bytes=4)
            size = min(self._runtime.max_batch_size, fitting, self._slicer.most_rows(longest))
            least = longest * (1 - _MOST_PADDING)
            batch = [index for index in waiting[:size] if len(rows[index]) >= least]
            del waiting[: len(batch)]
            with self._slicer.slice(len(batch), longest):
                found.update(zip(batch, in_halves(work, batch), strict=True))
        return [found[index] for index in range(len(rows))]


def stacked(rows: Sequence[Floats]) -> tuple[Floats, Array]:
    """A batch's padded rows and its lengths."""
    lengths = np.array(list(map(len, rows)), np.int32)
    padded = np.zeros((len(rows), lengths.max(), rows[0].shape[1]), np.float32)
    for place, own in zip(padded, rows, strict=True):
        place[: len(own)] = own
    return padded, lengths


def read_metadata(folder: Path) -> Metadata:
    metadata: Metadata = json.loads((folder / METADATA).read_text("utf-8"))
    return metadata
