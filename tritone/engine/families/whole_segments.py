"""Serves live audio with a model that can only read whole segments."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np
from more_itertools import split_after

from tritone.engine.audio import SAMPLE_RATE, Frames, to_samples
from tritone.engine.audio.filterbank import Filterbank
from tritone.engine.audio.stretches import Stretch
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families import context
from tritone.engine.families.context import Doubts
from tritone.engine.families.interface import Step, Vocabulary
from tritone.engine.families.joined_turns import Turn, join, share_out
from tritone.engine.families.noise import is_noise
from tritone.engine.text.words import word_starts
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

State = TypeVar("State")

_JOINED_LEAD_OUT_FRAMES = 24
_LEAST_CLARITY = 0.5  # of a turn that is worth a second reading
# The last few words before a turn do, unless it is one word or a part of it was skipped.
_USUAL_CONTEXT, _ONE_WORD = to_samples(1.0), to_samples(0.7)
_FIRST_WORDS = to_samples(1.5)  # of speech, until which a doubtful partial is not shown
_DOUBTFUL_PARTIAL = -0.5


@dataclass(frozen=True)
class Segment(Generic[State]):
    stream: State  # what the family keeps for the whole stream
    frames: Frames
    final: bool
    previous_partial: Hypothesis | None  # never set for a final, which must not depend on it
    speech: Sequence[Stretch] = ()
    hint: Sequence[Token] = ()  # its latest text, which may save time but must change no result
    has_context: bool = False  # there is earlier speech, behind which it may be read again


@dataclass(eq=False)
class Gathered(Generic[State]):
    own: State
    takes_context: bool  # its segments are turns, and its words follow their audio
    language: str | None  # that every segment is expected to have
    frames: list[Frames] = field(default_factory=list)
    previous_partial: Hypothesis | None = None
    # A final that was read ahead. `previous_partial` is its text.
    speculative_final: Segment[State] | None = None


@dataclass(eq=False)
class _Task(Generic[State]):
    """One step's segment, and its best reading so far."""

    step: Step[Gathered[State]]
    segment: Segment[State]
    heard: Hypothesis = field(default_factory=Hypothesis)

    @property
    def turn(self) -> Turn:
        return Turn(self.segment.frames, self.segment.speech)

    @property
    def spoken_samples(self) -> int:
        return sum(each.length for each in self.segment.speech)


