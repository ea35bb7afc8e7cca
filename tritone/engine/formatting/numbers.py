"""Inverse text normalisation: spoken numbers, dates, times and money as they are written.

wetext's grammars do the reading. This module picks the stretches of text to show them, turns down
what they should have left alone, and fits the result back onto the words.
"""

import calendar
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tritone.engine.formatting.chinese import HAN
from tritone.engine.words import Word

# The grammars also abbreviate titles and join up addresses, which nobody asked for.
_KINDS = {"cardinal", "decimal", "ordinal", "fraction", "measure", "money", "date", "time"}

_STRETCHES = {"zh": re.compile(f"[{HAN}]+"), "en": re.compile("[a-z][a-z' ]*")}
_NUMERAL = {
    "zh": re.compile("[零〇幺一二两三四五六七八九十百千万亿]"),
    "en": re.compile(
        r"\b(zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twel|thir|fort|fif"
        r"|twent|first|second|ninth)"
    ),
}
# What the grammars are not shown, since they would misread it.
_HIDDEN = re.compile(
    "|".join(
        [
            # Set phrases and rough counts.
            "(?<![零一二三四五六七八九点百千])十分(?![钟之])|十字|十足|十万火急|十全十美|一点一[点滴]",
            "三三两两|七七八八|三十而立|双十[一二]|[一二两三四五六七八九]?十几|几十[万亿]?",
            r"\b(no|which|this|that|the|any|each|every) one\b"
            r"(?! (hundred|thousand|\w+illion|point))",
            r"\b(you|we|i|he|she|it|they) may\b|\btwenty four seven\b",
            # Durations keep their unit: "1 h later" is not how people write.
            r"(?<!每)小时|分钟|(?<!per )\b(hours?|minutes?|seconds)\b(?! past)",
            # Words that stand between two numbers, or behind one, without being part of it.
            r"(?<!hundred)(?<!thousand)(?<!illion) and\b(?! [a-z ]{3,14} cents?\b)",
            r"\ba\b(?! (m|half|quarter|hundred|thousand)\b)",
            # The grammars' time grows faster than the length of a run of digits.
            "[零〇幺一二三四五六七八九]{41,}",
            r"(\b(zero|oh|one|two|three|four|five|six|seven|eight|nine)\b ?){41,}",
        ]
    )
)
_ORDINARY = re.compile(
    "(one )?second|first|third|fourth|fifth|sixth|seventh|eighth|ninth|quarter to .*"
)
_MONTH = re.compile(rf"\b({'|'.join(calendar.month_name[1:]).lower()})\b")
_CHINESE_TIME = re.compile(r"0?(\d+:\d\d)(?::00|(:\d\d))?(?:[ap]\.m\.)?")


class _Rewrite(NamedTuple):
    start: int
    stop: int
    text: str


def write_numbers(words: list[Word]) -> list[Word]:
    text = "".join(word.text for word in words)
    words = list(words)
    for rewrite in sorted(_rewrites(text), reverse=True):  # so that earlier offsets stay true
        _apply(rewrite, words)
    return words


def _rewrites(text: str) -> Iterator[_Rewrite]:
    # Neither step moves a character, so offsets in `plain` are offsets in `text`.
    plain = re.sub("[A-Z-]", lambda found: found[0].lower().replace("-", " "), text)
    plain = _HIDDEN.sub(lambda phrase: "|" * len(phrase[0]), plain)
    for language, pattern in _STRETCHES.items():
        for stretch in pattern.finditer(plain):
            for found in _read(stretch[0], language):
                start, stop = stretch.start() + found.input_start, stretch.start() + found.input_end
                if _is_number(found) and not _splits_word(text, start, stop):
                    yield _Rewrite(start, stop, _polish(found, language))


def _is_number(found: Any) -> bool:
    if found.token_type == "telephone":  # which also takes "forty nine b" for the serial 409b
        return not re.search("[a-z]", found.output_text) and "ty " not in found.input_text
    is_ordinary = _ORDINARY.fullmatch(found.input_text)
    return found.token_type in _KINDS and bool(found.output_text) and not is_ordinary


def _splits_word(text: str, start: int, stop: int) -> bool:
    """Whether a number is only a piece of a word, as in "often" or "twenty-odd"."""
    pairs = (text[max(edge - 1, 0) : edge + 1] for edge in (start, stop))
    return any(re.fullmatch("[A-Za-zÀ-ɏ0-9'-]{2}", pair) for pair in pairs)


def _read(stretch: str, language: str) -> tuple[Any, ...]:
    if not _NUMERAL[language].search(stretch):
        return ()
    normalizer = _normalizer(language)
    try:
        if normalizer.normalize(stretch) == stretch.strip():  # far cheaper than the mapping
            return ()
        return tuple(normalizer.normalize_with_mapping(stretch).mappings)
    except (RuntimeError, ValueError):  # no path through the grammar: the words stay as spoken
        return ()


@cache
def _normalizer(language: str) -> Any:
    import wetext  # importing it loads every grammar, which servers without `itn` need not hold

    return wetext.Normalizer(lang=language, operator="itn")


def _polish(found: Any, language: str) -> str:
    written: str = found.output_text.strip()
    if language == "en":
        written = re.sub(r"^0(?=\d:)", "", written.replace(" %", "%"))
        return _MONTH.sub(lambda month: month[0].title(), written)
    if found.token_type == "time" and (clock := _CHINESE_TIME.fullmatch(written)):
        part_of_day = _NUMERAL["zh"].split(found.input_text)[0]
        return part_of_day + clock[1] + (clock[2] or "")
    return written


def _apply(rewrite: _Rewrite, words: list[Word]) -> None:
    """Replace the words that a rewrite touches. The new ones share out their time."""
    offsets = list(accumulate((len(word.text) for word in words), initial=0))
    first, stop = bisect_right(offsets, rewrite.start) - 1, bisect_left(offsets, rewrite.stop)
    spoken = words[first:stop]
    text = "".join(word.text for word in spoken)
    before, after = text[: rewrite.start - offsets[first]], text[rewrite.stop - offsets[first] :]
    if rewrite.text.endswith("."):  # "p.m." at the end of a sentence
        after = after.removeprefix(".")
    text = before + rewrite.text + after
    parts = re.findall(r" ?\S+", text)
    if len(parts) > len(spoken):
        parts = [text]
    shares = pairwise(len(spoken) * index // len(parts) for index in range(len(parts) + 1))
    words[first:stop] = [
        _merge(part, spoken[a:b]) for part, (a, b) in zip(parts, shares, strict=True)
    ]


def _merge(text: str, spoken: list[Word]) -> Word:
    confidences = [word.confidence for word in spoken if word.confidence is not None]
    return Word(text, spoken[0].start, spoken[-1].end, min(confidences, default=None))
