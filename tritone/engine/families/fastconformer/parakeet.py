"""Parakeet as a `Model`. It reads a recording's segments whole, and live ones in windows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tritone.engine.audio import to_samples
from tritone.engine.audio.filterbank import nemo_filterbank
from tritone.engine.audio.stretches import spoken_samples
from tritone.engine.decoding.beam import Beam
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.decoding.scripts import looks_foreign, script_of, scripts_in
from tritone.engine.families.fastconformer import extra_words
from tritone.engine.families.fastconformer.decoding import Excerpt, ExcerptDecoder
from tritone.engine.families.fastconformer.gaps import GapFiller, trimmed
from tritone.engine.families.fastconformer.spec import Spec
from tritone.engine.families.fastconformer.vocabulary import Vocabulary
from tritone.engine.families.fastconformer.windows import splice, windows
from tritone.engine.families.noise import is_noise
from tritone.engine.families.segment import Segment
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.text import written_language
from tritone.engine.text.words import group_words, word_starts
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.options import Options
from tritone_common.transcript.text import bare

_BRIEF = to_samples(1.5)  # with less speech, the model drifts into other languages
_SYLLABLE = to_samples(0.3)
_DRIFT_PENALTY = 0.6  # off the confidence of a reading that looks foreign
_BLANK_PENALTY = 2.0  # behind other speech, the model often falls silent where the turn begins

_REMEMBERED = 12  # readings; the longest live segment has four windows

# All that an excerpt's tokens depend on, within one stream.
Key = tuple[int, bool, float, bytes]


@dataclass
class StreamState:
    """What Parakeet keeps for a whole stream."""

    beam: Beam
    language: str | None  # given, or else the last that was told for certain
    is_live: bool
    trusts_vad: bool
    # Its latest readings, oldest first. The copy for a speculative final shares them.
    read: dict[Key, list[Token]] = field(default_factory=dict)


class Parakeet(WholeSegments[StreamState]):
    def __init__(self, decoder: ExcerptDecoder, spec: Spec) -> None:
        super().__init__(nemo_filterbank(spec.bins), Vocabulary(spec.symbols))
        self.decoder, self._spec = decoder, spec
        self._gaps = GapFiller(self.decoder, spec.symbols)

    def begin(self, options: Options) -> StreamState:
        is_live = not (options.recording or options.is_clip)
        language = options.spoken_language or options.resume.language
        return StreamState(self.decoder.search.open(options), language, is_live, options.vad)

    def hotwords(self, stream: StreamState) -> ContextGraph | None:
        return stream.beam.hotwords

    def decode(self, segments: Sequence[Segment[StreamState]]) -> list[Hypothesis]:
        plans = list(map(_plan, segments))
        readings = self._decode_once([each.stream for each in segments], plans)
        return list(map(self._hypothesis, segments, plans, readings))

    def decode_again(
        self, segments: Sequence[Segment[StreamState]], firsts: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        wholes = [
            Excerpt(
                each.frames,
                0,
                len(each.frames),
                replace(each.stream.beam, blank_penalty=_BLANK_PENALTY),
            )
            for each in segments
        ]
        read = self._decode_once([each.stream for each in segments], [[each] for each in wholes])
        return [Hypothesis(extra_words.without_stutter(own, self.pieces(own))) for [own] in read]

    def confidence(self, segment: Segment[StreamState], heard: Hypothesis) -> float:
        has_drifted = self._has_drifted(segment, heard.tokens)
        return super().confidence(segment, heard) - _DRIFT_PENALTY * has_drifted

    def _has_drifted(self, segment: Segment[StreamState], tokens: Sequence[Token]) -> bool:
        text = b"".join(self.pieces(tokens)).decode(errors="ignore")
        return looks_foreign(text, segment.stream.beam.language)

    def decode_ahead(self, segments: Sequence[Segment[StreamState]]) -> None:
        self._decode_once(
            [each.stream for each in segments], [_plan(each)[:-1] for each in segments]
        )

    def _decode_once(
        self, streams: Sequence[StreamState], plans: Sequence[Sequence[Excerpt]]
    ) -> list[list[list[Token]]]:
        """Each excerpt's tokens. One that its stream has lately had is not read again."""
        keyed = [{_key(excerpt): excerpt for excerpt in plan} for plan in plans]
        known = {
            (id(stream), key): tokens for stream in streams for key, tokens in stream.read.items()
        }
        unread = {
            (id(stream), key): excerpt
            for stream, own in zip(streams, keyed, strict=True)
            for key, excerpt in own.items()
            if key not in stream.read
        }
        known.update(zip(unread, self.decoder.decode(list(unread.values())), strict=True))
        readings = []
        for stream, own in zip(streams, keyed, strict=True):
            readings.append([known[id(stream), key] for key in own])
            _remember(stream.read, dict(zip(own, readings[-1], strict=True)))
        return readings

    def _hypothesis(
        self,
        segment: Segment[StreamState],
        plan: Sequence[Excerpt],
        readings: Sequence[list[Token]],
    ) -> Hypothesis:
        tokens = readings[0]
        for window, later in zip(plan[1:], readings[1:], strict=True):
            tokens = splice(tokens, later, window, self._spec.symbols)
        if segment.final:
            whole = Excerpt(segment.frames, 0, len(segment.frames), segment.stream.beam)
            tokens = self._gaps.complete(whole, segment.speech, tokens)
        tokens = extra_words.without_stutter(tokens, self.pieces(tokens))
        if segment.final and extra_words.ends_in_doubt(tokens, self.pieces(tokens)):
            tokens = self._with_checked_ending(segment, tokens)
        if segment.stream.trusts_vad and is_noise(tokens, self.pieces(tokens), segment.speech):
            tokens = []
        return Hypothesis(tokens, segment.stream.language)

    def _with_checked_ending(
        self, segment: Segment[StreamState], tokens: list[Token]
    ) -> list[Token]:
        """The last word goes if another reading ends with the word before it."""
        [other] = self.decoder.decode([extra_words.ending_behind_silence(_spoken(segment))])
        ours, theirs = (
            [bare(word.text).casefold() for word in group_words(own, self.pieces(own))]
            for own in (tokens, other)
        )
        if theirs[-1:] != ours[-2:-1] or theirs[-2:] == ours[-2:]:
            return tokens
        *kept, mark = tokens[: word_starts(self.pieces(tokens))[-1]]
        if self.pieces([mark]) != [b","]:
            return [*kept, mark]
        # The comma only led up to that word, so the other reading's mark takes its place.
        has_mark = not bare(self.pieces(other)[-1].decode(errors="ignore"))
        return [*kept, *[mark._replace(id=other[-1].id)] * has_mark]

    def settle(self, segment: Segment[StreamState], heard: Hypothesis) -> Hypothesis:
        """Tell its language. A mere hiss that is still read as a foreign word was no word."""
        stream, known, tokens = segment.stream, self._spec.languages, heard.tokens
        spoken = spoken_samples(segment.speech)
        if stream.trusts_vad and spoken < _SYLLABLE and self._has_drifted(segment, tokens):
            tokens = ()
        if stream.beam.language or len(known) < 2:
            return Hypothesis(tokens, stream.language or next(iter(known), None))
        pieces = self.pieces(tokens)
        if runs := written_language.by_sentence(tokens, pieces, known, stream.language):
            stream.language = runs[-1].language
            return Hypothesis(tokens, runs[0].language, switches=runs[1:])
        if not stream.language:
            return Hypothesis(tokens, language_guessed=True)
        if not scripts_in(b"".join(pieces).decode(errors="ignore")) - {script_of(stream.language)}:
            return Hypothesis(tokens, stream.language)
        if spoken >= _BRIEF:
            return Hypothesis(tokens)
        told = _spoken(segment)._replace(beam=replace(stream.beam, language=stream.language))
        return Hypothesis(self.decoder.decode([told])[0], stream.language)


def _spoken(segment: Segment[StreamState]) -> Excerpt:
    stream, frames = segment.stream, segment.frames
    whole = Excerpt(frames, 0, len(frames), stream.beam, segment.final)
    return trimmed(whole, segment.speech, segment.has_context) if stream.trusts_vad else whole


def _plan(segment: Segment[StreamState]) -> list[Excerpt]:
    whole = _spoken(segment)
    if segment.final and not segment.stream.is_live:
        return [whole]
    *settled, last = windows(whole)
    return [*(each._replace(final=True) for each in settled), last]


def _key(excerpt: Excerpt) -> Key:
    frames = excerpt.frames[excerpt.first : excerpt.stop]
    digest = hashlib.sha256(frames.tobytes()).digest()
    return excerpt.first, excerpt.final, excerpt.beam.blank_penalty, digest


def _remember(read: dict[Key, list[Token]], latest: dict[Key, list[Token]]) -> None:
    older = [each for each in read.items() if each[0] not in latest]
    read.clear()
    read.update([*older, *latest.items()][-max(_REMEMBERED, len(latest)) :])
