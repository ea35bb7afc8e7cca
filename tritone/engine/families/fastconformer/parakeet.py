"""Parakeet as a `Model`. It reads a recording's segments whole, and live ones in windows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tritone.engine.audio import to_samples
from tritone.engine.decoding.beam import Beam
from tritone.engine.decoding.scripts import script_of, scripts_in
from tritone.engine.families.fastconformer.gaps import GapFiller, trimmed
from tritone.engine.families.fastconformer.noise import is_noise
from tritone.engine.families.fastconformer.reading import Excerpt, Reader
from tritone.engine.families.fastconformer.spec import Spec
from tritone.engine.families.fastconformer.windows import splice, windows
from tritone.engine.families.whole_segments import Segment, WholeSegments
from tritone.engine.text import written_language
from tritone.engine.text.symbols import Symbols
from tritone.engine.types import Hypothesis, Token
from tritone_common.options import RECORDING, Options

_BRIEF = to_samples(1.5)  # with less speech, the model drifts into other languages

Key = tuple[int, bool, bytes]  # all that an excerpt's tokens depend on, within one stream


@dataclass
class StreamContext:
    """What Parakeet keeps for a whole stream."""

    beam: Beam
    language: str | None  # given, or else the last that was told for certain
    is_live: bool
    trusts_vad: bool
    last_read: dict[Key, list[Token]] = field(default_factory=dict)


class Parakeet(WholeSegments[StreamContext]):
    def __init__(self, reader: Reader, spec: Spec) -> None:
        self.reader = reader
        self._gaps = GapFiller(self.reader, spec.symbols)
        self._spec, self._vocabulary = spec, Symbols(spec.symbols)

    def context(self, options: Options) -> StreamContext:
        # Whoever waits as long as a recording's endpoint wants the best text, not the quickest.
        is_hurried = options.turn_detection == "model" or options.eager_ms is not None
        is_live = (
            options.endpoint_ms < RECORDING.endpoint_ms or is_hurried
        ) and not options.one_segment
        language = options.spoken_language or options.resume.language
        return StreamContext(self.reader.search.open(options), language, is_live, options.vad)

    def read(self, segments: Sequence[Segment[StreamContext]]) -> list[Hypothesis]:
        plans = list(map(_plan, segments))
        readings = self._read_once([each.context for each in segments], plans)
        return list(map(self._hypothesis, segments, plans, readings))

    def read_ahead(self, segments: Sequence[Segment[StreamContext]]) -> None:
        self._read_once(
            [each.context for each in segments], [_plan(each)[:-1] for each in segments]
        )

    def _read_once(
        self, contexts: Sequence[StreamContext], plans: Sequence[Sequence[Excerpt]]
    ) -> list[list[list[Token]]]:
        """Each excerpt's tokens. One that its stream's last reading had is not read again."""
        keyed = [{_key(excerpt): excerpt for excerpt in plan} for plan in plans]
        known = {
            (id(context), key): tokens
            for context in contexts
            for key, tokens in context.last_read.items()
        }
        unread = {
            (id(context), key): excerpt
            for context, own in zip(contexts, keyed, strict=True)
            for key, excerpt in own.items()
            if key not in context.last_read
        }
        known.update(zip(unread, self.reader.read(list(unread.values())), strict=True))
        readings = []
        for context, own in zip(contexts, keyed, strict=True):
            context.last_read = {key: known[id(context), key] for key in own}
            readings.append(list(context.last_read.values()))
        return readings

    def _hypothesis(
        self,
        segment: Segment[StreamContext],
        plan: Sequence[Excerpt],
        readings: Sequence[list[Token]],
    ) -> Hypothesis:
        tokens = readings[0]
        for window, later in zip(plan[1:], readings[1:], strict=True):
            tokens = splice(tokens, later, window, self._spec.symbols)
        if segment.final:
            whole = Excerpt(segment.frames, 0, len(segment.frames), segment.context.beam)
            tokens = self._gaps.complete(whole, segment.speech, tokens)
        if segment.context.trusts_vad and is_noise(tokens, segment.speech, self._spec.symbols):
            tokens = []
        if not segment.final:
            return Hypothesis(tokens, segment.context.language)
        return self._with_language(segment, tokens)

    def _with_language(self, segment: Segment[StreamContext], tokens: list[Token]) -> Hypothesis:
        context, known = segment.context, self._spec.languages
        if context.beam.language or len(known) < 2:
            return Hypothesis(tokens, context.language or next(iter(known), None))
        pieces = self._vocabulary.pieces([token.id for token in tokens])
        if runs := written_language.by_sentence(tokens, pieces, known, context.language):
            context.language = runs[-1].language
            return Hypothesis(tokens, runs[0].language, switches=runs[1:])
        if not context.language:
            return Hypothesis(tokens, language_guessed=True)
        if not scripts_in(b"".join(pieces).decode(errors="ignore")) - {script_of(context.language)}:
            return Hypothesis(tokens, context.language)
        if sum(each.length for each in segment.speech) >= _BRIEF:
            return Hypothesis(tokens)
        told = _spoken(segment)._replace(beam=replace(context.beam, language=context.language))
        return Hypothesis(self.reader.read([told])[0], context.language)


def _spoken(segment: Segment[StreamContext]) -> Excerpt:
    context, frames = segment.context, segment.frames
    whole = Excerpt(frames, 0, len(frames), context.beam, segment.final)
    return trimmed(whole, segment.speech) if context.trusts_vad else whole


def _plan(segment: Segment[StreamContext]) -> list[Excerpt]:
    whole = _spoken(segment)
    if segment.final and not segment.context.is_live:
        return [whole]
    *settled, last = windows(whole)
    return [*(each._replace(final=True) for each in settled), last]


def _key(excerpt: Excerpt) -> Key:
    frames = excerpt.frames[excerpt.first : excerpt.stop]
    return excerpt.first, excerpt.final, hashlib.sha256(frames.tobytes()).digest()
