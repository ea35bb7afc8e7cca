"""Serves live audio with a model that can only read whole segments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.families.seam import Hypothesis, Step
from tritone.engine.options import Options

Context = TypeVar("Context")


@dataclass(frozen=True)
class Segment(Generic[Context]):
    context: Context  # what the family keeps for the whole stream
    frames: Frames
    final: bool
    draft: Hypothesis | None  # a partial's predecessor; a final must not depend on partials


@dataclass(eq=False)
class Gathered(Generic[Context]):
    context: Context
    frames: list[Frames] = field(default_factory=list)
    draft: Hypothesis | None = None


class WholeSegments(ABC, Generic[Context]):
    """A `Model` that gathers each segment's frames and reads them all whenever text is wanted."""

    @abstractmethod
    def context(self, options: Options) -> Context: ...

    @abstractmethod
    def read(self, segments: Sequence[Segment[Context]]) -> list[Hypothesis]:
        """Recognise any number of segments, each at least a frame long."""

    def open(self, options: Options) -> Gathered[Context]:
        return Gathered(self.context(options))

    def advance(self, steps: Sequence[Step[Gathered[Context]]]) -> list[Hypothesis | None]:
        answers: list[Hypothesis | None] = [None] * len(steps)
        wanted: dict[int, Segment[Context]] = {}
        for index, step in enumerate(steps):
            state = step.state
            if len(step.frames):
                state.frames.append(step.frames)
            if (step.last or step.partial) and state.frames:
                draft = None if step.last else state.draft
                frames = np.concatenate(state.frames)
                wanted[index] = Segment(state.context, frames, step.last, draft)
            elif step.last or step.partial:
                answers[index] = Hypothesis()
            if step.last:
                state.frames, state.draft = [], None
        hypotheses = self.read(list(wanted.values())) if wanted else []
        for index, hypothesis in zip(wanted, hypotheses, strict=True):
            answers[index] = hypothesis
            steps[index].state.draft = None if steps[index].last else hypothesis
        return answers

    def close(self, state: Gathered[Context]) -> None:
        state.frames = []
