"""Groups tokens into words, which keep their times and confidence."""

import codecs
import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tritone.engine.types import Token
from tritone_common.transcript.text import is_unspaced

_LONGEST_PAUSE_IN_A_WORD, _SHORTEST_WORD = 0.35, 0.02  # seconds


@dataclass(frozen=True)
class Word:
    text: str  # with the space before it, if there is one
    start: float | None = None
    end: float | None = None
    confidence: float | None = None


def join_words(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def group_words(tokens: Sequence[Token], pieces: Sequence[bytes]) -> list[Word]:
    groups: list[tuple[str, list[Token]]] = []
    for text, members in _whole_characters(tokens, pieces):
        if groups and not _starts_word(groups[-1][0], text):
            earlier_text, earlier_members = groups.pop()
            if is_punctuation(text):
                members = []  # it is not spoken: its time is the pause after the word
            text, members = earlier_text + text, earlier_members + members
        groups.append((text, members))
    return [_word(text, members) for text, members in groups if text.strip()]


def word_starts(pieces: Sequence[bytes]) -> list[int]:
    """The index of each word's first token."""
    places = [Token(index) for index in range(len(pieces))]
    starts, word = list[int](), ""
    for text, members in _whole_characters(places, pieces):
        if not starts or _starts_word(word, text):
            starts, word = [*starts, members[0].id], ""
        word += text
    return starts


def off_pauses(word: Word, pauses: Sequence[tuple[float, float]]) -> Word:
    """A word that seems to last through a long pause was said on the side that holds more of it."""
    start, end = word.start, word.end
    if start is None or end is None:
        return word
    for begins, ends in pauses:
        if start <= begins and ends <= end and ends - begins > _LONGEST_PAUSE_IN_A_WORD:
            start, end = (start, begins) if begins - start > end - ends else (ends, end)
    return replace(word, start=start, end=end)


def with_lengths(words: Sequence[Word], seconds: float) -> list[Word]:
    """Keep the words within the audio, and give each a length, at the cost of those before it.

    A model may place several words at one instant, or in its padding behind the audio.
    """
    least = min(_SHORTEST_WORD, seconds / max(len(words), 1))
    fitted, latest = [], seconds
    for index, word in reversed(list(enumerate(words))):
        if word.start is not None:
            start = max(min(word.start, latest - least), index * least)
            end = None if word.end is None else min(max(word.end, start + least), latest)
            word, latest = replace(word, start=start, end=end), start
        fitted.append(word)
    return fitted[::-1]


def _whole_characters(
    tokens: Sequence[Token], pieces: Sequence[bytes]
) -> Iterator[tuple[str, list[Token]]]:
    """Join the tokens that share a character. A character left unfinished is dropped."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    text, members = "", []
    for token, piece in zip(tokens, pieces, strict=True):
        text += decoder.decode(piece)
        members.append(token)
        if not decoder.getstate()[0]:
            if text:
                yield text, members
            text, members = "", []
    if text:
        yield text, members


def _starts_word(before: str, text: str) -> bool:
    if before.isspace():
        return False
    if text[0].isspace():
        return True
    if not text[0].isalnum():
        return False
    return is_unspaced(text[0]) or any(map(is_unspaced, before))


def is_punctuation(text: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in text)


def _word(text: str, tokens: Sequence[Token]) -> Word:
    logprobs = [token.logprob for token in tokens if token.logprob is not None]
    confidence = math.exp(sum(logprobs) / len(logprobs)) if logprobs else None
    return Word(" " * text[0].isspace() + text.strip(), tokens[0].start, tokens[-1].end, confidence)
