"""Turns the encoder's frames into tokens, for a batch of streams at a time.

Both searches take at most one token a frame, count `<unk>` as blank, and rank paths and apply
hotwords as sherpa-onnx does, so that the two give the same tokens.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tritone.engine.audio import Floats
from tritone.engine.decoding.beam import Beam, BeamHypothesis, Search
from tritone.engine.decoding.context_graph import at_stake
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.hotwords import HotwordTokenizer
from tritone.engine.runtime import Runtime
from tritone.engine.types import Hypothesis, Token

_BLANK = 0
_LOOKAHEAD = 8  # the frames that greedy search scores at once, expecting most to be blank


class TransducerSearch(Search):
    def __init__(self, folder: Path, model: layout.Description, runtime: Runtime) -> None:
        super().__init__(
            HotwordTokenizer(model.symbols, folder / layout.PIECES), model.frame_seconds
        )
        # The decoder is tiny and its batch always changes, for which cuDNN would plan anew.
        self._decoder = replace(runtime, gpu=None).session(folder / layout.DECODER)
        self._joiner = runtime.session(folder / layout.JOINER)
        self._start = (-1,) * (model.context_size - 1) + (_BLANK,)
        self._is_blank = np.array([symbol == "<unk>" for symbol in model.symbols])
        self._is_blank[_BLANK] = True
        self._streams = bool(model.window)

    def best(self, beam: Beam, final: bool) -> Hypothesis:
        def score_per_token(hypothesis: BeamHypothesis) -> float:
            unearned = at_stake(hypothesis.match) if final and not self._streams else 0
            return (hypothesis.score - unearned) / (len(self._start) + len(hypothesis.ids))

        return Hypothesis(max(beam.hypotheses, key=score_per_token).tokens)

    def _greedy(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        """Each turn takes every stream to its next token, or past a run of blanks."""
        frames = np.concatenate(encoded)
        stops = np.cumsum([len(each) for each in encoded])
        starts = np.concatenate([[0], stops[:-1]])
        cursors = starts.copy()
        contexts = self._contexts([beam.hypotheses[0] for beam in beams])
        found: list[list[Token]] = [[] for _ in beams]
        while len(rows := np.flatnonzero(cursors < stops)):
            ahead = cursors[rows, None] + np.arange(_LOOKAHEAD)
            row_of, offset_of = np.nonzero(ahead < stops[rows, None])
            frame_of = ahead[row_of, offset_of]
            logits = self._join(frames[frame_of], self._decode(contexts[rows])[row_of])
            ids = logits.argmax(axis=1)
            spoken = np.flatnonzero(~self._is_blank[ids])
            first = spoken[np.unique(row_of[spoken], return_index=True)[1]]
            speakers = rows[row_of[first]]
            cursors[rows] += _LOOKAHEAD
            cursors[speakers] = frame_of[first] + 1
            contexts[speakers] = np.column_stack([contexts[speakers, 1:], ids[first]])
            logprobs = _log_softmax(logits[first]).max(axis=1)
            offsets = frame_of[first] - starts[speakers]
            columns = (speakers, ids[first], offsets, logprobs)
            for row, token, offset, logprob in zip(*(c.tolist() for c in columns), strict=True):
                found[row].append(self._token(token, beams[row].frames + offset, logprob))
        for beam, tokens in zip(beams, found, strict=True):
            self._append(beam, tokens)

    def _append(self, beam: Beam, tokens: Sequence[Token]) -> None:
        if tokens:
            [before], ids = beam.hypotheses, tuple(token.id for token in tokens)
            beam.hypotheses = [BeamHypothesis(before.ids + ids, (*before.tokens, *tokens))]

    def _beam(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        for offset in range(max(map(len, encoded))):
            rows = [row for row, frames in enumerate(encoded) if offset < len(frames)]
            counts = [len(beams[row].hypotheses) for row in rows]
            hypotheses = [hypothesis for row in rows for hypothesis in beams[row].hypotheses]
            frames = np.repeat([encoded[row][offset] for row in rows], counts, axis=0)
            logprobs = _log_softmax(self._join(frames, self._decode(self._contexts(hypotheses))))
            for row, own in zip(rows, np.split(logprobs, np.cumsum(counts[:-1])), strict=True):
                self._extend(beams[row], own, beams[row].frames + offset)

    def _extend(self, beam: Beam, logprobs: Floats, frame: int) -> None:
        """Keep the likeliest continuations, and merge those that spell the same tokens."""
        so_far = np.array([[hypothesis.score] for hypothesis in beam.hypotheses], np.float32)
        scores = (logprobs + so_far).ravel()
        width = min(beam.width, len(scores))
        likeliest = np.argpartition(scores, -width)[-width:]
        kept: dict[tuple[int, ...], BeamHypothesis] = {}
        for index in likeliest[np.argsort(-scores[likeliest])].tolist():
            row, token = divmod(index, logprobs.shape[1])
            ids, tokens, _, match = beam.hypotheses[row][:4]
            score = float(scores[index])
            if not self._is_blank[token]:
                ids += (token,)
                tokens += (self._token(token, frame, float(logprobs[row, token])),)
                if beam.hotwords:
                    gain, match = beam.hotwords.step(match, token)
                    score += gain
            if twin := kept.get(ids):
                kept[ids] = twin._replace(score=float(np.logaddexp(twin.score, score)))
            else:
                kept[ids] = BeamHypothesis(ids, tokens, score, match)
        beam.hypotheses = list(kept.values())

    def _contexts(self, hypotheses: Sequence[BeamHypothesis]) -> npt.NDArray[np.int64]:
        size = len(self._start)
        return np.array(
            [(self._start + hypothesis.ids[-size:])[-size:] for hypothesis in hypotheses], np.int64
        )

    def _decode(self, contexts: npt.NDArray[np.int64]) -> Floats:
        decoded: Floats = self._decoder.run(None, {"y": contexts})[0]
        return decoded

    def _join(self, encoded: Floats, decoded: Floats) -> Floats:
        logits: Floats = self._joiner.run(None, {"encoder_out": encoded, "decoder_out": decoded})[0]
        return logits


def _log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