class WholeSegments(ABC, Generic[State]):
    """A `Model` that gathers each segment's frames and reads them all whenever text is wanted."""

    doubts = Doubts()

    def __init__(self, filterbank: Filterbank, vocabulary: Vocabulary) -> None:
        self._filterbank, self._vocabulary = filterbank, vocabulary

    @abstractmethod
    def begin(self, options: Options) -> State: ...

    @abstractmethod
    def read(self, segments: Sequence[Segment[State]]) -> list[Hypothesis]:
        """Recognise any number of segments, each at least a frame long."""

    def read_again(
        self, segments: Sequence[Segment[State]], firsts: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        """Read turns behind other speech, given what they said alone. It must change no state."""
        return self.read(segments)

    def read_ahead(self, segments: Sequence[Segment[State]]) -> None:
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
        tasks: dict[int, _Task[State]] = {}
        for index, step in enumerate(steps):
            state = step.state
            if len(step.frames):
                state.frames.append(step.frames)
            if step.last and _speculation_holds(step):
                assert state.speculative_final
                answers[index], state.own = state.previous_partial, state.speculative_final.stream
            elif (step.last or step.partial) and state.frames:
                tasks[index] = _Task(step, _segment(step))
            elif step.last or step.partial:
                answers[index] = Hypothesis()
            if step.last:
                state.frames, state.previous_partial, state.speculative_final = [], None, None
        if ahead := [_segment(step) for step in steps if step.spare and step.state.frames]:
            self.read_ahead(ahead)
        if tasks:
            self._answer(list(tasks.values()))
        for index, task in tasks.items():
            answers[index], step = task.heard, task.step
            step.state.previous_partial = None if step.last else task.heard
            step.state.speculative_final = None if step.closing_frames is None else task.segment
        return answers

    def close(self, state: Gathered[State]) -> None:
        return  # it holds nothing of ours, and another thread may still be reading it

    def _answer(self, tasks: Sequence[_Task[State]]) -> None:
        self._read_windows(list(split_after(tasks, lambda task: not task.step.joins_next)))
        self._improve(tasks, self.doubts.unsure, self._behind_earlier)
        self._improve(tasks, self.doubts.lost, self._behind_lead_in)
        for task in tasks:
            if task.segment.final:
                task.heard = self.settle(task.segment, task.heard)
            elif self._is_premature(task):
                task.heard = task.segment.previous_partial or replace(task.heard, tokens=())

    def _read_windows(self, windows: Sequence[Sequence[_Task[State]]]) -> None:
        turns = [
            [*(task.turn.with_lead_out(_JOINED_LEAD_OUT_FRAMES) for task in earlier), last.turn]
            for *earlier, last in windows
        ]
        segments = [
            _laid_out(own[0].segment, each) for own, each in zip(windows, turns, strict=True)
        ]
        for window, own, whole in zip(windows, turns, self.read(segments), strict=True):
            parts = self._share_out(whole, own) if len(own) > 1 else [whole]
            for task, part in zip(window, parts, strict=True):
                task.heard = part

    def _improve(
        self,
        tasks: Sequence[_Task[State]],
        least: float,
        lay_out: Callable[[_Task[State]], list[Turn] | None],
    ) -> None:
        """Read each short final below that confidence again, and keep the likelier reading."""
        doubted = {
            task: turns
            for task in tasks
            if self._can_improve(task)
            and self.confidence(task.segment, task.heard) < least
            and (turns := lay_out(task))
        }
        segments = [_laid_out(task.segment, turns) for task, turns in doubted.items()]
        wholes = self.read_again(segments, [task.heard for task in doubted]) if doubted else []
        for (task, turns), whole in zip(doubted.items(), wholes, strict=True):
            self._choose(task, whole, self._share_out(whole, turns)[-1])

    def _choose(self, task: _Task[State], whole: Hypothesis, second: Hypothesis) -> None:
        alone, tokens = self._words(task.heard.tokens), second.tokens
        if self._words(tokens).total() > max(alone.total(), 1):
            tokens = self._without_additions(task, tokens)
        if context.echoes(self._words(whole.tokens), alone, self._words(tokens)):
            return
        second = replace(task.heard, tokens=tokens)
        if self.confidence(task.segment, second) > self.confidence(task.segment, task.heard):
            task.heard = second

    def _without_additions(self, task: _Task[State], tokens: Sequence[Token]) -> Sequence[Token]:
        """Of a second reading that is the longer one."""
        is_brief = task.spoken_samples < _ONE_WORD
        if self.doubts.runs_on:
            tokens = context.on_speech(tokens, self.pieces(tokens), task.turn)
            if is_brief and context.has_grown(self._words(task.heard.tokens), self._words(tokens)):
                return ()
        pieces = self.pieces(tokens)
        last = tokens[word_starts(pieces)[-1]].start if tokens and not is_brief else 0
        return context.without_guessed_ending(tokens, pieces, after=last or 0)

    def _words(self, tokens: Sequence[Token]) -> Counter[str]:
        return context.words(self.pieces(tokens))

    def _can_improve(self, task: _Task[State]) -> bool:
        is_short = task.spoken_samples <= to_samples(self.doubts.longest_seconds)
        is_audible = any(each.clarity >= _LEAST_CLARITY for each in task.segment.speech)
        is_one_language = task.segment.final and not task.heard.switches
        return is_short and is_audible and is_one_language and task.step.state.takes_context

    def _behind_earlier(self, task: _Task[State]) -> list[Turn] | None:
        if not len(earlier := task.step.earlier):
            return None
        heard = task.heard.tokens
        has_gaps = heard and context.has_gaps(heard, self.pieces(heard), task.segment.speech)
        if task.spoken_samples >= _ONE_WORD and not has_gaps:
            earlier = earlier[-_USUAL_CONTEXT:]
        return context.behind_earlier(task.turn, earlier, self._filterbank)

    def _behind_lead_in(self, task: _Task[State]) -> list[Turn] | None:
        """Where two readings have found no word, it was a noise."""
        language, is_unheard = task.step.state.language, not task.heard.tokens
        if (is_unheard and len(task.step.earlier)) or not language:
            return None
        turns = context.behind_lead_in(task.turn, language, self._filterbank)
        if turns and is_unheard and task.spoken_samples < _ONE_WORD and not self.doubts.runs_on:
            return [*turns, turns[-1], turns[-1]]  # the word is the only sample of its own voice
        return turns

    def _is_premature(self, task: _Task[State]) -> bool:
        """Whether a partial is only a guess at the first sounds."""
        is_beginning = task.step.state.takes_context and task.spoken_samples < _FIRST_WORDS
        return is_beginning and self.confidence(task.segment, task.heard) < _DOUBTFUL_PARTIAL

    def _share_out(self, whole: Hypothesis, turns: Sequence[Turn]) -> list[Hypothesis]:
        """Words without times cannot be told apart, so then nobody gets any."""
        if any(token.start is None for token in whole.tokens):
            whole = replace(whole, tokens=())
        parts = share_out(whole, self.pieces(whole.tokens), turns)
        return list(map(self._without_noise, parts, turns))

    def _without_noise(self, heard: Hypothesis, turn: Turn) -> Hypothesis:
        """Beside real speech, a noise passes a model's own test, and so does a pause."""
        if is_noise(heard.tokens, self.pieces(heard.tokens), turn.speech):
            return replace(heard, tokens=(), switches=())
        if heard.switches or not turn.speech:
            return heard
        ends = turn.speech[-1].stop / SAMPLE_RATE
        kept = context.without_guessed_ending(heard.tokens, self.pieces(heard.tokens), after=ends)
        return replace(heard, tokens=kept)


def _laid_out(segment: Segment[State], turns: Sequence[Turn]) -> Segment[State]:
    if len(turns) == 1:
        return segment
    frames, speech = join(turns)
    return replace(segment, frames=frames, speech=speech, hint=())


def _segment(step: Step[Gathered[State]]) -> Segment[State]:
    state = step.state
    hint = state.previous_partial.tokens if state.previous_partial else ()
    has_context = bool(len(step.earlier))
    if step.closing_frames is not None:
        # A final may change the stream's state, and this one may not come true.
        frames = np.concatenate([*state.frames, step.closing_frames])
        return Segment(copy(state.own), frames, True, None, step.speech, hint, has_context)
    previous_partial = None if step.last else state.previous_partial
    frames = np.concatenate(state.frames)
    return Segment(state.own, frames, step.last, previous_partial, step.speech, hint, has_context)


def _speculation_holds(step: Step[Gathered[State]]) -> bool:
    speculative_final = step.state.speculative_final
    if not speculative_final or speculative_final.speech != step.speech:
        return False
    return np.array_equal(speculative_final.frames, np.concatenate(step.state.frames))
