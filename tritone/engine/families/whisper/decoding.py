"""Decodes segments once: encodes them, settles their language and searches for the text."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from tritone.engine.audio import FRAME_RATE, Floats
from tritone.engine.families.coverage import Anchors
from tritone.engine.families.segment import Segment
from tritone.engine.families.whisper import fixed, language, noise, timing
from tritone.engine.families.whisper.capacity import Capacity
from tritone.engine.families.whisper.decoder import Decoder, InputToken, in_order
from tritone.engine.families.whisper.encoder import Encoded, Encoder, fetching
from tritone.engine.families.whisper.language import Verdict
from tritone.engine.families.whisper.language_detector import LanguageDetector
from tritone.engine.families.whisper.search import Search, run_searches
from tritone.engine.families.whisper.spec import (
    ENCODER,
    WINDOW_POSITIONS,
    Spec,
    read_pieces,
)
from tritone.engine.families.whisper.stream import StreamState
from tritone.engine.families.whisper.tail import tail_for_format_1
from tritone.engine.runtime import Network, Runtime
from tritone.engine.runtime.memory import in_halves
from tritone.engine.text.words import is_punctuation
from tritone.engine.types import Hypothesis

# Scripts that Whisper spells in bytes take up to this many tokens.
_TOKENS_PER_SECOND = 30
_SPARE_TOKENS = 24
_SPECIAL_TOKENS = 5  # the most in a prompt

_WIDE_TAIL = 240  # pooled positions
_BEYOND_DOUBT = 0.98


@dataclass(frozen=True)
class DecodingResult:
    hypothesis: Hypothesis
    spoken: Sequence[bytes] = ()  # the tokens that are not punctuation, and their anchors
    anchors: Anchors = field(default_factory=lambda: np.zeros(0, np.int64))
    trusted: Anchors = field(default_factory=lambda: np.zeros(0, np.int64))  # those that prove it
    # Of each stretch that is long enough to tell. If they differ, the segment was left unread.
    languages: Sequence[str | None] = ()


class SegmentDecoder:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.spec = spec = Spec.read(folder)
        self._runtime, self._capacity = runtime, Capacity(spec, runtime)
        self.decoder: Decoder | fixed.FixedNetworks
        tail = spec.tail
        if not tail and not spec.full_window:
            tail = tail_for_format_1(folder, spec, Runtime(threads=runtime.threads))
        if runtime.pads_batches:
            self.decoder = fixed.FixedNetworks(folder, self._capacity)
            self.encoder = Encoder(self.decoder.states, tail, batches=True)
        else:
            self.decoder = Decoder(folder, spec, runtime)
            self.encoder = Encoder(fetching(Network(runtime, folder / ENCODER)), tail)
        self._detector = LanguageDetector(spec, self.decoder)
        self._pieces = read_pieces(folder)

    def decode(self, segments: Sequence[Segment[StreamState]]) -> list[DecodingResult]:
        results: dict[int, DecodingResult] = {}
        for indices in self._batches(segments):
            batch = in_halves(self._try_batch, [segments[index] for index in indices])
            results.update(zip(indices, batch, strict=True))
        return [results[index] for index in range(len(segments))]

    def _batches(self, segments: Sequence[Segment[StreamState]]) -> Iterator[list[int]]:
        """Group segments that are searched alike, and by length, keeping each stream's in order."""
        turns: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        places = [(next(turns[id(each.stream)]), -len(each.frames)) for each in segments]

        def kind(index: int) -> tuple[bool, int, int]:
            stream = segments[index].stream  # a long prompt would widen its companions' rows
            return not segments[index].final, stream.beam_size, len(stream.prompt)

        ordered = sorted(range(len(segments)), key=lambda index: (kind(index), places[index]))
        for _, alike in itertools.groupby(ordered, key=kind):
            batch: list[int] = []
            for index in alike:
                if len(batch) >= self._most_rows([segments[i] for i in (*batch, index)]):
                    yield batch
                    batch = []
                batch.append(index)
            yield batch

    def _most_rows(self, segments: Sequence[Segment[StreamState]]) -> int:
        positions = max(self.encoder.window(each.frames) for each in segments)
        if not self._runtime.pads_batches:
            return self._capacity.rows(positions)
        if tail := self.encoder.tail:
            pooled = max(tail.pooled, _WIDE_TAIL * self.spec.is_large)
            positions = min(positions + tail.kept + pooled, WINDOW_POSITIONS)
        return fixed.most_rows(self._capacity, positions, _most_columns(segments))

    def _try_batch(self, segments: Sequence[Segment[StreamState]]) -> list[DecodingResult]:
        """If it raises, the streams keep their languages, so that it can be done again."""
        languages = [each.stream.language for each in segments]
        try:
            return self._decode_batch(segments)
        except Exception:
            for segment, earlier in zip(segments, languages, strict=True):
                segment.stream.language = earlier
            raise

    def _decode_batch(self, segments: Sequence[Segment[StreamState]]) -> list[DecodingResult]:
        encoded = self._encode(segments)
        batch = self.decoder.batch(encoded, _most_columns(segments))

        # The first token's prediction names the language, whatever follows it. So the prompt is
        # fed with a guess, and only a wrong guess, or a caller's prompt, costs a second pass.
        guesses = list(map(_guess_language, segments))
        openings = map(partial(self._opening, prompted=False), segments, guesses)
        predictions, language_logprobs = batch.feed(list(openings))
        probes = self._detector.probe_stretches(batch, segments, encoded)
        trials: list[Encoded] = []
        settle = partial(self._detector.settle, trials)
        settled = list(map(settle, segments, encoded, language_logprobs, probes))
        if trials and self._runtime.pads_batches:  # they have overwritten its caches
            batch = self.decoder.batch(encoded, _most_columns(segments))
        languages = [verdict.language for verdict, _ in settled]
        if trials or languages != guesses or any(segment.stream.prompt for segment in segments):
            batch.forget_text()
            predictions, _ = batch.feed(list(map(self._opening, segments, languages)))

        searches = []
        for segment, (_, mixed), predicted in zip(segments, settled, predictions, strict=True):
            searches.append(self._search(segment, skip=bool(mixed)))
            searches[-1].begin(predicted, _prefix(segment))
        run_searches(batch, searches, width=segments[0].stream.beam_size)
        return list(map(self._result, segments, searches, encoded, settled, language_logprobs))

    def _encode(self, segments: Sequence[Segment[StreamState]]) -> list[Encoded]:
        """A short tail draws a large model's language towards English, and it then translates.

        With the full window such a model is all but certain, so any doubt calls for a longer tail.
        """
        encoded = self.encoder.encode([segment.frames for segment in segments])
        tail = self.encoder.tail
        if not (tail and self.spec.is_large and any(each.stream.detects for each in segments)):
            return encoded
        wide = replace(self.encoder, tail=replace(tail, pooled=max(tail.pooled, _WIDE_TAIL)))
        start = [InputToken(self.spec.start, range(1))]
        _, language_logprobs = self.decoder.batch(encoded, 1).feed([start] * len(segments))
        for index, (segment, scores) in enumerate(zip(segments, language_logprobs, strict=True)):
            if segment.stream.detects and language.probability(scores[1:-1]) < _BEYOND_DOUBT:
                [encoded[index]] = wide.encode([segment.frames])
        return encoded

    def _search(self, segment: Segment[StreamState], skip: bool) -> Search:
        stream, budget = segment.stream, _budget(segment)
        draft = [token.id for token in segment.draft] if self.decoder.verifies_drafts else []
        return Search(self.spec, stream.beam_size, stream.hotwords, 0 if skip else budget, draft)

    def _opening(
        self, segment: Segment[StreamState], spoken: str, prompted: bool = True
    ) -> list[InputToken]:
        stream = segment.stream
        prompt = self.spec.prompt(spoken, stream.translates, stream.prompt if prompted else ())
        return in_order([*prompt, *_prefix(segment)])

    def _result(
        self,
        segment: Segment[StreamState],
        search: Search,
        encoded: Encoded,
        settled: tuple[Verdict, list[str | None]],
        language_logprobs: Floats,
    ) -> DecodingResult:
        path, (verdict, mixed) = search.best, settled
        tokens = search.tokens
        if not tokens or noise.is_invented(
            self.spec, segment, tokens, search.first_logprob, language_logprobs
        ):
            return DecodingResult(
                Hypothesis([], verdict.language, {}, not verdict.sure), languages=mixed
            )
        if not segment.final:
            return DecodingResult(Hypothesis(tokens, verdict.language))
        times, anchors = timing.align(search.attention(path), encoded.heard, segment.speech)
        timed = [each._replace(start=a, end=b) for each, (a, b) in zip(tokens, times, strict=True)]
        pieces = [self._pieces[token] for token in path.tokens]
        is_spoken = [not is_punctuation(each.decode(errors="replace").strip()) for each in pieces]
        hypothesis = Hypothesis(timed, verdict.language, {}, not verdict.sure)
        spoken = list(itertools.compress(pieces, is_spoken))
        anchors = trusted = anchors[is_spoken]
        # The first token looks at the start of the speech even if the text then skips that.
        if sum(is_spoken[:2]) == 2:
            trusted = trusted[1:]
        if path.ran_out:  # so the stretch that it was reading is unfinished
            begun = [each.first for each in segment.speech if each.first <= anchors.max(initial=0)]
            trusted = trusted[trusted < max(begun, default=0)]
        return DecodingResult(hypothesis, spoken, anchors, trusted)


def _budget(segment: Segment[StreamState]) -> int:
    return _SPARE_TOKENS + _TOKENS_PER_SECOND * len(segment.frames) // FRAME_RATE


def _most_columns(segments: Sequence[Segment[StreamState]]) -> int:
    """The rows advance together, from the end of the longest opening."""
    stream = segments[0].stream
    prompt = _SPECIAL_TOKENS + len(stream.prompt)
    prefix = max(len(_prefix(each)) for each in segments)
    return prompt + prefix + stream.beam_size * max(map(_budget, segments))


def _guess_language(segment: Segment[StreamState]) -> str:
    return (
        (segment.previous_partial and segment.previous_partial.language)
        or segment.stream.language
        or "en"
    )


def _prefix(segment: Segment[StreamState]) -> list[int]:
    return (
        [token.id for token in segment.previous_partial.tokens] if segment.previous_partial else []
    )
