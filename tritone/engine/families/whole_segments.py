"""Serves live audio with a model that can only read whole segments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.families.seam import Hypothesis, Step
from tritone.engine.options import Options
from tritone.engine.stretches import Stretch

Context = TypeVar("Context")


@dataclass(frozen=True)
class Segment(Generic[Context]):
    context: Context  # what the family keeps for the whole stream
    frames: Frames
    final: bool
    draft: Hypothesis | None  # a partial's predecessor; a final must not depend on partials
    speech: Sequence[Stretch] = ()


@dataclass(eq=False)
class Gathered(Generic[Context]):
    context: Context
    frames: list[Frames] = field(default_factory=list)
    draft: Hypothesis | None = None
    rehearsed: Segment[Context] | None = None  # a final read ahead; `draft` is its text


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
            if step.last and _was_rehearsed(step):
                assert state.rehearsed
                answers[index], state.context = state.draft, state.rehearsed.context
            elif (step.last or step.partial) and state.frames:
                wanted[index] = _segment(step)
            elif step.last or step.partial:
                answers[index] = Hypothesis()
            if step.last:
                state.frames, state.draft, state.rehearsed = [], None, None
        hypotheses = self.read(list(wanted.values())) if wanted else []
        for index, hypothesis in zip(wanted, hypotheses, strict=True):
            answers[index], step = hypothesis, steps[index]
            step.state.draft = None if step.last else hypothesis
            step.state.rehearsed = wanted[index] if step.ending is not None else None
        return answers

    def close(self, state: Gathered[Context]) -> None:
        return  # it holds nothing of ours, and another thread may still be reading it


def _segment(step: Step[Gathered[Context]]) -> Segment[Context]:
    state = step.state
    if step.ending is not None:
        # A final may change the context, and this one may not come true.
        frames = np.concatenate([*state.frames, step.ending])
        return Segment(copy(state.context), frames, True, None, step.speech)
    draft = None if step.last else state.draft
    return Segment(state.context, np.concatenate(state.frames), step.last, draft, step.speech)


def _was_rehearsed(step: Step[Gathered[Context]]) -> bool:
    rehearsed = step.state.rehearsed
    if not rehearsed or rehearsed.speech != step.speech:
        return False
    return np.array_equal(rehearsed.frames, np.concatenate(step.state.frames))
