"""Cuts English or Mandarin text into numbers, words, and cues that announce a secret number."""

import enum
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

from more_itertools import split_when

from tritone_common.transcript.numerals import MONTHS
from tritone_common.transcript.redaction import cues
from tritone_common.transcript.redaction.digits import DIGITS_BY_SOUND, digits_of, sound
from tritone_common.transcript.redaction.patterns import MONTH, NUMBERS, OTHERS, QUANTITIES
from tritone_common.transcript.text import CJK


class Kind(enum.Enum):
    NUMBER = enum.auto()
    QUANTITY = enum.auto()  # an amount, a date or a time, which is also how models write digits
    HOMOPHONE = enum.auto()  # a word that a digit is often misheard as
    DOUBTFUL = enum.auto()  # any other word that may be a misheard digit
    WORD = enum.auto()
    CUE = enum.auto()
    MASKED = enum.auto()


@dataclass(frozen=True)
class Lexeme:
    kind: Kind
    start: int
    stop: int
    size: float  # a number's digits, or how much of a word this is
    meaning: str = ""  # a key of QUANTITIES or CUES, the class of a mask, or _HOTWORD
    digits: str = ""
    counts_things: bool = False  # as in "two cats", which is seldom a piece of a longer number
    is_bare: bool = False  # its clause has only numbers and fillers
    is_explained: bool = False  # its sentence says what this quantity is
    asks: bool = False  # it begins a question for a quantity
    names_last: bool = False  # a cue after its number, as in "739 is the security code"

    @property
    def may_be_secret(self) -> bool:
        return self.kind not in (Kind.WORD, Kind.CUE, Kind.MASKED)


_PATTERNS = {f"cue_{name}": cue.pattern for name, cue in cues.CUES.items()}
_PATTERNS |= QUANTITIES | NUMBERS | OTHERS
_LEXEME = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()))
_TOPIC, _QUESTION = re.compile(cues.TOPIC), re.compile(cues.QUESTION)
_PREPOSITION, _THAT_IS = re.compile(cues.PREPOSITION), re.compile(cues.THAT_IS)
_MONTH, _MONTHS = re.compile(MONTH), [each[:3] for each in MONTHS.split()]
_SIZES = {"two": 2, "one": 1, "scale": 0}
_FURTHER_DIGITS = {"double": 1, "triple": 2, "treble": 2, "quadruple": 3, "两": 1, "兩": 1, "三": 2}
_FURTHER_DIGITS |= {"四": 3, "五": 4, "六": 5}
_ZEROS_OF_A_SCALE = {"十": 1, "拾": 1, "hundred": 2, "百": 2, "佰": 2}
_CLAUSE_BREAK, _SENTENCE_BREAK = re.compile(r"[^\w\s]"), re.compile("[.!?。！？]")
_HAN = re.compile(f"[{CJK}]")
_HOTWORD = "hotword"
_ZEROS = ("oh", "o")
_AGAIN = "+"  # stands for the digit after it
_WORDS_OF_A_REMARK = 2
_LEXEMES_AFTER_A_CUE = 3  # within which nothing explains a quantity
_LOOK_BACK = 32  # characters

Span = tuple[int, int]


def lexemes(
    text: str, unsure: Sequence[Span], pauses: Sequence[int], hotwords: Collection[str]
) -> list[Lexeme]:
    """The model was not sure of the text in `unsure`, and may write `hotwords` for other words.

    `pauses` are the offsets of words before which the other side may have spoken.
    """
    plain = _plain(text)
    found = [_lexeme(each, hotwords) for each in _LEXEME.finditer(plain)]

    def parted_by(marks: re.Pattern[str], run: Sequence[Lexeme]) -> Iterator[list[Lexeme]]:
        return split_when(run, lambda a, b: bool(marks.search(plain, a.stop, b.start)))

    settled = [e for own in parted_by(_CLAUSE_BREAK, found) for e in _in_clause(own, plain, unsure)]
    sentences = parted_by(_SENTENCE_BREAK, list(_joined(settled, pauses)))
    return _without_rows_explained([e for own in sentences for e in _in_sentence(own, plain)])


def _plain(text: str) -> str:
    """No character moves, so offsets in this are offsets in the text."""
    lower = (small if len(small := each.lower()) == 1 else each for each in text)
    return re.sub(r"[\s‐‑–-]", " ", "".join(lower))


