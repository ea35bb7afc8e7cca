"""Holds a model that has no language input to the alphabet of the language that was asked for."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import langcodes
import numpy as np

from tritone.engine.audio import Floats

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


class ScriptFilter:
    def __init__(self, symbols: Sequence[str], blank: int) -> None:
        used = list(map(scripts_in, symbols))
        self._blank = blank
        self._penalties: dict[str | None, Floats] = {}
        for script in set(_ALPHABETS.values()).intersection(set().union(*used)):
            if any(is_foreign := [bool(own - {script, ""}) for own in used]):
                self._penalties[script] = np.where(is_foreign, -np.inf, 0).astype(np.float32)

    def penalties(self, language: str | None) -> Floats | None:
        """Minus infinity for each token that is foreign to the language, if any is, and else 0."""
        return self._penalties.get(language and script_of(language))

    def apply(self, logprobs: Floats, languages: Sequence[str | None]) -> Floats:
        """Change the rows in place, each for its own language.

        A foreign token that would have won gives way to the best one that is allowed, and not to
        blank, or a word would be dropped where it should be respelled.
        """
        scripts = [language and script_of(language) for language in languages]
        for script in self._penalties.keys() & scripts:
            rows = np.flatnonzero([own == script for own in scripts])
            penalties = self._penalties[script]
            overruled = rows[penalties[logprobs[rows].argmax(axis=1)] < 0]
            logprobs[overruled, self._blank] = -np.inf
            logprobs[rows] += penalties
        return logprobs
