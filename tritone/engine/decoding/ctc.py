"""Searches a CTC model's log-probabilities, [frames, tokens]."""

from collections.abc import Iterator, Sequence

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.decoding.beam import Beam, BeamHypothesis, Search
from tritone.engine.decoding.context_graph import PhraseTokenizer
from tritone.engine.decoding.scripts import ScriptFilter


class CtcSearch(Search):
    def __init__(
        self,
        hotword_tokenizer: PhraseTokenizer,
        frame_seconds: float,
        blank: int,
        scripts: ScriptFilter | None = None,
    ) -> None:
        super().__init__(hotword_tokenizer, frame_seconds)
        self._blank, self._scripts = blank, scripts

    def advance(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        if scripts := self._scripts:
            encoded = [
                scripts.apply(logprobs, [beam.language] * len(logprobs))
                for beam, logprobs in zip(beams, encoded, strict=True)
            ]
        super().advance(beams, encoded)

    def _greedy(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        for beam, logprobs in zip(beams, encoded, strict=True):
            [before], ids = beam.hypotheses, logprobs.argmax(axis=1)
            last = before.ids[-1] if before.repeats else self._blank
            begins = np.flatnonzero((ids != np.append(last, ids[:-1])) & (ids != self._blank))
            columns = ids[begins], begins + beam.frames, logprobs[begins, ids[begins]]
            tokens = tuple(map(self._token, *(each.tolist() for each in columns)))
            ids_so_far = before.ids + tuple(token.id for token in tokens)
            lasts = int(ids[-1] != self._blank)
            beam.hypotheses = [BeamHypothesis(ids_so_far, before.tokens + tokens, repeats=lasts)]

    def _beam(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        for beam, frames in zip(beams, encoded, strict=True):
            for frame, logprobs in enumerate(frames, beam.frames):
                beam.keep_best(self._continuations(beam, logprobs, frame))

    def _continuations(self, beam: Beam, logprobs: Floats, frame: int) -> Iterator[BeamHypothesis]:
        for token in beam.candidates(logprobs):
            logprob, is_spoken = float(logprobs[token]), token != self._blank
            for each in beam.hypotheses:
                if is_spoken and not (each.repeats and each.ids[-1] == token):
                    longer = each.extended(self._token(token, frame, logprob), beam.hotwords)
                    yield longer._replace(repeats=1)
                else:
                    yield each._replace(score=each.score + logprob, repeats=int(is_spoken))