def _lexeme(found: re.Match[str], hotwords: Collection[str]) -> Lexeme:
    name, text, span = str(found.lastgroup), found[0], found.span()
    if name.startswith("cue_"):
        names_last = _THAT_IS.search(found.string, max(span[0] - _LOOK_BACK, 0), span[0])
        return Lexeme(Kind.CUE, *span, 1, name.removeprefix("cue_"), names_last=bool(names_last))
    if name == "masked":
        return Lexeme(Kind.MASKED, *span, 1, text.strip("[]"))
    if name in QUANTITIES:
        size = sum(map(str.isdigit, text)) or len(digits_of(text))
        return Lexeme(Kind.QUANTITY, *span, size, name, _of_a_quantity(name, text))
    if name == "repeat":
        further = _FURTHER_DIGITS[text.rstrip("个個")]
        return Lexeme(Kind.NUMBER, *span, further, digits=_AGAIN * further)
    if name in NUMBERS:
        size = _SIZES.get(name, sum(map(str.isdigit, text)))
        return Lexeme(Kind.NUMBER, *span, size, digits=digits_of(text))
    return _word(text, span, name == "homophone", hotwords)


def _word(text: str, span: Span, is_homophone: bool, hotwords: Collection[str]) -> Lexeme:
    size = 0.5 if _HAN.match(text) else 1
    if is_homophone:
        return Lexeme(Kind.HOMOPHONE, *span, size, digits=digits_of(text))
    if _MONTH.fullmatch(text):
        return Lexeme(Kind.WORD, *span, size, digits=_of_a_quantity("date", text))
    if text not in hotwords or text in cues.FILLERS:
        return Lexeme(Kind.WORD, *span, size)
    if cue := cues.CUES_BY_SOUND.get(sound(text)):
        return Lexeme(Kind.CUE, *span, size, cue)
    digit = DIGITS_BY_SOUND.get(sound(text), "")
    return Lexeme(Kind.HOMOPHONE if digit else Kind.DOUBTFUL, *span, size, _HOTWORD, digit)


def _of_a_quantity(name: str, text: str) -> str:
    """A month and a year give the four digits of an expiry."""
    digits = digits_of(text)
    if name == "date" and (month := _MONTH.search(text)):
        return f"{_MONTHS.index(month[0][:3]) + 1:02}{digits[-2:]}"
    return digits


def _in_clause(clause: Sequence[Lexeme], plain: str, unsure: Sequence[Span]) -> Iterator[Lexeme]:
    texts = [plain[each.start : each.stop] for each in clause]
    strays = sum(
        each.size
        for each, text in zip(clause, texts, strict=True)
        if each.kind in (Kind.WORD, Kind.DOUBTFUL) and text not in cues.FILLERS
        if not _is_odd(each, text, unsure)
    )
    settled = [_settled(clause, index, texts, not strays) for index in range(len(clause))]
    # "Okay" and "got it" come between a number's digits, and so does a digit that was misheard.
    is_remark = sum(each.size for each in clause) <= _WORDS_OF_A_REMARK
    for index, (each, following) in enumerate(zip_longest(settled, settled[1:])):
        text, beside = texts[index], settled[max(index - 1, 0) : index + 2]
        if each.kind is Kind.WORD and text not in cues.FILLERS and _is_odd(each, text, unsure):
            is_exposed = strays <= _WORDS_OF_A_REMARK or any(e.kind is Kind.NUMBER for e in beside)
            each = replace(each, kind=Kind.DOUBTFUL if is_exposed else Kind.WORD)
        if each.kind in (Kind.WORD, Kind.DOUBTFUL):
            is_weightless = text in cues.FILLERS and not strays
            is_weightless |= is_remark and not any(e.digits for e in settled if e.may_be_secret)
            each = replace(each, size=0 if is_weightless else each.size)
        is_noun = following and following.kind is Kind.WORD
        counts_things = bool(is_noun and texts[index + 1] not in cues.CONNECTIVES)
        counts_things |= len(clause) == 1 and clause[0].kind is Kind.HOMOPHONE  # as in "Oh, I see"
        is_bare = not strays or (each.kind is Kind.HOMOPHONE and _is_last_word(texts, index))
        yield replace(each, counts_things=counts_things, is_bare=is_bare)


def _is_last_word(texts: Sequence[str], index: int) -> bool:
    """Whether it is all that follows the like of "it's"."""
    return 0 < index == len(texts) - 1 and texts[index - 1].split()[-1] in cues.BEFORE_A_DIGIT


def _is_odd(word: Lexeme, text: str, unsure: Sequence[Span]) -> bool:
    """Whether it is doubtful, foreign, or a month, which stands for two digits."""
    is_foreign = not (text.replace("’", "").isascii() or _HAN.match(text))
    is_unsure = any(start < word.stop and word.start < stop for start, stop in unsure)
    return is_foreign or is_unsure or word.meaning == _HOTWORD or bool(_MONTH.fullmatch(text))


