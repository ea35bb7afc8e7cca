"""Keeps a search from tokens that cannot be right: those of another alphabet, and `<unk>`."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import langcodes
import numpy as np
import numpy.typing as npt

from tritone.engine.audio import Floats

Flags = npt.NDArray[np.bool_]

UNKNOWN = "<unk>"

_MOST_COST = 7.0  # in log-probability, of the letters that are written instead
_ALPHABETS = {"LATIN": "Latn", "CYRILLIC": "Cyrl", "GREEK": "Grek"}


def scripts_in(symbol: str) -> set[str]:
    """Those of its letters, as ISO 15924 codes; "" for any but the three alphabets."""
    if symbol.startswith("<"):
        return set()
    names = (
        unicodedata.name(letter, "").partition(" ")[0] for letter in symbol if letter.isalpha()
    )
    return {_ALPHABETS.get(name, "") for name in names}


@lru_cache(1024)
def script_of(language: str) -> str | None:
    try:
        return langcodes.get(language).maximize().script
    except ValueError:
        return langcodes.get(language.partition("-")[0]).maximize().script


def looks_foreign(text: str, language: str | None) -> bool:
    """Whether it has characters that the language does without."""
    if not language:
        return False
    spoken = language.partition("-")[0]
    if spoken == "en" and any(each.isalpha() and not each.isascii() for each in text):
        return True
    is_spanish = "¿" in text or "¡" in text
    return (is_spanish and spoken != "es") or bool(scripts_in(text) - {script_of(language), ""})


class ScriptFilter:
    """For a model that has no language input, and so drifts from one alphabet to another."""

    def __init__(self, symbols: Sequence[str]) -> None:
        used = list(map(scripts_in, symbols))
        self._is_unknown = np.array([each == UNKNOWN for each in symbols], bool)
        self._has_letters = np.array(list(map(bool, used)), bool)
        self._is_latin = np.array([own == {"Latn"} for own in used], bool)
        self._foreign: dict[str | None, Flags] = {None: np.zeros(len(symbols), bool)}
        for script in set(_ALPHABETS.values()).intersection(set().union(*used)):
            self._foreign[script] = np.array([bool(own - {script, ""}) for own in used], bool)

    def objects_to(self, ids: Sequence[int], language: str | None) -> bool:
        """Whether `apply` might have changed a greedy search that chose these."""
        return bool((self._foreign_to(language) | self._is_unknown)[list(ids)].any())

    def apply(self, logprobs: Floats, languages: Sequence[str | None]) -> Floats:
        """Change the rows in place, each for its own language.

        A winner that is objected to gives way to the best letters that are allowed. Blank would
        drop a word, and digits would invent a number. If no such letters are likely, the speech
        is really in another language, and the winner stands.
        """
        if not len(self._is_unknown):
            return logprobs
        for row, winner, language in zip(logprobs, logprobs.argmax(axis=1), languages, strict=True):
            foreign = self._foreign_to(language)
            if not (foreign[winner] or self._is_unknown[winner]):
                np.putmask(row, foreign, -np.inf)
                continue
            letters = np.where(self._has_letters & ~foreign, row, -np.inf)
            best = letters.argmax()
            # Among Latin letters <unk> is a symbol, which has a name. Elsewhere it is a letter.
            may_respell = foreign[winner] or self._is_latin[best]
            if may_respell and row[winner] - letters[best] < _MOST_COST:
                row[:] = letters
        return logprobs

    def _foreign_to(self, language: str | None) -> Flags:
        return self._foreign.get(language and script_of(language), self._foreign[None])
