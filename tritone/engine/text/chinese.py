"""How Chinese is written: its two scripts, and its spacing among English words."""

import re
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Literal

import opencc

from tritone.engine.text.words import Word
from tritone_common.transcript.text import HAN, KANA

Script = Literal["simplified", "traditional", "taiwan", "hong kong"]

WIDE_MARKS = "，。？！、；：“”‘’（）《》「」『』"

_HAN = re.compile(f"[{HAN}]")
_KANA = re.compile(f"[{KANA}]")
_NARROW_MARK = re.compile(f"(?<=[{HAN}])[,.?!;:]$")
_WIDENED = dict(zip(",.?!;:", "，。？！；：", strict=True))
_REGIONS: dict[str, Script] = {"tw": "taiwan", "hk": "hong kong", "mo": "hong kong"}
_FROM_SIMPLIFIED = {"traditional": "s2t", "taiwan": "s2tw", "hong kong": "s2hk"}


def has_han(text: str) -> bool:
    return _HAN.search(text) is not None


def space_words(words: list[Word]) -> list[Word]:
    """Set Latin words off from Chinese characters, and close every other gap beside them."""
    text = "".join(word.text for word in words)
    if not has_han(text) or _KANA.search(text):
        return words
    spaced: list[Word] = []
    for word in words:
        written = _NARROW_MARK.sub(lambda mark: _WIDENED[mark[0]], word.text)
        if spaced:
            bare = written.lstrip()
            written = " " * _gap(spaced[-1].text[-1], bare[0], bare != written) + bare
        spaced.append(word if written == word.text else replace(word, text=written))
    return spaced


def _gap(left: str, right: str, present: bool) -> bool:
    if left in WIDE_MARKS or right in WIDE_MARKS:
        return False
    if has_han(left + right):
        return any(side.isascii() and side.isalpha() for side in (left, right))
    return present


def choose_script(language: str | None) -> Script | None:
    """The script that a language tag asks for. None leaves the text as the model wrote it."""
    spoken, *subtags = (language or "").lower().split("-")
    if spoken not in ("zh", "yue"):
        return None
    if "hans" in subtags:
        return "simplified"
    for subtag in subtags:
        if subtag in _REGIONS:
            return _REGIONS[subtag]
    if "hant" in subtags:
        return "traditional"
    return "simplified" if spoken == "zh" or "cn" in subtags else None


def convert_script(words: list[Word], script: Script) -> list[Word]:
    """Any script can be made simplified; the others are made from that one."""
    # The words go together, as the right character often depends on its neighbours.
    text = "".join(word.text for word in words)
    converted = _convert(text, script)
    if converted == text:
        return words
    if len(converted) != len(text):
        return [replace(word, text=_convert(word.text, script)) for word in words]
    bounds = pairwise(accumulate((len(word.text) for word in words), initial=0))
    return [replace(word, text=converted[a:b]) for word, (a, b) in zip(words, bounds, strict=True)]


def _convert(text: str, script: Script) -> str:
    if not has_han(text):
        return text
    if script != "simplified":
        return _apply(_FROM_SIMPLIFIED[script], text)
    simplified = _apply("t2s", text)
    if simplified == text:
        return text
    # Taiwan's variants, such as 著 for 着, are only told apart in wholly traditional text.
    return _apply("tw2s", _apply("s2tw", simplified))


def _apply(conversion: str, text: str) -> str:
    return str(_converter(conversion).convert(text))


@cache
def _converter(conversion: str) -> opencc.OpenCC:
    return opencc.OpenCC(conversion)
