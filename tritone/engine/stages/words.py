"""A segment's words with their times, which the speaker model and the detokenizer both need."""

from collections.abc import Sequence

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.audio.span import Span
from tritone.engine.audio.stretches import pauses
from tritone.engine.text.words import Word, group_words, off_pauses, with_lengths
from tritone.engine.types import Token


def spoken_words(span: Span, tokens: Sequence[Token], pieces: Sequence[bytes]) -> list[Word]:
    """Times count from the start of the segment."""
    length = span.stop - span.first
    silences = [(a / SAMPLE_RATE, b / SAMPLE_RATE) for a, b in pauses(span.speech, length)]
    words = [off_pauses(word, silences) for word in group_words(tokens, pieces)]
    return with_lengths(words, length / SAMPLE_RATE)
