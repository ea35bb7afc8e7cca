"""What the searches that follow the encoder's frames have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.decoding.context_graph import (
    NO_MATCH,
    ContextGraph,
    Match,
    PhraseTokenizer,
    at_stake,
)
from tritone.engine.runtime.fixed import Buffer
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options

_PATHS_FOR_HOTWORDS = 4
_MARGIN = 12.0  # in log-probability: a token or a path that is further behind is dropped


class BeamHypothesis(NamedTuple):
    """One reading of a segment so far."""

    ids: tuple[int, ...] = ()
    tokens: tuple[Token, ...] = ()
    score: float = 0.0
    match: Match = NO_MATCH
    frame: int = 0  # the next that it reads, where the readings do not keep in step
    state: Floats | None = None  # of a recurrent decoder
    state_lags: bool = False  # the decoder has yet to take in the last token
    repeats: int = 0  # the tokens on this frame; for CTC, 1 while its last token lasts

    def extended(self, token: Token, hotwords: ContextGraph | None) -> "BeamHypothesis":
        gain, match = (
            hotwords.step(self.match, token.id, token.logprob or 0) if hotwords else (0.0, NO_MATCH)
        )
        score = self.score + (token.logprob or 0) + gain
        ids, tokens = (*self.ids, token.id), (*self.tokens, token)
        return self._replace(ids=ids, tokens=tokens, score=score, match=match)


@dataclass(eq=False)
class Beam:
    """A stream's search through its open segment. One of width 1 is greedy."""

    width: int
    hotwords: ContextGraph | None
    language: str | None = None  # a tag
    hypotheses: list[BeamHypothesis] = field(default_factory=lambda: [BeamHypothesis()])
    frames: int = 0
    blank_penalty: float = 0.0  # in log-probability; only a recurrent search heeds it

    def fresh(self) -> "Beam":
        return Beam(self.width, self.hotwords, self.language, blank_penalty=self.blank_penalty)

    def candidates(self, logprobs: Floats) -> list[int]:
        """The tokens worth trying. A hotword's may be far from the likeliest."""
        near = np.flatnonzero(logprobs > logprobs.max() - _MARGIN)
        count = self.width * (4 if self.hotwords else 1)
        return list(near[np.argsort(-logprobs[near], kind="stable")[:count]].tolist())

    def keep_best(self, hypotheses: Iterable[BeamHypothesis]) -> None:
        """Those that spell the same and stand at the same place count as one."""
        kept: dict[Hashable, BeamHypothesis] = {}
        for each in sorted(hypotheses, key=lambda each: -each.score):
            if twin := kept.get(key := (each.ids, each.frame, each.repeats)):
                kept[key] = twin._replace(score=float(np.logaddexp(twin.score, each.score)))
            else:
                kept[key] = each
        best = sorted(kept.values(), key=lambda each: -each.score)
        # Half-spelled hotwords must not crowd out the reading that stands if they all fail.
        safest = max(best, key=lambda each: each.score - at_stake(each.match))
        self.hypotheses = [
            each for each in best[: self.width] if each.score > best[0].score - _MARGIN
        ]
        if not any(each is safest for each in self.hypotheses):
            self.hypotheses.append(safest)


class Search(ABC):
    """Takes any number of beams through their frames at once."""

    def __init__(self, hotword_tokenizer: PhraseTokenizer, frame_seconds: float) -> None:
        self._hotword_tokenizer, self._frame_seconds = hotword_tokenizer, frame_seconds

    def open(self, options: Options) -> Beam:
        width = options.beam_size or 1
        if not options.hotwords:
            return Beam(width, None, options.language)
        # A bonus only reorders the paths that are kept, so it needs more than one.
        width = width if width > 1 else _PATHS_FOR_HOTWORDS
        return Beam(width, self._hotword_tokenizer.graph(options.hotwords), options.language)

    def advance(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        """Take each beam through its next frames of the encoder's output."""
        for search, greedy in ((self._greedy, True), (self._beam, False)):
            rows = [row for row, beam in enumerate(beams) if (beam.width == 1) == greedy]
            if rows:
                search([beams[row] for row in rows], [encoded[row] for row in rows])
        for beam, frames in zip(beams, encoded, strict=True):
            beam.frames += len(frames)

    def advance_on_device(self, beams: Sequence[Beam], encoded: Buffer) -> None:
        """The same for a chunk [rows, frames, width] that is padded with rows of no beam.

        A search that has no graph of its own for this fetches the chunk.
        """
        self.advance(beams, list(encoded.read()[: len(beams)]))

    def best(self, beam: Beam, final: bool) -> Hypothesis:
        """In a final, a hotword that is only begun earns nothing."""
        best = max(beam.hypotheses, key=lambda each: each.score - final * at_stake(each.match))
        return Hypothesis(best.tokens)

    @abstractmethod
    def _greedy(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None: ...

    @abstractmethod
    def _beam(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None: ...

    def _token(self, token: int, frame: int, logprob: float, frames: int = 1) -> Token:
        seconds = self._frame_seconds
        return Token(token, frame * seconds, (frame + frames) * seconds, logprob)
