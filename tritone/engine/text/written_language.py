"""Tells a text's language, for models that know several and do not say which they heard."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

import pycld2

from tritone.engine.types import Switch, Token

_DETECTED = {code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
_WORDS_TO_TELL = 4
_WORDS_TO_SWITCH = 6  # from the language that was spoken before
_SENTENCE_END = re.compile(r"[.?!;]$")  # Greek asks with a semicolon


def by_sentence(
    tokens: Sequence[Token], pieces: Sequence[bytes], known: Collection[str], before: str | None
) -> list[Switch]:
    """Where each language begins. None does if the text is too brief to tell."""
    texts = [piece.decode(errors="ignore") for piece in pieces]
    ends = (
        n
        for n in range(1, len(texts))
        if texts[n][:1] == " " and _SENTENCE_END.search(texts[n - 1])
    )
    runs: list[Switch] = []
    for first, stop in pairwise([0, *ends, len(texts)]):
        current = runs[-1].language if runs else before
        language = _language("".join(texts[first:stop]), known, current)
        if language and not runs:
            runs.append(Switch(0, 0, language))
        elif language and language != current:
            runs.append(Switch(first, tokens[first].start or 0, language))
    if not runs and (language := _language("".join(texts), known, before)):
        runs.append(Switch(0, 0, language))
    return runs


def _language(text: str, known: Collection[str], expected: str | None) -> str | None:
    words = len(text.split())
    if words < _WORDS_TO_TELL or not text.isprintable():
        return None
    hint = expected if expected in _DETECTED else None
    _, _, guesses = pycld2.detect(text, isPlainText=True, bestEffort=True, hintLanguage=hint)
    language: str = guesses[0][1]
    is_enough = words >= _WORDS_TO_SWITCH or expected in (None, language)
    return language if language in known and is_enough else None
