"""Pairs of a phrase and what to write for it, as callers give them."""

import re
from collections.abc import Mapping, Sequence

MAX_REPLACEMENTS = 1_000
MAX_REPLACEMENT_CHARACTERS = 100  # of each half of a pair

Replacement = tuple[str, str]

_NOT_TEXT = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def clean_replacements(given: Sequence[Replacement] | Mapping[str, str]) -> tuple[Replacement, ...]:
    pairs = given.items() if isinstance(given, Mapping) else given
    cleaned = tuple((_clean(phrase), _clean(text)) for phrase, text in pairs)
    if len(cleaned) > MAX_REPLACEMENTS or not all(phrase.strip("- ") for phrase, _ in cleaned):
        raise ValueError
    return cleaned


def split_replacement(entry: str) -> Replacement:
    """Of "phrase:text". The text may hold colons, and without one the phrase is deleted."""
    phrase, _, text = entry.partition(":")
    return phrase, text


def _clean(text: str) -> str:
    text = " ".join(text.replace("\ufeff", "").split())
    if len(text) > MAX_REPLACEMENT_CHARACTERS or _NOT_TEXT.search(text):
        raise ValueError
    return text
