"""Serves live audio with a model that can only read whole segments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np
from more_itertools import flatten, split_after

from tritone.engine.audio import Frames, to_samples
from tritone.engine.audio.filterbank import Filterbank
from tritone.engine.audio.stretches import spoken_samples
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families import context
from tritone.engine.families.context import Doubts
from tritone.engine.families.interface import Step, Vocabulary
from tritone.engine.families.joined_turns import Turn
from tritone.engine.families.second_reading import Attempt, SecondReading, shares
from tritone.engine.families.segment import Segment
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

State = TypeVar("State")

_JOINED_LEAD_OUT_FRAMES = 24
_FIRST_WORDS = to_samples(1.5)  # of speech, until which a doubtful partial is not shown
_DOUBTFUL_PARTIAL = -0.5


@dataclass(eq=False)
class Gathered(Generic[State]):
    own: State
    takes_context: bool  # its segments are turns, and its words follow their audio
    language: str | None  # that every segment is expected to have
    frames: list[Frames] = field(default_factory=list)
    previous_partial: Hypothesis | None = None
    # A final that was read ahead. `previous_partial` is its text.
    speculative_final: Segment[State] | None = None


class WholeSegments(ABC, Generic[State]):
    """A `Model` that gathers each segment's frames and reads them all whenever text is wanted."""

    doubts = Doubts()

    def __init__(self, filterbank: Filterbank, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._second_reading = vocabulary, SecondReading(self, filterbank)

    @abstractmethod
    def begin(self, options: Options) -> State: ...

    @abstractmethod
    def decode(self, segments: Sequence[Segment[State]]) -> list[Hypothesis]:
        """Recognise any number of segments, each at least a frame long."""

    def decode_again(
        self, segments: Sequence[Segment[State]], firsts: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        """Read turns behind other speech, given what they said alone. It must change no state."""
        return self.decode(segments)

    def decode_ahead(self, segments: Sequence[Segment[State]]) -> None:
        """Do what can be done already for these open segments' finals."""
        return

    def hotwords(self, stream: State) -> ContextGraph | None:
        return None

    def confidence(self, segment: Segment[State], heard: Hypothesis) -> float:
        hotwords = self.hotwords(segment.stream)
        return context.confidence(heard.tokens, self.pieces(heard.tokens), segment.speech, hotwords)

    def settle(self, segment: Segment[State], heard: Hypothesis) -> Hypothesis:
        """Finish the reading that stands as a final. A stream's segments come in order."""
        return heard

    def pieces(self, tokens: Sequence[Token]) -> list[bytes]:
        return self._vocabulary.pieces([token.id for token in tokens])

    def open(self, options: Options) -> Gathered[State]:
        expected = options.resume.language if options.one_segment else None
        takes_context = options.vad and options.task == "transcribe"
        return Gathered(self.begin(options), takes_context, options.spoken_language or expected)

    def advance(self, steps: Sequence[Step[Gathered[State]]]) -> list[Hypothesis | None]:
        answers: list[Hypothesis | None] = [None] * len(steps)
        attempts: dict[int, Attempt[State]] = {}
        for index, step in enumerate(steps):
            state = step.state
            if len(step.frames):
                state.frames.append(step.frames)
            if step.last and _speculation_holds(step):
                assert state.speculative_final
                answers[index], state.own = state.previous_partial, state.speculative_final.stream
            elif (step.last or step.partial) and state.frames:
                attempts[index] = Attempt(
                    _segment(step), step.earlier, state.takes_context, state.language
                )
            elif step.last or step.partial:
                answers[index] = Hypothesis()
            if step.last:
                state.frames, state.previous_partial, state.speculative_final = [], None, None
        if ahead := [_segment(step) for step in steps if step.spare and step.state.frames]:
            self.decode_ahead(ahead)
        if attempts:
            windows = split_after(attempts, lambda index: not steps[index].joins_next)
            self._answer([[attempts[index] for index in window] for window in windows])
        for index, attempt in attempts.items():
            answers[index], step = attempt.heard, steps[index]
            step.state.previous_partial = None if step.last else attempt.heard
            step.state.speculative_final = None if step.closing_frames is None else attempt.segment
        return answers

    def close(self, state: Gathered[State]) -> None:
        return  # it holds nothing of ours, and another thread may still be reading it

    def _answer(self, windows: Sequence[Sequence[Attempt[State]]]) -> None:
        self._decode_windows(windows)
        self._second_reading.improve(attempts := list(flatten(windows)))
        for each in attempts:
            if each.segment.final:
                each.heard = self.settle(each.segment, each.heard)
            elif self._is_premature(each):
                each.heard = each.segment.previous_partial or replace(each.heard, tokens=())

    def _decode_windows(self, windows: Sequence[Sequence[Attempt[State]]]) -> None:
        turns = [_turns([each.segment for each in window]) for window in windows]
        segments = [own[0].segment.laid_out(each) for own, each in zip(windows, turns, strict=True)]
        for window, own, whole in zip(windows, turns, self.decode(segments), strict=True):
            parts = shares(whole, own, self.pieces) if len(own) > 1 else [whole]
            for attempt, part in zip(window, parts, strict=True):
                attempt.heard = part

    def _is_premature(self, attempt: Attempt[State]) -> bool:
        """Whether a partial is only a guess at the first sounds."""
        segment = attempt.segment
        is_beginning = attempt.takes_context and spoken_samples(segment.speech) < _FIRST_WORDS
        return is_beginning and self.confidence(segment, attempt.heard) < _DOUBTFUL_PARTIAL


def _turns(window: Sequence[Segment[State]]) -> list[Turn]:
    *earlier, last = window
    return [*(each.turn.with_lead_out(_JOINED_LEAD_OUT_FRAMES) for each in earlier), last.turn]


def _segment(step: Step[Gathered[State]]) -> Segment[State]:
    state = step.state
    draft = state.previous_partial.tokens if state.previous_partial else ()
    has_context = bool(len(step.earlier))
    if step.closing_frames is not None:
        # A final may change the stream's state, and this one may not come true.
        frames = np.concatenate([*state.frames, step.closing_frames])
        return Segment(copy(state.own), frames, True, None, step.speech, draft, has_context)
    previous_partial = None if step.last else state.previous_partial
    frames = np.concatenate(state.frames)
    return Segment(state.own, frames, step.last, previous_partial, step.speech, draft, has_context)


def _speculation_holds(step: Step[Gathered[State]]) -> bool:
    speculative_final = step.state.speculative_final
    if not speculative_final or speculative_final.speech != step.speech:
        return False
    return np.array_equal(speculative_final.frames, np.concatenate(step.state.frames))
