"""Reads segments once: encodes them, settles their language and searches for the text."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from tritone.engine.audio import FRAME_RATE, SAMPLE_RATE, Floats
from tritone.engine.audio.stretches import Stretch
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families.coverage import Anchors
from tritone.engine.families.whisper import fixed, language, noise, timing
from tritone.engine.families.whisper.capacity import Capacity
from tritone.engine.families.whisper.decoder import Batch, Decoder, InputToken
from tritone.engine.families.whisper.encoder import Encoded, Encoder, fetching
from tritone.engine.families.whisper.language import Verdict
from tritone.engine.families.whisper.search import Search
from tritone.engine.families.whisper.spec import (
    ENCODER,
    POSITION_SAMPLES,
    WINDOW_POSITIONS,
    Spec,
    read_pieces,
)
from tritone.engine.families.whisper.tail import tail_for_format_1
from tritone.engine.families.whole_segments import Segment
from tritone.engine.runtime import Network, Runtime
from tritone.engine.runtime.memory import in_halves
from tritone.engine.text.words import is_punctuation
from tritone.engine.types import Hypothesis, Token

# Scripts that Whisper spells in bytes take up to this many tokens.
_TOKENS_PER_SECOND = 30
_SPARE_TOKENS = 24
_SPECIAL_TOKENS = 5  # the most in a prompt

_FINISHED_SHARE_WORTH_A_COPY = 0.25
_PROBE_MARGIN = 3  # positions on either side of a stretch
_WIDE_TAIL = 240  # pooled positions
_BEYOND_DOUBT = 0.98
_TRIAL_TOKENS = 12


@dataclass
class StreamState:
    """What Whisper keeps for a whole stream."""

    language: str | None
    detects: bool
    beam_size: int
    hotwords: ContextGraph | None
    trusts_vad: bool = True
    is_clip: bool = False  # all its segments are read in one call
    translates: bool = False
    prompt: Sequence[int] = ()


@dataclass(frozen=True)
class Reading:
    hypothesis: Hypothesis
    spoken: Sequence[bytes] = ()  # the tokens that are not punctuation, and their anchors
    anchors: Anchors = field(default_factory=lambda: np.zeros(0, np.int64))
    trusted: Anchors = field(default_factory=lambda: np.zeros(0, np.int64))  # those that prove it
    # Of each stretch that is long enough to tell. If they differ, the segment was left unread.
    languages: Sequence[str | None] = ()


class Reader:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.spec = spec = Spec.read(folder)
        self._runtime, self._capacity = runtime, Capacity(spec, runtime)
        self.decoder: Decoder | fixed.FixedNetworks
        if runtime.fixed_shapes:
            self.decoder = fixed.FixedNetworks(folder, self._capacity)
            self.encoder = Encoder(self.decoder.states, spec.tail, batches=True)
        else:
            self.decoder = Decoder(folder, spec, runtime)
            network, tail = fetching(Network(runtime, folder / ENCODER)), spec.tail
            if not tail and not spec.full_window:
                tail = tail_for_format_1(spec, network, self.decoder)
            self.encoder = Encoder(network, tail, batches=runtime.pads_batches)
        self._languages = list(spec.languages)
        self._pieces = read_pieces(folder)

    def read(self, segments: Sequence[Segment[StreamState]]) -> list[Reading]:
        readings: dict[int, Reading] = {}
        for indices in self._batches(segments):
            batch = in_halves(self._try_batch, [segments[index] for index in indices])
            readings.update(zip(indices, batch, strict=True))
        return [readings[index] for index in range(len(segments))]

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
        if self._runtime.pads_batches and (tail := self.encoder.tail):
            pooled = max(tail.pooled, _WIDE_TAIL * self.spec.is_large)
            positions = min(positions + tail.kept + pooled, WINDOW_POSITIONS)
        if self._runtime.fixed_shapes:
            return fixed.most_rows(self._capacity, positions, _most_columns(segments))
        return self._capacity.rows(positions)

    def _try_batch(self, segments: Sequence[Segment[StreamState]]) -> list[Reading]:
        """If it raises, the streams keep their languages, so that it can be done again."""
        languages = [each.stream.language for each in segments]
        try:
            return self._runtime.call(lambda: self._read_batch(segments))
        except Exception:
            for segment, earlier in zip(segments, languages, strict=True):
                segment.stream.language = earlier
            raise

    def _read_batch(self, segments: Sequence[Segment[StreamState]]) -> list[Reading]:
        encoded = self._encode(segments)
        batch = self.decoder.batch(encoded, _most_columns(segments))

        # The first token's prediction names the language, whatever follows it. So the prompt is
        # fed with a guess, and only a wrong guess, or a caller's prompt, costs a second pass.
        guesses = list(map(_guess_language, segments))
        openings = map(partial(self._opening, prompted=False), segments, guesses)
        predictions, language_logprobs = batch.feed(list(openings))
        probes = self._probe_stretches(batch, segments, encoded)
        trials: list[Encoded] = []
        settle = partial(self._settle_language, trials)
        settled = list(map(settle, segments, encoded, language_logprobs, probes))
        if trials and self._runtime.fixed_shapes:  # they have overwritten its caches
            batch = self.decoder.batch(encoded, _most_columns(segments))
        languages = [verdict.language for verdict, _ in settled]
        if trials or languages != guesses or any(segment.stream.prompt for segment in segments):
            batch.forget_text()
            predictions, _ = batch.feed(list(map(self._opening, segments, languages)))

        searches = []
        for segment, (_, mixed), predicted in zip(segments, settled, predictions, strict=True):
            searches.append(self._search(segment, skip=bool(mixed)))
            searches[-1].begin(predicted, _draft(segment))
        _finish(batch, searches, width=segments[0].stream.beam_size)
        return list(map(self._reading, segments, searches, encoded, settled, language_logprobs))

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
        hint = [token.id for token in segment.hint] if self.decoder.takes_guesses else []
        return Search(self.spec, stream.beam_size, stream.hotwords, 0 if skip else budget, hint)

    def _opening(
        self, segment: Segment[StreamState], spoken: str, prompted: bool = True
    ) -> list[InputToken]:
        stream = segment.stream
        prompt = self.spec.prompt(spoken, stream.translates, stream.prompt if prompted else ())
        return _in_order([*prompt, *_draft(segment)])

    def _probe_stretches(
        self, batch: Batch, segments: Sequence[Segment[StreamState]], encoded: Sequence[Encoded]
    ) -> list[dict[Stretch, Floats]]:
        """Each stretch's own language scores, for which the decoder is shown no other speech."""
        wanted = [
            [each for each in segment.speech if each.length >= language.SHORTEST_PROBED]
            if segment.final and segment.stream.detects and len(segment.speech) > 1
            else []
            for segment in segments
        ]
        probes: list[dict[Stretch, Floats]] = [{} for _ in segments]
        for turn in itertools.zip_longest(*wanted):
            hidden = list(map(_all_but, turn, encoded))
            language_logprobs = batch.language_logprobs_within(self.spec.start, hidden)
            for probed, stretch, own in zip(probes, turn, language_logprobs, strict=True):
                if stretch:
                    probed[stretch] = own
        return probes

    def _settle_language(
        self,
        trials: list[Encoded],
        segment: Segment[StreamState],
        encoded: Encoded,
        language_logprobs: Floats,
        probes: dict[Stretch, Floats],
    ) -> tuple[Verdict, list[str | None]]:
        """The segment's language, and that of each stretch if it has more than one.

        A segment whose readings had to be compared is added to `trials`.
        """
        stream = segment.stream
        if stream.language and not stream.detects:
            return Verdict(stream.language, sure=True), []
        spoken = sum(each.length for each in segment.speech)
        if not stream.trusts_vad:
            spoken = len(segment.frames) * SAMPLE_RATE // FRAME_RATE
        whole = language.decide(language_logprobs[1:-1], self._languages, spoken, stream.language)
        scores = {stretch: probe[1:-1] for stretch, probe in probes.items()}
        own = language.by_stretch(scores, self._languages, [whole.language, stream.language])
        heard = {verdict.language for verdict in own.values()}
        is_clear = language.probability(language_logprobs[1:-1]) >= language.CLEAR_PROBABILITY
        if len(heard) == 1 and whole.language not in heard and not is_clear:
            whole = next(iter(own.values()))
        rival = language.rival(language_logprobs[1:-1], whole.language, stream.language)
        if segment.final and rival and len(heard) < 2:
            trials.append(encoded)
            ours, theirs = (self._trial(encoded, each) for each in (whole.language, rival))
            # For a noise, some language has a sentence by heart. Only its first token is unsure.
            first = _tokens(theirs)[:1]
            is_noise = self._is_invented(segment, first, theirs.first_logprob, language_logprobs)
            if rival == "en" or not is_noise:
                lead = _mean_logprob(theirs) - _mean_logprob(ours)
                whole = language.compared(language_logprobs[1:-1], whole, rival, lead, spoken)
        if segment.final:
            sure = [each for each in (own.values() if len(heard) > 1 else [whole]) if each.sure]
            stream.language = sure[-1].language if sure else stream.language
        languages = [own[each].language if each in own else None for each in segment.speech]
        return whole, languages if len(heard) > 1 else []

    def _trial(self, encoded: Encoded, spoken: str) -> Search:
        """Read the first words in that language."""
        prompt = self.spec.prompt(spoken)
        batch = self.decoder.batch([encoded], len(prompt) + _TRIAL_TOKENS)
        [predictions], _ = batch.feed([_in_order(prompt)])
        search = Search(self.spec, 1, None, _TRIAL_TOKENS)
        search.begin(predictions, ())
        _finish(batch, [search], width=1)
        return search

    def _reading(
        self,
        segment: Segment[StreamState],
        search: Search,
        encoded: Encoded,
        settled: tuple[Verdict, list[str | None]],
        language_logprobs: Floats,
    ) -> Reading:
        path, (verdict, mixed) = search.best, settled
        tokens = _tokens(search)
        if not tokens or self._is_invented(
            segment, tokens, search.first_logprob, language_logprobs
        ):
            return Reading(Hypothesis([], verdict.language, {}, not verdict.sure), languages=mixed)
        if not segment.final:
            return Reading(Hypothesis(tokens, verdict.language))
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
        return Reading(hypothesis, spoken, anchors, trusted)

    def _is_invented(
        self,
        segment: Segment[StreamState],
        tokens: Sequence[Token],
        first: float,
        language_logprobs: Floats,
    ) -> bool:
        if not segment.stream.trusts_vad:
            return noise.is_doubted(tokens, language_logprobs[0])
        tells_languages = self._languages and not self.spec.language
        probability = noise.USUAL_LANGUAGE_PROBABILITY
        if tells_languages:
            probability = language.probability(language_logprobs[1:-1])
        return noise.is_noise(tokens, segment.speech, first, probability, self.spec.width)


