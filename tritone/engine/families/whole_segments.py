"""Serves live audio with a model that can only read whole segments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from tritone.engine.audio import Frames
from tritone.engine.audio.stretches import Stretch
from tritone.engine.families.interface import Step
from tritone.engine.types import Hypothesis, Token
from tritone_common.options import Options

Context = TypeVar("Context")


@dataclass(frozen=True)
class Segment(Generic[Context]):
    context: Context  # what the family keeps for the whole stream
    frames: Frames
    final: bool
    previous_partial: Hypothesis | None  # never set for a final, which must not depend on it
    speech: Sequence[Stretch] = ()
    hint: Sequence[Token] = ()  # its latest text, which may save time but must change no result


@dataclass(eq=False)
class Gathered(Generic[Context]):
    context: Context
    frames: list[Frames] = field(default_factory=list)
    previous_partial: Hypothesis | None = None
    # A final that was read ahead. `previous_partial` is its text.
    speculative_final: Segment[Context] | None = None


class WholeSegments(ABC, Generic[Context]):
    """A `Model` that gathers each segment's frames and reads them all whenever text is wanted."""

    @abstractmethod
    def context(self, options: Options) -> Context: ...

    @abstractmethod
    def read(self, segments: Sequence[Segment[Context]]) -> list[Hypothesis]:
        """Recognise any number of segments, each at least a frame long."""

    def read_ahead(self, segments: Sequence[Segment[Context]]) -> None:
        """Do what can be done already for these open segments' finals."""
        return

    def open(self, options: Options) -> Gathered[Context]:
        return Gathered(self.context(options))

    def advance(self, steps: Sequence[Step[Gathered[Context]]]) -> list[Hypothesis | None]:
        answers: list[Hypothesis | None] = [None] * len(steps)
        wanted: dict[int, Segment[Context]] = {}
        for index, step in enumerate(steps):
            state = step.state
            if len(step.frames):
                state.frames.append(step.frames)
            if step.last and _speculation_holds(step):
                assert state.speculative_final
                answers[index], state.context = (
                    state.previous_partial,
                    state.speculative_final.context,
                )
            elif (step.last or step.partial) and state.frames:
                wanted[index] = _segment(step)
            elif step.last or step.partial:
                answers[index] = Hypothesis()
            if step.last:
                state.frames, state.previous_partial, state.speculative_final = [], None, None
        if ahead := [_segment(step) for step in steps if step.spare and step.state.frames]:
            self.read_ahead(ahead)
        hypotheses = self.read(list(wanted.values())) if wanted else []
        for index, hypothesis in zip(wanted, hypotheses, strict=True):
            answers[index], step = hypothesis, steps[index]
            step.state.previous_partial = None if step.last else hypothesis
            step.state.speculative_final = (
                wanted[index] if step.closing_frames is not None else None
            )
        return answers

    def close(self, state: Gathered[Context]) -> None:
        return  # it holds nothing of ours, and another thread may still be reading it


def _segment(step: Step[Gathered[Context]]) -> Segment[Context]:
    state = step.state
    hint = state.previous_partial.tokens if state.previous_partial else ()
    if step.closing_frames is not None:
        # A final may change the context, and this one may not come true.
        frames = np.concatenate([*state.frames, step.closing_frames])
        return Segment(copy(state.context), frames, True, None, step.speech, hint)
    previous_partial = None if step.last else state.previous_partial
    frames = np.concatenate(state.frames)
    return Segment(state.context, frames, step.last, previous_partial, step.speech, hint)


def _speculation_holds(step: Step[Gathered[Context]]) -> bool:
    speculative_final = step.state.speculative_final
    if not speculative_final or speculative_final.speech != step.speech:
        return False
    return np.array_equal(speculative_final.frames, np.concatenate(step.state.frames))
