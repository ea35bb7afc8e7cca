"""Whisper as a `Model`: encodes segments, settles their language and searches for their text."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tritone.engine.audio import FRAME_RATE, Floats
from tritone.engine.context_graph import ContextGraph
from tritone.engine.families.seam import Hypothesis, Token
from tritone.engine.families.whisper import halves
from tritone.engine.families.whisper.decoder import Batch, Decoder, Fed
from tritone.engine.families.whisper.encoder import Encoded, Encoder
from tritone.engine.families.whisper.hotwords import HotwordSpeller
from tritone.engine.families.whisper.search import Search
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.families.whisper.timing import token_starts
from tritone.engine.families.whole_segments import Segment, WholeSegments
from tritone.engine.options import Options
from tritone.engine.runtime import Runtime

_HOTWORD_BEAM_SIZE = 4

# Scripts that Whisper spells in bytes take up to this many tokens.
_TOKENS_PER_SECOND = 30
_SPARE_TOKENS = 24

# Only a segment this long and this clear sets or changes a stream's language.
_TELLING_SECONDS = 2.0
_TELLING_PROBABILITY = 0.8

# Whisper's own test for text that it made up.
_NO_SPEECH_PROBABILITY = 0.6
_DOUBTFUL_LOGPROB = -1.0

_CPU_CACHE_BYTES = 128 << 20  # for the audio's keys and values in one batch
_GPU_CACHE_BYTES = 4 << 30
_FINISHED_SHARE_WORTH_A_COPY = 0.25


@dataclass
class Listener:
    """What Whisper keeps for a whole stream."""

    language: str | None
    detects: bool
    beam_size: int
    hotwords: ContextGraph | None


class Whisper(WholeSegments[Listener]):
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._spec = spec = Spec.read(folder)
        self._encoder = Encoder(folder, spec, runtime)
        self._decoder = Decoder(folder, spec, runtime)
        self._speller = HotwordSpeller(folder)
        self._max_rows = runtime.max_batch_size
        element_bytes = {"int8": 1, "fp16": 2, "fp32": 4}[spec.precision]
        position_bytes = 2 * spec.decoder_layers * spec.width * element_bytes
        cache_bytes = _CPU_CACHE_BYTES if runtime.gpu is None else _GPU_CACHE_BYTES
        self._max_positions = cache_bytes // position_bytes

    def context(self, options: Options) -> Listener:
        known = self._spec.languages
        given = options.spoken_language if known else "en"
        earlier = options.resume.language if options.resume.language in known else None
        return Listener(
            language=given or earlier,
            detects=not given,
            beam_size=options.beam_size or (_HOTWORD_BEAM_SIZE if options.hotwords else 1),
            hotwords=self._speller.graph(options.hotwords) if options.hotwords else None,
        )

    def read(self, segments: Sequence[Segment[Listener]]) -> list[Hypothesis]:
        answers: dict[int, Hypothesis] = {}
        for indices in self._batches(segments):
            hypotheses = self._read_batch([segments[index] for index in indices])
            answers.update(zip(indices, hypotheses, strict=True))
        return [self._without_gaps(each, answers[index]) for index, each in enumerate(segments)]

    def _batches(self, segments: Sequence[Segment[Listener]]) -> Iterator[list[int]]:
        """Group segments that are searched alike, and by length, keeping each stream's in order."""
        turns: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        places = [(next(turns[id(each.context)]), -len(each.frames)) for each in segments]

        def kind(index: int) -> tuple[bool, int]:
            return not segments[index].final, segments[index].context.beam_size

        ordered = sorted(range(len(segments)), key=lambda index: (kind(index), places[index]))
        for _, alike in itertools.groupby(ordered, key=kind):
            batch: list[int] = []
            for index in alike:
                longest = max(self._encoder.window(segments[i].frames) for i in (*batch, index))
                if batch and len(batch) >= min(self._max_rows, self._max_positions // longest):
                    yield batch
                    batch = []
                batch.append(index)
            yield batch

    def _read_batch(self, segments: Sequence[Segment[Listener]]) -> list[Hypothesis]:
        encoded = self._encoder.encode([segment.frames for segment in segments])
        batch = Batch(self._decoder, encoded)
        searches = [self._search(segment) for segment in segments]

        # The first token's prediction names the language, whatever follows it. So the prompt is
        # fed with a guess, and only a wrong guess costs a second pass.
        guesses = [self._guess_language(segment) for segment in segments]
        predictions, openings = batch.feed(list(map(self._opening, segments, guesses)))
        languages = list(map(self._settle_language, segments, openings))
        if languages != guesses:
            batch.forget_text()
            predictions, _ = batch.feed(list(map(self._opening, segments, languages)))
        for search, segment, predicted in zip(searches, segments, predictions, strict=True):
            search.begin(predicted, _draft(segment))

        _finish(batch, searches, width=segments[0].context.beam_size)
        del batch  # reading halves needs its memory
        hypotheses = map(_hypothesis, segments, searches, encoded, languages, openings)
        # Scripts that Whisper spells in bytes can take more tokens than the decoder has positions.
        return [
            self._read_halves(segment, hypothesis).joined
            if segment.final and len(search.best.columns) >= self._spec.max_tokens
            else hypothesis
            for segment, search, hypothesis in zip(segments, searches, hypotheses, strict=True)
        ]

    def _without_gaps(self, segment: Segment[Listener], whole: Hypothesis) -> Hypothesis:
        if not segment.final or not halves.skips_speech(segment.frames, whole.tokens):
            return whole
        again = self._read_halves(segment, whole)
        return again.joined if again.improves_on(whole) else whole

    def _read_halves(self, segment: Segment[Listener], whole: Hypothesis) -> halves.Halves:
        cut = halves.quiet_middle(segment.frames)
        listener = replace(segment.context, language=whole.language, detects=False)
        first, second = self._read_batch(
            [Segment(listener, part, True, None) for part in np.split(segment.frames, [cut])]
        )
        return halves.Halves(first, second, cut)

    def _search(self, segment: Segment[Listener]) -> Search:
        budget = _SPARE_TOKENS + _TOKENS_PER_SECOND * len(segment.frames) // FRAME_RATE
        return Search(self._spec, segment.context.beam_size, segment.context.hotwords, budget)

    def _opening(self, segment: Segment[Listener], language: str) -> list[Fed]:
        tokens = [*self._spec.prompt(language), *_draft(segment)]
        return [Fed(token, range(column + 1)) for column, token in enumerate(tokens)]

    def _guess_language(self, segment: Segment[Listener]) -> str:
        return (segment.draft and segment.draft.language) or segment.context.language or "en"

    def _settle_language(self, segment: Segment[Listener], openings: Floats) -> str:
        listener = segment.context
        if listener.language and not listener.detects:
            return listener.language
        probabilities = np.exp(openings[1 : 1 + len(self._spec.languages)], dtype=np.float64)
        heard = list(self._spec.languages)[probabilities.argmax()]
        telling = (
            len(segment.frames) >= _TELLING_SECONDS * FRAME_RATE
            and probabilities.max() >= _TELLING_PROBABILITY * probabilities.sum()
        )
        if telling and segment.final:
            listener.language = heard
        return heard if telling else listener.language or heard


def _draft(segment: Segment[Listener]) -> list[int]:
    return [token.id for token in segment.draft.tokens] if segment.draft else []


def _finish(batch: Batch, searches: Sequence[Search], width: int) -> None:
    while unfinished := [row for row, search in enumerate(searches) if not search.done]:
        if len(unfinished) <= (1 - _FINISHED_SHARE_WORTH_A_COPY) * len(searches):
            batch.keep(unfinished)
            searches = [searches[row] for row in unfinished]
        fed = [search.to_feed(batch.columns) for search in searches]
        # Always the full width: a row's columns must not depend on how many paths others have.
        predictions, _ = batch.feed(fed, width)
        for search, tokens, predicted in zip(searches, fed, predictions, strict=True):
            search.advance(tokens, predicted)


def _hypothesis(
    segment: Segment[Listener], search: Search, encoded: Encoded, language: str, openings: Floats
) -> Hypothesis:
    path = search.best
    doubtful = sum(path.logprobs) < _DOUBTFUL_LOGPROB * len(path.tokens)
    if not path.tokens or (doubtful and math.exp(openings[0]) > _NO_SPEECH_PROBABILITY):
        return Hypothesis(language=language)
    if not segment.final:
        untimed = zip(path.tokens, path.logprobs, strict=True)
        return Hypothesis([Token(token, logprob=logprob) for token, logprob in untimed], language)
    starts = token_starts(search.attention(path), encoded.heard)
    return Hypothesis(list(map(Token, path.tokens, starts, starts[1:], path.logprobs)), language)
