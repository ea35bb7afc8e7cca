"""How scripts are spaced, and what counts as a word in them."""

import re
import unicodedata
from collections.abc import Iterable

# Each of these goes inside a character class.
HAN = "〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3040-\u30ff\uff66-\uff9f"
CJK = HAN + KANA  # Korean is written with spaces
CJK_WITH_MARKS = CJK + "\u3000-\u303f\uff00-\uff65"
OTHER_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer

_UNSPACED = re.compile(f"[{CJK}{OTHER_UNSPACED}]")
_NO_SPACE_BETWEEN = re.compile(f"[{CJK_WITH_MARKS}]{{2}}")
_CLOSERS = "[\"'”’»」』)]*$"
_SENTENCE_END = re.compile(f"[.!?。！？…؟।]{_CLOSERS}")
_CLAUSE_END = re.compile(f"[.!?,;:—。！？，；：、،]{_CLOSERS}")
# Titles and initials, which belong to the name after them.
_ABBREVIATION = re.compile(
    r"(?<![\w.'’])(?:(?i:mrs?|ms|mx|messrs|dr|prof|st|mt|rev|hon|gen|col|capt|lt|sgt|sen|gov"
    r"|sra?|srta|dra|mme|mlle|hr|fr|nr|vs|e\.g|i\.e)|[A-HJ-Z])\.$"
)
_UNIT = re.compile(rf"\s*[^\w\s]*(?:[{CJK}][^\w\s]*|[^\s{CJK}]+)")


def is_unspaced(character: str) -> bool:
    """Whether its script has no spaces between words."""
    return _UNSPACED.match(character) is not None


def separator(before: str, after: str) -> str:
    """What goes between the texts of two segments."""
    return " " if before and after and not _NO_SPACE_BETWEEN.match(before[-1] + after[0]) else ""


def joined(texts: Iterable[str]) -> str:
    parts = [""]
    for text in filter(None, texts):
        parts.append(separator(parts[-1], text) + text)
    return "".join(parts)


def units(text: str) -> list[str]:
    """Words and Chinese characters, each with its punctuation and the space before it."""
    return _UNIT.findall(text)


def is_abbreviation(word: str) -> bool:
    return _ABBREVIATION.search(word) is not None


def ends_sentence(word: str) -> bool:
    return _SENTENCE_END.search(word) is not None and not is_abbreviation(word)


def ends_clause(word: str) -> bool:
    return _CLAUSE_END.search(word) is not None and not is_abbreviation(word)


def bare(word: str) -> str:
    """Without the spaces and punctuation around it."""
    marks = {each for each in word if unicodedata.category(each)[0] in "PZ"}
    return word.strip("".join(marks))


def through_last_word(text: str) -> int:
    """Its length without the spaces and marks at its end."""
    return len(text.rstrip(" ,.;:!?…—，。；：！？、"))


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
