"""Reads again, alone, the speech for which a reading has no words.

Parakeet falls silent for whole sentences where the voice, the language or the line changes.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tritone.engine.audio import FRAME_RATE, FRAME_SHIFT, to_samples
from tritone.engine.audio.stretches import Stretch, between
from tritone.engine.families import coverage
from tritone.engine.families.fastconformer.decoding import Excerpt, ExcerptDecoder
from tritone.engine.families.fastconformer.margins import margins
from tritone.engine.families.noise import is_noise
from tritone.engine.text.symbols import WORD_START, Symbols
from tritone.engine.types import Token

_MOST_REREADINGS = 3  # of the same audio, in ever smaller parts
_SHORTEST_HALVED = to_samples(2.5)


def trimmed(excerpt: Excerpt, speech: Sequence[Stretch], has_context: bool = False) -> Excerpt:
    """Without most of the silence at its ends."""
    if not (own := between(speech, excerpt.first * FRAME_SHIFT, excerpt.stop * FRAME_SHIFT)):
        return excerpt
    before, after = margins(own, has_context)
    first = excerpt.first + max(own[0].first // FRAME_SHIFT - before, 0)
    stop = min(excerpt.first + own[-1].stop // FRAME_SHIFT + after, excerpt.stop)
    return excerpt._replace(first=first, stop=stop)


class GapFiller:
    def __init__(self, decoder: ExcerptDecoder, symbols: Sequence[str]) -> None:
        self._decoder, self._vocabulary = decoder, Symbols(symbols)
        self._is_spoken = [any(map(str.isalnum, each)) and "<" not in each for each in symbols]
        self._begins_word = [each.startswith(WORD_START) for each in symbols]

    def complete(
        self, whole: Excerpt, speech: Sequence[Stretch], tokens: list[Token], depth: int = 1
    ) -> list[Token]:
        """`tokens` are the excerpt's first reading."""
        for gap in self._gaps(whole, speech, tokens, depth):
            [found] = self._decoder.decode([trimmed(gap, speech)])
            if depth < _MOST_REREADINGS:
                found = self.complete(gap, speech, found, depth + 1)
            heard = between(speech, gap.first * FRAME_SHIFT, gap.stop * FRAME_SHIFT)
            if is_noise(found, self._vocabulary.pieces([each.id for each in found]), heard):
                continue
            first, stop = (self._index_at(tokens, frame) for frame in (gap.first, gap.stop))
            if len(self._anchors(found)) > len(self._anchors(tokens[first:stop])):
                tokens = [*tokens[:first], *found, *tokens[stop:]]
        return tokens

    def _gaps(
        self, whole: Excerpt, speech: Sequence[Stretch], tokens: Sequence[Token], depth: int
    ) -> Iterator[Excerpt]:
        origin = whole.first * FRAME_SHIFT
        own = between(speech, origin, whole.stop * FRAME_SHIFT)
        missed = coverage.unread(own, self._anchors(tokens) - origin)
        starts = coverage.around(own, missed, finely=depth > 1 or all(missed))
        cuts = [coverage.in_pause_before(own, index) for index in starts]
        is_gap = [missed[index] for index in (0, *starts)] if cuts else []
        if not cuts and any(missed) and own[0].length >= _SHORTEST_HALVED:
            cuts = [coverage.quiet_middle(whole.frames[whole.first :], own)]
            is_gap = [True, True]
        bounds = pairwise([whole.first, *(whole.first + cut for cut in cuts), whole.stop])
        for (first, stop), is_wanted in zip(bounds, is_gap, strict=False):
            if is_wanted:
                yield whole._replace(first=first, stop=stop)

    def _anchors(self, tokens: Sequence[Token]) -> coverage.Anchors:
        return coverage.midpoints(each for each in tokens if self._is_spoken[each.id])

    def _index_at(self, tokens: Sequence[Token], frame: int) -> int:
        """Of the first word that begins there or later."""
        later = (
            index
            for index, token in enumerate(tokens)
            if (token.start or 0) * FRAME_RATE >= frame and self._begins_word[token.id]
        )
        return next(later, len(tokens))