def _settled(clause: Sequence[Lexeme], index: int, texts: Sequence[str], is_bare: bool) -> Lexeme:
    lexeme, text, after = clause[index], texts[index], clause[index + 1 : index + 2]
    beside = [*clause[max(index - 1, 0) : index], *after]
    numbers = [each for each in beside if each.kind is Kind.NUMBER]
    if lexeme.kind is Kind.HOMOPHONE:
        like_digits = [
            e for e in beside if e.kind is Kind.HOMOPHONE or (e in numbers and e.size <= 1)
        ]
        # Chinese has so many of them that whole phrases consist of nothing else.
        is_english = not _HAN.match(text)
        is_among_digits = like_digits == beside and (bool(numbers) or is_english)
        is_among_digits |= len(numbers) == 2 and is_bare
        if is_among_digits or (text in _ZEROS and numbers):
            return replace(lexeme, kind=Kind.NUMBER, size=1)
        is_answer = (is_bare and numbers) or _is_last_word(texts, index)
        is_first = after and after[0] in numbers and after[0].size <= 1
        is_open = text in _ZEROS or (is_english and (is_answer or is_first))
        return lexeme if is_open else replace(lexeme, kind=Kind.WORD, digits="")
    if lexeme.kind is Kind.NUMBER and not lexeme.size and not (after and after[0] in numbers):
        # The zeros of "four hundred", which "four hundred twelve" does not have.
        zeros = _ZEROS_OF_A_SCALE.get(text, 3)
        return replace(lexeme, size=zeros, digits="0" * zeros)
    is_prose = after and after[0].kind is not Kind.HOMOPHONE and not numbers
    if text in ("one", "一", "double") and is_prose:  # as in "one moment"
        return replace(lexeme, kind=Kind.HOMOPHONE)
    return lexeme


def _joined(found: Sequence[Lexeme], pauses: Sequence[int]) -> Iterator[Lexeme]:
    """Numbers with no word and no pause between them are one."""

    def are_apart(one: Lexeme, other: Lexeme) -> bool:
        are_numbers = one.kind == other.kind == Kind.NUMBER
        return not are_numbers or any(one.stop <= each <= other.start for each in pauses)

    for parts in split_when(found, are_apart):
        digits = "".join(each.digits for each in parts)
        yield replace(
            parts[-1],
            start=parts[0].start,
            size=sum(each.size for each in parts),
            digits=re.sub(r"(\++)(\d?)", lambda again: again[2] * len(again[0]), digits),
            counts_things=parts[-1].counts_things and len(parts) == 1,
            is_bare=any(each.is_bare for each in parts),
        )


def _in_sentence(sentence: Sequence[Lexeme], plain: str) -> Iterator[Lexeme]:
    first, stop, since_cue = sentence[0].start, sentence[-1].stop, _LEXEMES_AFTER_A_CUE
    # "When" may ask for the very thing that a cue names.
    has_cue = any(each.kind is Kind.CUE for each in sentence)
    is_question = plain.startswith(("?", "？"), stop)
    question = _QUESTION.search(plain, first, stop) or (
        is_question and _TOPIC.search(plain, first, stop)
    )
    if (
        plain[first : sentence[0].stop] == "oh"
        and len(sentence) > 1
        and not any(each.kind is Kind.NUMBER for each in sentence[1:])
    ):
        sentence = [replace(sentence[0], kind=Kind.WORD, size=0), *sentence[1:]]
    for each in sentence:
        if each.kind is Kind.QUANTITY and since_cue >= _LEXEMES_AFTER_A_CUE:
            is_placed = _PREPOSITION.search(plain, max(each.start - _LOOK_BACK, first), each.start)
            is_explained = _TOPIC.search(plain, first, stop) or (
                is_placed and is_placed.start() > first
            )
            each = replace(each, is_explained=bool(is_explained))
        first, since_cue = (each.stop, 0) if each.kind is Kind.CUE else (first, since_cue + 1)
        yield replace(each, asks=True) if question and not has_cue and each is sentence[0] else each


def _without_rows_explained(found: list[Lexeme]) -> list[Lexeme]:
    """Nothing explains two amounts, dates or times that touch."""
    for index, (one, other) in enumerate(pairwise(found.copy())):
        if one.kind == other.kind == Kind.QUANTITY and one.meaning == other.meaning:
            found[index : index + 2] = (replace(each, is_explained=False) for each in (one, other))
    return found
