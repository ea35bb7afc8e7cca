"""Hotwords with symbols, such as C++ and AT&T, which a model may only write as they are said."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from tritone.engine.text.words import Word
from tritone_common.protocol.hotwords import Hotword

_NAMES = {"+": "plus", "#": "sharp", "&": "and", "@": "at"}  # in English
_SYMBOL = re.compile(r"[+&@]|#(?!\d)")
_MOST_WORDS = 12  # that one hotword is looked for in
_MARKS = re.compile(r"[.,!?;:]*$")


def spoken_form(phrase: str) -> str:
    return " ".join(_SYMBOL.sub(lambda symbol: f" {_NAMES[symbol[0]]} ", phrase).split())


def unspellable(
    hotwords: Sequence[Hotword], lacks: Callable[[str], bool], language: str | None
) -> list[str]:
    """Those with a character that the model lacks, and has no word for either."""
    phrases = [each.phrase for each in hotwords]
    said = list(map(spoken_form, phrases)) if language in (None, "en") else phrases
    lacking = set(filter(lacks, set("".join(said)) - {" "}))
    return [own for own, form in zip(phrases, said, strict=True) if not lacking.isdisjoint(form)]


class SymbolWriter:
    """Writes "C sharp" as "C#", if that is one of a stream's hotwords."""

    def __init__(self, hotwords: Sequence[Hotword]) -> None:
        phrases = (each.phrase for each in hotwords if _SYMBOL.search(each.phrase))
        self._written = {_letters(spoken_form(phrase)): phrase for phrase in phrases}

    def write(self, words: list[Word]) -> list[Word]:
        if not self._written:
            return words
        written, first = [], 0
        while first < len(words):
            keys = accumulate(_letters(each.text) for each in words[first : first + _MOST_WORDS])
            found = [
                (n, self._written[key]) for n, key in enumerate(keys, 1) if key in self._written
            ]
            count, phrase = max(found, default=(1, ""))
            written.append(
                _merged(words[first : first + count], phrase) if count > 1 else words[first]
            )
            first += count
        return written


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _merged(said: Sequence[Word], phrase: str) -> Word:
    marks = _MARKS.findall(said[-1].text)[0]
    confidence = min(
        (each.confidence for each in said if each.confidence is not None), default=None
    )
    return replace(said[0], text=f" {phrase}{marks}", end=said[-1].end, confidence=confidence)
