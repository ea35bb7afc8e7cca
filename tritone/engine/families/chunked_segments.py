"""Serves a model whose encoder reads a chunk at a time and keeps its caches in the slot pool.

Segments do not depend on each other, so those of one recording fill a batch as streams do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.decoding.beam import Beam, Search
from tritone.engine.families.interface import Step, rounds
from tritone.engine.runtime import Array, Runtime
from tritone.engine.runtime.slot_pool import Slot, SlotPool
from tritone.engine.runtime.turns import turn
from tritone.engine.types import Hypothesis
from tritone_common.protocol.options import Options


class Chunking(NamedTuple):
    """In frames."""

    window: int  # of one chunk
    shift: int  # from one chunk to the next
    wanted: int  # that must be at hand for a chunk to be read
    lead: Frames  # what stands before a segment's first
    normalized: Callable[[Frames], Frames] = lambda chunks: chunks


@dataclass(eq=False)
class _Segment:
    beam: Beam
    unread: Frames
    slot: Slot | None = None  # held from its first chunk to its last
    closed: bool = False


@dataclass(eq=False)
class Stream:
    segment: _Segment


class ChunkedSegments:
    """A `Model` that reads each segment's frames as soon as they fill a chunk."""

    def __init__(self, encoder: Path, search: Search, chunking: Chunking, runtime: Runtime) -> None:
        # Besides each stream's open segment, one batch of closed ones may be under way.
        slots = runtime.max_streams + runtime.max_batch_size
        self._encoder = SlotPool(replace(runtime, max_streams=slots), encoder)
        self._search = search
        self._window, self._shift, self._wanted, self._lead, self._normalized = chunking
        self._runtime = runtime

    def inputs(self, beams: Sequence[Beam], chunks: Frames) -> dict[str, Array]:
        return {"x": chunks}

    def answer(self, beam: Beam, final: bool) -> Hypothesis:
        return self._search.best(beam, final)

    def open(self, options: Options) -> Stream:
        return Stream(_Segment(self._search.open(options), self._lead))

    def advance(self, steps: Sequence[Step[Stream]]) -> list[Hypothesis | None]:
        parts = [self._part_of_segment(step) for step in steps]
        answers: list[Hypothesis | None] = [None] * len(steps)
        try:
            for indices in rounds(parts):
                for part in (parts[index] for index in indices):
                    part.state.unread = np.concatenate([part.state.unread, part.frames])
                    part.state.closed = part.last
                self._read([parts[index].state for index in indices])
                for index in indices:
                    if parts[index].last or parts[index].partial:
                        answers[index] = self.answer(parts[index].state.beam, parts[index].last)
        finally:
            for part in parts:
                if part.last:
                    self._release(part.state)
        return answers

    def close(self, state: Stream) -> None:
        self._release(state.segment)

    def _part_of_segment(self, step: Step[Stream]) -> Step[_Segment]:
        segment = step.state.segment
        if step.last:
            step.state.segment = _Segment(segment.beam.fresh(), self._lead)
        return Step(segment, step.frames, step.last, step.partial)

    def _read(self, segments: Sequence[_Segment]) -> None:
        # Closed ones go first to free their slots, and long ones so that batches stay full.
        queue = sorted(segments, key=lambda segment: (not segment.closed, -len(segment.unread)))
        ready = sum(map(self._has_chunk, queue))
        while queue := [segment for segment in queue if self._has_chunk(segment)]:
            # A call costs as much as four chunks, so a few stragglers wait for their next step.
            if 2 * len(queue) < ready and all(map(self._can_wait, queue)):
                return
            batch = queue[: self._encoder.batch_size]
            chunks = np.stack([segment.unread[: self._window] for segment in batch])
            beams, slots = [each.beam for each in batch], list(map(self._slot, batch))
            inputs = self.inputs(beams, self._normalized(chunks))
            self._read_chunks(beams, slots, inputs)
            for segment in batch:
                segment.unread = segment.unread[self._shift :]
                if segment.closed and not self._has_chunk(segment):
                    self._release(segment)

    def _read_chunks(
        self, beams: Sequence[Beam], slots: Sequence[Slot], inputs: dict[str, Array]
    ) -> None:
        if self._runtime.pads_batches:
            with turn():
                self._search.advance_on_device(beams, *self._encoder.run_on_device(slots, inputs))
        else:
            [encoded] = self._encoder.run(slots, inputs)
            self._search.advance(beams, list(encoded))

    def _has_chunk(self, segment: _Segment) -> bool:
        return len(segment.unread) >= self._wanted

    def _can_wait(self, segment: _Segment) -> bool:
        return not segment.closed and len(segment.unread) <= self._window + 2 * self._shift

    def _slot(self, segment: _Segment) -> Slot:
        segment.slot = segment.slot or self._encoder.take()
        return segment.slot

    def _release(self, segment: _Segment) -> None:
        if segment.slot:
            self._encoder.give_back(segment.slot)
            segment.slot = None
