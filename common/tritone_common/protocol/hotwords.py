"""Phrases that a search favours."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

MAX_HOTWORDS = 5_000
MAX_HOTWORD_CHARACTERS = 100
MAX_HOTWORD_BOOST = 10

_LONG_LIST_CHARACTERS = 2_000  # a few milliseconds of tokenizing
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Hotword(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    phrase: str
    boost: Annotated[float, Meta(gt=0, le=MAX_HOTWORD_BOOST)] = 1.0  # times the usual bonus


def clean_hotwords(entries: list[str | Hotword]) -> tuple[Hotword, ...]:
    hotwords = []
    for entry in (Hotword(each) if isinstance(each, str) else each for each in entries):
        phrase = " ".join(entry.phrase.replace("\ufeff", "").split())
        if len(phrase) > MAX_HOTWORD_CHARACTERS or _NOT_TEXT.search(phrase):
            raise ValueError
        if phrase:
            hotwords.append(Hotword(phrase, entry.boost))
    return tuple(hotwords)


def is_long(hotwords: Sequence[Hotword]) -> bool:
    """Whether tokenizing the list could hold up other streams."""
    return sum(len(each.phrase) for each in hotwords) > _LONG_LIST_CHARACTERS
