"""A transducer whose encoder reads a chunk at a time and keeps its caches in the slot pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.families.seam import Hypothesis, Step
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.search import Beam, Search
from tritone.engine.options import Options
from tritone.engine.runtime import Runtime
from tritone.engine.slots import Slot, SlotPool, rounds


@dataclass(eq=False)
class Stream:
    beam: Beam
    slot: Slot
    unread: Frames


class StreamingTransducer:
    def __init__(self, folder: Path, model: layout.Description, runtime: Runtime) -> None:
        self._encoder = SlotPool(runtime, folder / layout.ENCODER)
        self._search = Search(folder, model, runtime)
        self._window, self._shift = model.window, model.shift
        self._max_batch_size = runtime.max_batch_size
        self._no_frames = np.zeros((0, model.bins), np.float32)

    def open(self, options: Options) -> Stream:
        return Stream(self._search.open(options), self._encoder.take(), self._no_frames)

    def advance(self, steps: Sequence[Step[Stream]]) -> list[Hypothesis | None]:
        answers: list[Hypothesis | None] = [None] * len(steps)
        for indices in rounds(steps):
            for step in (steps[index] for index in indices):
                step.state.unread = np.concatenate([step.state.unread, step.frames])
            self._read([steps[index].state for index in indices])
            for index in indices:
                answers[index] = self._answer(steps[index])
        return answers

    def close(self, state: Stream) -> None:
        self._encoder.give_back(state.slot)

    def _read(self, streams: Sequence[Stream]) -> None:
        # Like sherpa-onnx, wait for one frame beyond the window.
        while ready := [stream for stream in streams if len(stream.unread) > self._window]:
            ready.sort(key=lambda stream: -len(stream.unread))  # so that the last batches are full
            batch = ready[: self._max_batch_size]
            chunks = np.stack([stream.unread[: self._window] for stream in batch])
            [encoded] = self._encoder.run([stream.slot for stream in batch], {"x": chunks})
            self._search.advance([stream.beam for stream in batch], list(encoded))
            for stream in batch:
                stream.unread = stream.unread[self._shift :]

    def _answer(self, step: Step[Stream]) -> Hypothesis | None:
        stream = step.state
        answer = self._search.best(stream.beam) if step.last or step.partial else None
        if step.last:
            stream.beam, stream.unread = stream.beam.fresh(), self._no_frames
            stream.slot.zero()
        return answer
