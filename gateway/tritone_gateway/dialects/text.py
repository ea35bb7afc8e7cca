"""Text as other protocols want it: appended piece by piece, never retracted, or all at once."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import EagerFinal, Final, Partial, Word
from tritone_common.transcript.text import bare, joined, separator, units

MAX_TRANSCRIPT_CHARACTERS = 1_000_000  # about 18 hours of English

_USUAL_WORD_SECONDS, _LEAST_WORD_SECONDS = 0.5, 0.001


class TimedWord(NamedTuple):
    word: str
    start: float
    end: float
    confidence: float


def timed_words(event: Partial | Final | EagerFinal) -> list[TimedWord]:
    """For protocols that need numbers. Where the model has none: an even pace, and certainty."""
    start, end = event.start or 0.0, event.end or 0.0
    known = () if isinstance(event, Partial) else event.words
    words = known or [Word(unit.strip()) for unit in units(event.text)]
    timed = []
    for place, word in enumerate(words):
        first, last = (
            round(start + (end - start) * at / len(words), 3) for at in (place, place + 1)
        )
        if word.start is not None:
            following = words[place + 1].start if place + 1 < len(words) else end
            guess = min(following or end, word.start + _USUAL_WORD_SECONDS)
            first, last = word.start, guess if word.end is None else word.end
        last = round(max(last, first + _LEAST_WORD_SECONDS), 3)
        confidence = 1.0 if word.confidence is None else word.confidence
        timed.append(TimedWord(word.word, first, last, confidence))
    return timed


class Appender:
    """Spaces texts for a client that joins them with nothing between."""

    def __init__(self) -> None:
        self._last_character = ""

    def spaced(self, text: str) -> str:
        return separator(self._last_character, text) + text

    def append(self, text: str) -> str:
        text = self.spaced(text)
        self._last_character = text[-1:] or self._last_character
        return text


class StableText:
    """Turns one segment's changing partials into deltas: the units on which two in a row agree."""

    def __init__(self) -> None:
        self._given: list[str] = []
        self._waiting: list[str] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._given)

    def advance(self, partial: str) -> str:
        fresh = self._not_given(partial)
        # The last unit may be half a word, and its punctuation is a guess.
        pairs = zip(_keys(self._waiting), _keys(fresh[:-1]), strict=False)
        agreed = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        self._given += fresh[:agreed]
        self._waiting = fresh[agreed:]
        return "".join(fresh[:agreed])

    def rest(self, final: str) -> str:
        return "".join(self._not_given(final))

    def _not_given(self, text: str) -> list[str]:
        """The text may have revised what was given, so find its place by the words shared."""
        given, heard = _keys(self._given), units(text)
        keys, place = _keys(heard), len(given)
        if keys[:place] != given:
            *shared, _ = SequenceMatcher(
                None, given + _keys(self._waiting), keys
            ).get_matching_blocks()
            if following := next((each for each in shared if each.a + each.size > place), None):
                return heard[following.b + max(place - following.a, 0) :]
            place += shared[-1].b - shared[-1].a if shared else 0
        return heard[place:]


class Transcript:
    """The finals of a recording that is answered in one reply."""

    def __init__(self) -> None:
        self.finals: list[Final] = []
        self.characters = 0

    def add(self, final: Final) -> None:
        self.characters += len(final.text)
        if self.characters > MAX_TRANSCRIPT_CHARACTERS:
            limit = f"{MAX_TRANSCRIPT_CHARACTERS:,} characters"
            raise TritoneError("too_large", f"one reply holds at most {limit}; split the recording")
        if final.text:
            self.finals.append(final)

    @property
    def text(self) -> str:
        return joined(final.text for final in self.finals)


def _keys(words: Sequence[str]) -> list[str]:
    return [bare(word).casefold() for word in words]
