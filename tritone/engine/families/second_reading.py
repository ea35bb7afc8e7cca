"""Has doubtful turns decoded again behind other speech, and keeps the likelier text."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

from tritone.engine.audio import SAMPLE_RATE, Samples, to_samples
from tritone.engine.audio.filterbank import Filterbank
from tritone.engine.audio.stretches import spoken_samples
from tritone.engine.families import context
from tritone.engine.families.context import Doubts
from tritone.engine.families.joined_turns import Turn, share_out
from tritone.engine.families.noise import is_noise
from tritone.engine.families.segment import Segment
from tritone.engine.text.words import word_starts
from tritone.engine.types import Hypothesis, Token

State = TypeVar("State")
Pieces = Callable[[Sequence[Token]], list[bytes]]

_WILD = -2.0  # a lone word this unlikely is a noise, if a second reading finds none there
_LEAST_CLARITY = 0.5  # of a turn that is worth a second reading
# The last few words before a turn do, unless it is one word or a part of it was skipped.
_USUAL_CONTEXT, _ONE_WORD = to_samples(1.0), to_samples(0.7)


@dataclass(eq=False)
class Attempt(Generic[State]):
    """A segment, what else is known of its stream, and its best hypothesis so far."""

    segment: Segment[State]
    earlier: Samples  # the last speech before it
    takes_context: bool  # it is a turn, and its words follow its audio
    language: str | None  # that it is expected to have
    heard: Hypothesis = field(default_factory=Hypothesis)


class Judge(Protocol[State]):
    """What a second reading needs of a model."""

    doubts: Doubts

    def decode_again(
        self, segments: Sequence[Segment[State]], firsts: Sequence[Hypothesis]
    ) -> list[Hypothesis]: ...

    def confidence(self, segment: Segment[State], heard: Hypothesis) -> float: ...

    def pieces(self, tokens: Sequence[Token]) -> list[bytes]: ...


class SecondReading(Generic[State]):
    def __init__(self, model: Judge[State], filterbank: Filterbank) -> None:
        self._model, self._filterbank = model, filterbank

    def improve(self, attempts: Sequence[Attempt[State]]) -> None:
        self._improve(attempts, self._model.doubts.unsure, self._behind_earlier)
        self._improve(attempts, self._model.doubts.lost, self._behind_lead_in)

    def _improve(
        self,
        attempts: Sequence[Attempt[State]],
        least: float,
        lay_out: Callable[[Attempt[State]], list[Turn] | None],
    ) -> None:
        """Read each short final below that confidence again, and keep the likelier reading."""
        doubted = {
            attempt: turns
            for attempt in attempts
            if self._can_improve(attempt)
            and self._model.confidence(attempt.segment, attempt.heard) < least
            and (turns := lay_out(attempt))
        }
        segments = [attempt.segment.laid_out(turns) for attempt, turns in doubted.items()]
        wholes = (
            self._model.decode_again(segments, [attempt.heard for attempt in doubted])
            if doubted
            else []
        )
        for (attempt, turns), whole in zip(doubted.items(), wholes, strict=True):
            self._choose(attempt, whole, shares(whole, turns, self._model.pieces)[-1])

    def _choose(self, attempt: Attempt[State], whole: Hypothesis, second: Hypothesis) -> None:
        alone, tokens = self._words(attempt.heard.tokens), second.tokens
        if not tokens and alone.total() == 1 and (attempt.heard.tokens[0].logprob or 0) < _WILD:
            attempt.heard = replace(attempt.heard, tokens=())
            return
        if self._words(tokens).total() > max(alone.total(), 1):
            tokens = self._without_additions(attempt, tokens)
        if context.echoes(self._words(whole.tokens), alone, self._words(tokens)):
            return
        second = replace(attempt.heard, tokens=tokens)
        if self._model.confidence(attempt.segment, second) > self._model.confidence(
            attempt.segment, attempt.heard
        ):
            attempt.heard = second

    def _without_additions(
        self, attempt: Attempt[State], tokens: Sequence[Token]
    ) -> Sequence[Token]:
        """Of a second reading that is the longer one."""
        is_brief = spoken_samples(attempt.segment.speech) < _ONE_WORD
        if self._model.doubts.runs_on:
            tokens = context.on_speech(tokens, self._model.pieces(tokens), attempt.segment.turn)
            if is_brief and context.has_grown(
                self._words(attempt.heard.tokens), self._words(tokens)
            ):
                return ()
        pieces = self._model.pieces(tokens)
        last = tokens[word_starts(pieces)[-1]].start if tokens and not is_brief else 0
        return context.without_guessed_ending(tokens, pieces, after=last or 0)

    def _words(self, tokens: Sequence[Token]) -> Counter[str]:
        return context.words(self._model.pieces(tokens))

    def _can_improve(self, attempt: Attempt[State]) -> bool:
        is_short = spoken_samples(attempt.segment.speech) <= to_samples(
            self._model.doubts.longest_seconds
        )
        is_audible = any(each.clarity >= _LEAST_CLARITY for each in attempt.segment.speech)
        is_one_language = attempt.segment.final and not attempt.heard.switches
        return is_short and is_audible and is_one_language and attempt.takes_context

    def _behind_earlier(self, attempt: Attempt[State]) -> list[Turn] | None:
        if not len(earlier := attempt.earlier):
            return None
        heard = attempt.heard.tokens
        has_gaps = heard and context.has_gaps(
            heard, self._model.pieces(heard), attempt.segment.speech
        )
        if spoken_samples(attempt.segment.speech) >= _ONE_WORD and not has_gaps:
            earlier = earlier[-_USUAL_CONTEXT:]
        return context.behind_earlier(attempt.segment.turn, earlier, self._filterbank)

    def _behind_lead_in(self, attempt: Attempt[State]) -> list[Turn] | None:
        """Where two readings have found no word, it was a noise."""
        language, is_unheard = attempt.language, not attempt.heard.tokens
        if (is_unheard and len(attempt.earlier)) or not language:
            return None
        turns = context.behind_lead_in(attempt.segment.turn, language, self._filterbank)
        if (
            turns
            and is_unheard
            and spoken_samples(attempt.segment.speech) < _ONE_WORD
            and not self._model.doubts.runs_on
        ):
            return [*turns, turns[-1], turns[-1]]  # the word is the only sample of its own voice
        return turns


def shares(whole: Hypothesis, turns: Sequence[Turn], pieces: Pieces) -> list[Hypothesis]:
    """Each turn's words. Those without times cannot be told apart, so then no turn gets any."""
    if any(token.start is None for token in whole.tokens):
        whole = replace(whole, tokens=())
    parts = share_out(whole, pieces(whole.tokens), turns)
    return [_without_noise(part, turn, pieces) for part, turn in zip(parts, turns, strict=True)]


def _without_noise(heard: Hypothesis, turn: Turn, pieces: Pieces) -> Hypothesis:
    """Beside real speech, a noise passes a model's own test, and so does a pause."""
    if is_noise(heard.tokens, pieces(heard.tokens), turn.speech):
        return replace(heard, tokens=(), switches=())
    if heard.switches or not turn.speech:
        return heard
    ends = turn.speech[-1].stop / SAMPLE_RATE
    kept = context.without_guessed_ending(heard.tokens, pieces(heard.tokens), after=ends)
    return replace(heard, tokens=kept)
