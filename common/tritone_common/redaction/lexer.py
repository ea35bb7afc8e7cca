"""Cuts English or Mandarin text into numbers, words, and cues that announce a secret number."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tritone_common.numerals import MONTHS, ONE_TO_99, ORDINAL, SCALE, TEN_TO_99, UNIT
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
    meaning: str = ""  # a key of _QUANTITIES for a number, or of _CUES


_HAN_DIGIT = "[零〇○幺一二两兩三四五六七八九壹贰貳叁參肆伍陆陸柒捌玖]"
_HAN_SCALE = "[十百千万萬亿億拾佰仟]"
_HAN_COUNT = f"(?:(?:{_HAN_DIGIT}{{0,2}}{_HAN_SCALE}){{1,8}}{_HAN_DIGIT}{{0,2}}|{_HAN_DIGIT})"
_FIGURES = r"(?<![\d.,])(?:\d{1,3}(?:,\d{3}){1,2}|\d{1,7})(?:\.\d\d?)?(?![.,]?\d)"
_SPELLED = rf"(?:a|{ONE_TO_99})(?: {SCALE}(?:,? (?:and )?{ONE_TO_99})?){{0,6}}"
_COUNT = rf"(?:{_FIGURES}(?: {SCALE})?|{_SPELLED}(?: point {UNIT}(?: {UNIT})?)?)"
_ANY_HAN_COUNT = f"(?:{_FIGURES}{_HAN_SCALE}?|{_HAN_COUNT}(?:[点點]{_HAN_DIGIT}{{1,2}})?)"
_MONTH = f"(?:{MONTHS.replace(' ', '|')})"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?(?!\d)|(?:(?:twenty|thirty) )?{ORDINAL})"
_YEAR = (
    rf"(?:(?:1[5-9]|20)\d\d(?!\d)|(?:nineteen|twenty) (?:{TEN_TO_99}|oh {UNIT})"
    rf"|two thousand(?: (?:and )?{ONE_TO_99})?)"
)
_CLOCK = rf"(?:[012]?\d(?:[:. ]?[0-5]\d)?|{ONE_TO_99}(?: (?:{TEN_TO_99}|oh {UNIT}))?)"

# Each pattern takes one quantity, so that a card number cannot hide behind a last word "dollars".
_QUANTITIES = {
    "amount": rf"[$€£¥] ?{_FIGURES}|{_COUNT} (?:dollar|cent|euro|pound|buck|yuan)s?\b"
    rf"|{_ANY_HAN_COUNT} ?(?:[美欧歐港日]?元|[块塊]|英[镑鎊])"
    rf"(?:{_HAN_DIGIT}[毛角](?:{_HAN_DIGIT}分)?)?",
    "date": rf"{_MONTH},? (?:of )?{_YEAR}\b|(?:{_MONTH} (?:the )?{_DAY}|{_DAY} (?:of )?{_MONTH})\b"
    rf"(?:,? {_YEAR}\b)?|(?:(?<=\bin )|(?<=since )){_YEAR}\b(?![ ,.]*\d)"
    rf"|(?:\d{{4}}|{_HAN_DIGIT}{{4}})年|(?:[01]?\d|十?{_HAN_DIGIT}|十)月"
    rf"(?:(?:[0-3]?\d|{_HAN_COUNT})[日号號])?",
    "time": rf"{_CLOCK} ?(?:[ap]\.? ?m\b|o['’]clock)|(?:(?<=\bat )|(?<=\bby ))\d\d?:\d\d(?!\d)"
    rf"|(?<=[上下中][午])(?:\d\d?:\d\d|{_ANY_HAN_COUNT}[点點](?:{_ANY_HAN_COUNT}分)?)",
    # Models also write a card's digits in these forms.
    "doubtful": rf"{_COUNT} ?(?:%|per ?cent\b)|百分之{_ANY_HAN_COUNT}"
    r"|(?:\d\d?/\d\d?/(?:19|20)\d\d|(?:19|20)\d\d/\d\d/\d\d|\d{1,3}(?:,000)+)(?![.,]?\d)",
}
_CUES = {
    "pci": r"(?:card (?:number|is)|(?:security|verification) (?:code|number)|c ?v ?[vc]|pin)\b"
    "|卡[号號]|安全[码碼]|[验驗][证證][码碼]|密[码碼]",
    "expiry": r"(?:expir(?:y|es|ation|ing)|valid (?:thru|through))\b|有效期",
    "ssn": r"(?:social security|social is|s ?s ?n)\b|身份[证證]|社保[号號]|社[会會]安全",
}
_PLAIN = {
    "figures": r"\d+(?:(?:st|nd|rd|th)\b)?",
    "repeat": r"(?:double|triple|treble)\b",
    "two": rf"{TEN_TO_99}\b",
    "one": rf"(?:zero|nought|naught|niner|{UNIT})(?:['’]?s|es)?\b|{_HAN_DIGIT}",
    "scale": rf"{SCALE}\b|{_HAN_SCALE}",
    "homophone": r"(?:oh?|won|juan|too?|tu|tree|free|fore?|fi[fn]e|sex|sicks|ate|nein)\b"
    "|[领領灵靈林要腰妖以依衣儿兒而散山是死寺似我无無武午流留溜路起气氣期其吧把巴就酒久洞拐勾]",
    "character": f"[{CJK}]",
    "word": rf"[^\W\d{CJK}]+(?:['’][a-z]+)?",
}
_LEXEME = re.compile(
    "|".join(f"(?P<{name}>{pattern})" for name, pattern in (_QUANTITIES | _CUES | _PLAIN).items())
)
_SIZES = {"repeat": 1, "two": 2, "one": 1, "scale": 0}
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
    if name in _CUES:
        return Lexeme(Kind.CUE, *found.span(), 1, name)
    if name in _QUANTITIES or name == "figures":
        digits = sum(map(str.isdigit, text)) or len(re.findall(rf"[{CJK}]|[a-z]+", text))
        return Lexeme(Kind.NUMBER, *found.span(), digits, name if name in _QUANTITIES else "")
    if name in _SIZES:
        return Lexeme(Kind.NUMBER, *found.span(), _SIZES[name])
    kind = Kind.HOMOPHONE if name == "homophone" else Kind.WORD
    return Lexeme(kind, *found.span(), 0.5 if re.match(f"[{CJK}]", text) else 1)


def _in_context(clause: Sequence[Lexeme], plain: str) -> Iterator[Lexeme]:
    settled = [_settled(clause, index, plain) for index in range(len(clause))]
    # "Okay" and "got it" come between a number's digits, and so does a digit that was misheard.
    words = sum(each.size for each in settled if each.kind is Kind.WORD)
    for each in settled:
        is_remark = each.kind is Kind.WORD and words <= _WORDS_OF_A_REMARK
        yield replace(each, size=0) if is_remark else each


def _settled(clause: Sequence[Lexeme], index: int, plain: str) -> Lexeme:
    lexeme, after = clause[index], clause[index + 1 : index + 2]
    text, beside = plain[lexeme.start : lexeme.stop], [*clause[max(index - 1, 0) : index], *after]
    numbers = [each for each in beside if each.kind is Kind.NUMBER and not each.meaning]
    if lexeme.kind is Kind.HOMOPHONE:
        like_digits = [
            e for e in beside if e.kind is Kind.HOMOPHONE or (e in numbers and e.size <= 1)
        ]
        if like_digits == beside or (text in _ZEROS and numbers):
            return replace(lexeme, kind=Kind.NUMBER, size=1)
        return lexeme if text in _ZEROS else replace(lexeme, kind=Kind.WORD)
    if lexeme.kind is Kind.NUMBER and not lexeme.size and not (after and after[0] in numbers):
        # The zeros of "four hundred", which "four hundred twelve" does not have.
        return replace(lexeme, size=1 if text in "十拾" else 2)
    is_prose = after and after[0].kind is not Kind.HOMOPHONE and not numbers
    if text in ("one", "一", "double") and is_prose:  # as in "one moment"
        return replace(lexeme, kind=Kind.HOMOPHONE)
    return lexeme
