"""Cuts English or Mandarin text into numbers, words, and cues that announce a secret number."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from tritone_common.redaction.patterns import CUES, OTHERS, QUANTITIES
from tritone_common.text import CJK


class Kind(enum.Enum):
    NUMBER = enum.auto()
    HOMOPHONE = enum.auto()  # a word that a digit is often misheard as
    WORD = enum.auto()
    CUE = enum.auto()


@dataclass(frozen=True)
class Lexeme:
    kind: Kind
    start: int
    stop: int
    size: float  # a number's digits, or how much of a word this is
    meaning: str = ""  # a key of QUANTITIES for a number, or of CUES
    counts_things: bool = False  # as in "two cats", which is seldom a piece of a longer number


_LEXEME = re.compile(
    "|".join(f"(?P<{name}>{pattern})" for name, pattern in (QUANTITIES | CUES | OTHERS).items())
)
_SIZES = {"two": 2, "one": 1, "scale": 0}
_FURTHER_DIGITS = {"double": 1, "triple": 2, "treble": 2, "quadruple": 3, "两": 1, "兩": 1, "三": 2}
_FURTHER_DIGITS |= {"四": 3, "五": 4, "六": 5}
_ZEROS_OF_A_SCALE = {"十": 1, "拾": 1, "hundred": 2, "百": 2, "佰": 2}
_CONNECTIVE = re.compile(
    r"(?:and|then|u[hm]|er|ok|okay|sorry|followed|dash|next|yes|yeah)\b|[然再后後接啊呃]"
)
_CLAUSE_BREAK = re.compile(r"[^\w\s]")
_ZEROS = ("oh", "o")
_WORDS_OF_A_REMARK = 2


def lexemes(text: str) -> Iterator[Lexeme]:
    """A homophone among them is an "oh" or a "one" that its own clause could not settle."""
    plain = _plain(text)
    clause: list[Lexeme] = []
    for lexeme in map(_lexeme, _LEXEME.finditer(plain)):
        if clause and _CLAUSE_BREAK.search(plain, clause[-1].stop, lexeme.start):
            yield from _in_context(clause, plain)
            clause = []
        clause.append(lexeme)
    yield from _in_context(clause, plain)


def _plain(text: str) -> str:
    """No character moves, so offsets in this are offsets in the text."""
    return re.sub(
        r"[A-Z\s‐‑–-]", lambda found: found[0].lower() if found[0].isalpha() else " ", text
    )


def _lexeme(found: re.Match[str]) -> Lexeme:
    name, text = str(found.lastgroup), found[0]
    if name in CUES:
        return Lexeme(Kind.CUE, *found.span(), 1, name)
    if name in QUANTITIES or name == "figures":
        digits = sum(map(str.isdigit, text)) or len(re.findall(rf"[{CJK}]|[a-z]+", text))
        return Lexeme(Kind.NUMBER, *found.span(), digits, name if name in QUANTITIES else "")
    if name == "repeat":
        return Lexeme(Kind.NUMBER, *found.span(), _FURTHER_DIGITS[text.rstrip("个個")])
    if name in _SIZES:
        return Lexeme(Kind.NUMBER, *found.span(), _SIZES[name])
    kind = Kind.HOMOPHONE if name == "homophone" else Kind.WORD
    return Lexeme(kind, *found.span(), 0.5 if re.match(f"[{CJK}]", text) else 1)


def _in_context(clause: Sequence[Lexeme], plain: str) -> Iterator[Lexeme]:
    settled = [_settled(clause, index, plain) for index in range(len(clause))]
    # "Okay" and "got it" come between a number's digits, and so does a digit that was misheard.
    words = sum(each.size for each in settled if each.kind is Kind.WORD)
    is_remark = words <= _WORDS_OF_A_REMARK and all(each.kind is Kind.WORD for each in settled)
    for each, following in zip_longest(settled, settled[1:]):
        is_noun = (
            following
            and following.kind is Kind.WORD
            and not _CONNECTIVE.match(plain, following.start)
        )
        yield replace(each, size=0 if is_remark else each.size, counts_things=bool(is_noun))


def _settled(clause: Sequence[Lexeme], index: int, plain: str) -> Lexeme:
    lexeme, after = clause[index], clause[index + 1 : index + 2]
    text, beside = plain[lexeme.start : lexeme.stop], [*clause[max(index - 1, 0) : index], *after]
    numbers = [each for each in beside if each.kind is Kind.NUMBER and not each.meaning]
    if lexeme.kind is Kind.HOMOPHONE:
        like_digits = [
            e for e in beside if e.kind is Kind.HOMOPHONE or (e in numbers and e.size <= 1)
        ]
        # Chinese has so many of them that whole phrases consist of nothing else.
        is_among_digits = like_digits == beside and (numbers or text.isascii())
        if is_among_digits or (text in _ZEROS and numbers):
            return replace(lexeme, kind=Kind.NUMBER, size=1)
        return lexeme if text in _ZEROS else replace(lexeme, kind=Kind.WORD)
    if lexeme.kind is Kind.NUMBER and not lexeme.size and not (after and after[0] in numbers):
        # The zeros of "four hundred", which "four hundred twelve" does not have.
        return replace(lexeme, size=_ZEROS_OF_A_SCALE.get(text, 3))
    is_prose = after and after[0].kind is not Kind.HOMOPHONE and not numbers
    if text in ("one", "一", "double") and is_prose:  # as in "one moment"
        return replace(lexeme, kind=Kind.HOMOPHONE)
    return lexeme