def _tokens(search: Search) -> list[Token]:
    path = search.best
    return [Token(id, logprob=p) for id, p in zip(path.tokens, path.logprobs, strict=True)]


def _mean_logprob(search: Search) -> float:
    return fmean(search.best.logprobs or [-math.inf])


def _in_order(tokens: Sequence[int]) -> list[InputToken]:
    return [InputToken(token, range(column + 1)) for column, token in enumerate(tokens)]


def _all_but(stretch: Stretch | None, encoded: Encoded) -> list[slice]:
    """The positions of the audio before and after a stretch."""
    if not stretch:
        return []
    begins, ends = encoded.heard.start, encoded.heard.stop
    first = begins + max(stretch.first // POSITION_SAMPLES - _PROBE_MARGIN, 0)
    stop = begins + stretch.stop // POSITION_SAMPLES + _PROBE_MARGIN
    return [slice(begins, first), slice(stop, ends)]


def _budget(segment: Segment[StreamState]) -> int:
    return _SPARE_TOKENS + _TOKENS_PER_SECOND * len(segment.frames) // FRAME_RATE


def _most_columns(segments: Sequence[Segment[StreamState]]) -> int:
    """The rows advance together, from the end of the longest opening."""
    stream = segments[0].stream
    prompt = _SPECIAL_TOKENS + len(stream.prompt)
    draft = max(len(_draft(each)) for each in segments)
    return prompt + draft + stream.beam_size * max(map(_budget, segments))


def _guess_language(segment: Segment[StreamState]) -> str:
    return (
        (segment.previous_partial and segment.previous_partial.language)
        or segment.stream.language
        or "en"
    )


def _draft(segment: Segment[StreamState]) -> list[int]:
    return (
        [token.id for token in segment.previous_partial.tokens] if segment.previous_partial else []
    )


def _finish(batch: Batch, searches: Sequence[Search], width: int) -> None:
    while unfinished := [row for row, search in enumerate(searches) if not search.done]:
        if len(unfinished) <= (1 - _FINISHED_SHARE_WORTH_A_COPY) * len(searches):
            batch.keep(unfinished)
            searches = [searches[row] for row in unfinished]
        fed = [search.to_feed(batch.columns) for search in searches]
        # Always the full width: a row's columns must not depend on how many paths others have.
        predictions, _ = batch.feed(fed, max(width, *map(len, fed)))
        for search, tokens, predicted in zip(searches, fed, predictions, strict=True):
            search.advance(tokens, predicted)
