"""Searches a transducer with a recurrent decoder: RNN-T, or TDT, whose joiner also gives durations.

Every turn takes all the streams one step on, each from its own frame.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tritone.engine.audio import Floats
from tritone.engine.decoding.beam import Beam, BeamHypothesis, Search
from tritone.engine.decoding.ctc import CtcSearch
from tritone.engine.decoding.scripts import ScriptFilter
from tritone.engine.families.fastconformer.hotwords import HotwordTokenizer
from tritone.engine.families.fastconformer.spec import DECODER, FRAME_SECONDS, JOINER, Spec
from tritone.engine.runtime import Runtime
from tritone.engine.types import Token

Integers = npt.NDArray[np.int64]
Choice = tuple[Integers, Floats, Integers]  # each stream's token, log-probability and duration
Turn = Callable[[Integers, Integers], Choice]  # takes these streams a step on, at these frames


def load_search(folder: Path, spec: Spec, runtime: Runtime) -> Search:
    hotword_tokenizer = HotwordTokenizer(folder, spec.symbols)
    scripts = ScriptFilter(() if spec.prompts else spec.symbols)
    if not spec.state_width:
        return CtcSearch(hotword_tokenizer, FRAME_SECONDS, spec.blank, scripts)
    return RecurrentSearch(folder, spec, runtime, hotword_tokenizer, scripts)


class RecurrentSearch(Search):
    def __init__(
        self,
        folder: Path,
        spec: Spec,
        runtime: Runtime,
        hotword_tokenizer: HotwordTokenizer,
        scripts: ScriptFilter,
    ) -> None:
        super().__init__(hotword_tokenizer, FRAME_SECONDS)
        self._decoder = runtime.session(folder / DECODER)
        self._joiner = runtime.session(folder / JOINER)
        self.scripts, self._blank, self._most = scripts, spec.blank, spec.most_tokens_a_frame
        zeros = np.zeros((1, spec.state_width), np.float32)
        [self.first_state] = self._decode(np.array([spec.blank]), zeros)

    def _greedy(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        before = [beam.hypotheses[0] for beam in beams]
        frames, stops = np.concatenate(encoded), np.cumsum([len(each) for each in encoded])
        # Where each segment's first frame would lie in `frames`.
        origins = np.append(0, stops[:-1]) - [beam.frames for beam in beams]
        cursors = origins + [each.frame for each in before]
        states = self._states(before)

        def turn(rows: Integers, places: Integers) -> Choice:
            logprobs, durations = self._join(frames[places], states[rows], [beams[n] for n in rows])
            ids = logprobs.argmax(axis=1)
            if (spoken := ids != self._blank).any():
                states[rows[spoken]] = self._decode(ids[spoken], states[rows[spoken]])
            return ids, logprobs[np.arange(len(ids)), ids], durations

        found = self.follow(turn, origins, cursors, stops)
        for row, beam in enumerate(beams):
            tokens, frame = (*before[row].tokens, *found[row]), int(cursors[row] - origins[row])
            beam.hypotheses = [BeamHypothesis((), tokens, frame=frame, state=states[row].copy())]

    def follow(
        self, turn: Turn, origins: Integers, cursors: Integers, stops: Integers
    ) -> list[list[Token]]:
        """Greedy search: take turns, moving each of the `cursors` until it reaches its stop."""
        repeats, turns = np.zeros(len(cursors), np.int64), []
        while len(rows := np.flatnonzero(cursors < stops)):
            ids, logprobs, durations = turn(rows, cursors[rows])
            spoken = ids != self._blank
            heard = rows, ids, (cursors - origins)[rows], logprobs, np.maximum(durations, 1)
            turns.append([each[spoken] for each in heard])
            stays = spoken & (durations == 0) & (repeats[rows] + 1 < self._most)
            repeats[rows] = (repeats[rows] + 1) * stays
            cursors[rows] += np.maximum(durations, ~stays)
        found: list[list[Token]] = [[] for _ in cursors]
        columns = (np.concatenate(each).tolist() for each in zip(*turns, strict=True))
        for row, *token in zip(*columns, strict=True):
            found[row].append(self._token(*token))
        return found

    def _beam(self, beams: Sequence[Beam], encoded: Sequence[Floats]) -> None:
        """In each beam the readings that are furthest behind take a step, and the others wait."""
        unfinished = dict(zip(beams, encoded, strict=True))
        while unfinished := {
            beam: frames
            for beam, frames in unfinished.items()
            if _earliest(beam) < beam.frames + len(frames)
        }:
            behind = [
                (beam, each)
                for beam in unfinished
                for each in beam.hypotheses
                if each.frame == _earliest(beam)
            ]
            frames = np.stack([unfinished[beam][each.frame - beam.frames] for beam, each in behind])
            states = self._states([each for _, each in behind])
            scores = self._join(frames, states, [beam for beam, _ in behind])
            following = {
                beam: [each for each in beam.hypotheses if each.frame > _earliest(beam)]
                for beam in unfinished
            }
            for (beam, each), logprobs, duration in zip(behind, *scores, strict=True):
                following[beam] += self._continuations(beam, each, logprobs, int(duration))
            for beam, hypotheses in following.items():
                beam.keep_best(hypotheses)
            self._take_in_new_tokens(list(unfinished))

    def _continuations(
        self, beam: Beam, before: BeamHypothesis, logprobs: Floats, duration: int
    ) -> Iterator[BeamHypothesis]:
        length = max(duration, 1)
        onward = before._replace(frame=before.frame + length, repeats=0)
        stays = not duration and before.repeats + 1 < self._most
        for token in beam.candidates(logprobs):
            logprob = float(logprobs[token])
            if token == self._blank:
                yield onward._replace(score=before.score + logprob)
            else:
                place = before._replace(repeats=before.repeats + 1) if stays else onward
                heard = self._token(token, before.frame, logprob, length)
                yield place.extended(heard, beam.hotwords)._replace(state_lags=True)

    def _take_in_new_tokens(self, beams: Sequence[Beam]) -> None:
        """Only now, so that the decoder runs for the readings that were kept."""
        places = [(b, n) for b in beams for n, each in enumerate(b.hypotheses) if each.state_lags]
        if lagging := [beam.hypotheses[index] for beam, index in places]:
            states = self._decode(
                np.array([each.ids[-1] for each in lagging]), self._states(lagging)
            )
            for (beam, index), each, state in zip(places, lagging, states, strict=True):
                beam.hypotheses[index] = each._replace(state=state, state_lags=False)

    def _states(self, hypotheses: Sequence[BeamHypothesis]) -> Floats:
        return np.stack([self.first_state if h.state is None else h.state for h in hypotheses])

    def _decode(self, tokens: Integers, states: Floats) -> Floats:
        following: Floats = self._decoder.run(None, {"token": tokens, "state": states})[0]
        return following

    def _join(
        self,
        frames: Floats,
        states: Floats,
        beams: Sequence[Beam],
    ) -> tuple[Floats, Integers]:
        """Each token's log-probability, and the frames that the step lasts."""
        logprobs, durations = self._joiner.run(None, {"encoded": frames, "state": states})
        logprobs[:, self._blank] -= [beam.blank_penalty for beam in beams]
        return self.scripts.apply(logprobs, [beam.language for beam in beams]), durations


def _earliest(beam: Beam) -> int:
    return min(each.frame for each in beam.hypotheses)
