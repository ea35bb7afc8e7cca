"""Whisper as a `Model`: reads each segment, and reads again in parts what that left out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import FRAME_RATE, FRAME_SHIFT, to_samples
from tritone.engine.audio.stretches import between, spoken_samples
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families import coverage
from tritone.engine.families.context import Doubts
from tritone.engine.families.segment import Segment
from tritone.engine.families.whisper import language
from tritone.engine.families.whisper.decoding import DecodingResult, SegmentDecoder
from tritone.engine.families.whisper.hotwords import HotwordTokenizer
from tritone.engine.families.whisper.stream import StreamState
from tritone.engine.families.whisper.traits import traits, vocabulary
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.runtime import Runtime
from tritone.engine.text.words import is_punctuation
from tritone.engine.types import Hypothesis, Switch, Token
from tritone_common.protocol.options import Options

_HOTWORD_BEAM_SIZE = 4
_MOST_REREADINGS = 5  # of the same audio, in ever smaller parts
_SHORTEST_HALVED = to_samples(2.5)
_SHORTEST_REPEATS = to_samples(1.0)
_NEIGHBOURS = 4  # tokens on either side
_MARKS = {mark.encode() for mark in ",.?!，。？！"}
_SURELY_SKIPPED = to_samples(1.0)


class _Part(NamedTuple):
    first: int  # its frames in the whole
    stop: int
    segment: Segment[StreamState]


class Whisper(WholeSegments[StreamState]):
    # A lead-in makes it worse, unless it heard nothing.
    doubts = Doubts(unsure=-0.6, lost=-5, runs_on=True)

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__(traits(folder).filterbank, vocabulary(folder))
        self.segment_decoder = SegmentDecoder(folder, runtime)
        self._hotword_tokenizer = HotwordTokenizer(folder)

    def begin(self, options: Options) -> StreamState:
        known = self.segment_decoder.spec.languages
        given = options.spoken_language if known else "en"
        earlier = options.resume.language if options.resume.language in known else None
        return StreamState(
            language=given or earlier,
            detects=not given,
            beam_size=options.beam_size or (_HOTWORD_BEAM_SIZE if options.hotwords else 1),
            hotwords=self._hotword_tokenizer.graph(options.hotwords) if options.hotwords else None,
            trusts_vad=options.vad,
            is_clip=options.is_clip,
            translates=options.task == "translate",
            prompt=self._prompt(options.prompt) if options.prompt else (),
        )

    def _prompt(self, text: str) -> list[int]:
        """A caller's text may spell a special token, which must not act as one."""
        spec = self.segment_decoder.spec
        tokens = [each for each in self._hotword_tokenizer.tokens(f" {text}") if each < spec.end]
        return tokens[1 - spec.max_tokens // 2 :]

    def hotwords(self, stream: StreamState) -> ContextGraph | None:
        return stream.hotwords

    def decode(self, segments: Sequence[Segment[StreamState]]) -> list[Hypothesis]:
        hypotheses = self._decode(segments, depth=0)
        # A clip's first words, if too few to tell their language, take it from the next.
        ahead: dict[int, str | None] = {}
        for index in reversed(range(len(segments))):
            segment, heard = segments[index], hypotheses[index]
            if segment.stream.is_clip and heard.tokens:
                if not heard.language_guessed:
                    ahead[id(segment.stream)] = heard.language
                elif (later := ahead.get(id(segment.stream), heard.language)) != heard.language:
                    told = replace(segment, stream=replace(segment.stream, language=later))
                    [hypotheses[index]] = self._decode([told], depth=0)
        return hypotheses

    def decode_again(
        self, segments: Sequence[Segment[StreamState]], firsts: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        told = [
            replace(each, stream=replace(each.stream, language=first.language, detects=False))
            for each, first in zip(segments, firsts, strict=True)
        ]
        return [result.hypothesis for result in self.segment_decoder.decode(told)]

    def _decode(self, segments: Sequence[Segment[StreamState]], depth: int) -> list[Hypothesis]:
        return [
            self._complete(segment, result, depth + 1) if segment.final else result.hypothesis
            for segment, result in zip(segments, self.segment_decoder.decode(segments), strict=True)
        ]

    def _complete(
        self, segment: Segment[StreamState], result: DecodingResult, depth: int
    ) -> Hypothesis:
        whole, speech = result.hypothesis, segment.speech
        if result.languages:
            starts = language.changes(speech, result.languages)
            cuts = [coverage.in_pause_before(speech, index) for index in starts]
            spoken = [next(filter(None, result.languages[index:])) for index in (0, *starts)]
            parts = _cut(segment, cuts, spoken)
            for part in parts:  # heard alone, it tells its language better than the probe did
                if spoken_samples(part.segment.speech) >= language.CONFIDENT_SAMPLES:
                    part.segment.stream.language = None
            return _join(parts, self._decode([part.segment for part in parts], depth - 1), whole)

        if segment.stream.translates:  # a translation does not follow the audio word by word
            return whole
        numbers = coverage.later_digits(speech, result.spoken, result.anchors)
        missed = coverage.unread(speech, np.append(result.trusted, numbers))
        repeated = coverage.repeated(speech, result.spoken, result.anchors)
        missed = list(map(max, missed, repeated))
        if not any(missed) or depth > _MOST_REREADINGS:
            return whole
        starts = coverage.around(speech, missed, depth > 1 or all(missed) or any(repeated))
        starts = sorted({*starts, *coverage.beside(speech, missed)})
        cuts = [coverage.in_pause_before(speech, index) for index in starts]
        is_gap = [missed[index] for index in (0, *starts)]
        if not cuts:
            if speech[0].length < (_SHORTEST_REPEATS if any(repeated) else _SHORTEST_HALVED):
                return whole
            cuts, is_gap = [coverage.quiet_middle(segment.frames, speech)], [True, True]
        parts = _cut(segment, cuts, [whole.language] * len(is_gap))
        found = self._decode_some(parts, is_gap, depth)
        if not any(each.tokens for each in found.values()):
            return whole

        # The text of the other parts stands, but for a gap's neighbours if some may be the gap's.
        gaps = [stretch for stretch, is_missed in zip(speech, missed, strict=True) if is_missed]
        is_clean = not any(len(coverage.within(gap, result.anchors)) for gap in gaps) and all(
            self._was_skipped(parts[index], heard, whole) for index, heard in found.items()
        )
        if is_clean:
            found = _share_out(whole, parts, is_gap) | found
        else:
            is_near = [
                not own and any(is_gap[max(n - 1, 0) : n + 2]) for n, own in enumerate(is_gap)
            ]
            found |= self._decode_some(parts, is_near, depth)
            found = _share_out(whole, parts, [False] * len(parts)) | found
        ordered = [found[index] for index in range(len(parts))]
        return _join(
            parts, [ordered[0], *map(self._without_stray_mark, ordered, ordered[1:])], whole
        )

    def _without_stray_mark(self, before: Hypothesis, heard: Hypothesis) -> Hypothesis:
        """The mark of a word that was decoded again may be timed in the next part."""
        marks = self.pieces([*before.tokens[-1:], *heard.tokens[:1]])
        is_doubled = len(marks) == 2 and set(marks) <= _MARKS and not heard.switches
        return replace(heard, tokens=heard.tokens[1:]) if is_doubled else heard

    def _was_skipped(self, gap: _Part, found: Hypothesis, whole: Hypothesis) -> bool:
        """A brief stretch may be a word that the text does have, attended to in the wrong place."""
        if spoken_samples(gap.segment.speech) >= _SURELY_SKIPPED:
            return True
        before = sum((each.start or 0) * FRAME_RATE < gap.first for each in whole.tokens)
        near = whole.tokens[max(before - _NEIGHBOURS, 0) : before + _NEIGHBOURS]
        theirs, ours = (
            {each.strip().lower() for each in self.pieces(own)} for own in (near, found.tokens)
        )
        return all(is_punctuation(each.decode(errors="replace")) for each in ours & theirs)

    def _decode_some(
        self, parts: Sequence[_Part], wanted: Sequence[bool], depth: int
    ) -> dict[int, Hypothesis]:
        indices = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        hypotheses = self._decode([parts[index].segment for index in indices], depth)
        return dict(zip(indices, hypotheses, strict=True))


def _cut(
    segment: Segment[StreamState], cuts: Sequence[int], languages: Sequence[str | None]
) -> list[_Part]:
    """Each part expects one of `languages`, and leaves the stream's own as it is."""
    bounds = pairwise([0, *cuts, len(segment.frames)])
    return [
        _Part(
            first,
            stop,
            replace(
                segment,
                stream=replace(segment.stream, language=expected),
                frames=segment.frames[first:stop],
                speech=between(segment.speech, first * FRAME_SHIFT, stop * FRAME_SHIFT),
            ),
        )
        for (first, stop), expected in zip(bounds, languages, strict=True)
    ]


def _share_out(
    whole: Hypothesis, parts: Sequence[_Part], is_gap: Sequence[bool]
) -> dict[int, Hypothesis]:
    """The whole's tokens by the part in which they lie, with times from that part's start."""
    tokens: dict[int, list[Token]] = {n: [] for n in range(len(parts)) if not is_gap[n]}
    for token in whole.tokens:
        begun = [n for n in tokens if parts[n].first / FRAME_RATE <= (token.start or 0)]
        index = begun[-1] if begun else min(tokens)
        length = (parts[index].stop - parts[index].first) / FRAME_RATE
        tokens[index].append(token.shifted(-parts[index].first / FRAME_RATE).within(length))
    return {index: replace(whole, tokens=own) for index, own in tokens.items()}


def _join(
    parts: Sequence[_Part], hypotheses: Sequence[Hypothesis], whole: Hypothesis
) -> Hypothesis:
    tokens: list[Token] = []
    runs: list[Switch] = []
    for part, heard in zip(parts, hypotheses, strict=True):
        offset = part.first / FRAME_RATE
        for token, time, spoken in [Switch(0, 0, heard.language), *heard.switches]:
            if heard.tokens and (not runs or runs[-1].language != spoken):
                runs.append(Switch(len(tokens) + token, offset + time, spoken))
        tokens += [token.shifted(offset) for token in heard.tokens]
    first = runs[0].language if runs else whole.language
    return replace(whole, tokens=tokens, language=first, switches=runs[1:])


load = Whisper
