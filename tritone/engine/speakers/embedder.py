"""Runs the speaker model on each window of a segment."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tritone.engine.audio import (
    FRAME_LENGTH,
    FRAME_RATE,
    SAMPLE_RATE,
    Floats,
    Frames,
    Samples,
    to_samples,
)
from tritone.engine.audio.filterbank import standardized
from tritone.engine.audio.stretches import Stretch
from tritone.engine.runtime import Runtime
from tritone.engine.speakers import telephone
from tritone.engine.speakers.spec import GRAPH, Spec
from tritone.engine.speakers.windows import (
    LONGEST_SECONDS,
    SHORTEST_SECONDS,
    Said,
    audible,
    cut_windows,
)
from tritone.engine.text.words import Word
from tritone_common.protocol.node_protocol import Window

_LEAST_FRAMES = round(SHORTEST_SECONDS * FRAME_RATE)


class Embedder:
    """Each window runs alone, so its embedding does not depend on other callers."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        spec = Spec.of(folder)
        self._is_nemo = spec.framework == "nemo"
        self._session = runtime.session(folder / GRAPH)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._filterbank = spec.filterbank

    def windows(
        self, samples: Samples, words: Sequence[Word], speech: Sequence[Stretch]
    ) -> Iterator[Window]:
        """Their times count from the start of the segment."""
        if not (words and len(samples) >= FRAME_LENGTH):
            return
        is_narrowband = telephone.is_narrowband(samples)
        seconds = len(samples) / SAMPLE_RATE
        windows = list(cut_windows(_timed(words, speech, seconds)))
        spoken = [(each.first / SAMPLE_RATE, each.stop / SAMPLE_RATE) for each in speech]
        for (start, end), bounds in zip(windows, audible(windows, spoken, seconds), strict=True):
            first, stop = map(to_samples, bounds)
            first = max(min(first, stop - FRAME_LENGTH), 0)
            heard = samples[first : max(stop, FRAME_LENGTH)]
            frames = self._filterbank.compute(
                telephone.with_noise(heard, first) if is_narrowband else heard
            )
            embedding = self.embed(frames).astype(np.float16).tobytes()
            yield Window(
                start, end, embedding, is_narrowband, telephone.line(heard) if is_narrowband else ()
            )

    def embed(self, frames: Frames) -> Floats:
        frames = np.resize(frames, (max(len(frames), _LEAST_FRAMES), frames.shape[1]))
        if self._is_nemo:
            values = [standardized(frames).T[None], np.array([len(frames)], np.int64)]
        else:
            values = [(frames - frames.mean(axis=0))[None]]
        # TitaNet's first output scores the speakers that it was trained on.
        outputs = self._session.run(None, dict(zip(self._inputs, values, strict=True)))
        embedding = np.nan_to_num(outputs[-1][0])
        unit: Floats = embedding / max(np.linalg.norm(embedding), 1e-9)
        return unit


def _timed(words: Sequence[Word], speech: Sequence[Stretch], seconds: float) -> list[Said]:
    """For a model without word times, even pieces of the speech stand in."""
    starts = [word.start for word in words if word.start is not None]
    if len(starts) == len(words):
        ends = [*starts[1:], seconds]
        return [
            Said(word.text, start, max(word.end or min(end, start + SHORTEST_SECONDS), start))
            for word, start, end in zip(words, starts, ends, strict=True)
        ]
    first, stop = (speech[0].first, speech[-1].stop) if speech else (0, seconds * SAMPLE_RATE)
    starts = np.arange(first / SAMPLE_RATE, stop / SAMPLE_RATE, LONGEST_SECONDS).tolist()
    return [Said("", start, min(start + LONGEST_SECONDS, stop / SAMPLE_RATE)) for start in starts]
