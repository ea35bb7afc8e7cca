"""Phone, card and other numbers that are said in pieces, each of which a model writes by itself.

Numbers in a row may also be a list, a count, a score or a date. So they become one only if they
have the shape of a known number, or if the words before them name one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tritone_common.transcript.numerals import ROUND, SMALL, TEN_TO_99, UNIT
from tritone_common.transcript.written.rewrites import Rewrite

DIGIT_WORD = f"(?:zero|oh|o|{UNIT})"

_VALUES = {"oh": 0, "o": 0} | {word: value for value, word in enumerate(SMALL)}
_VALUES |= {word: 10 * tens for tens, word in enumerate(ROUND, 2)}
_REPEATS = {"double": 2, "triple": 3}

_REPEATED = rf"(?:double|triple)[ -](?:{DIGIT_WORD}|\d)"
_ONE_DIGIT = re.compile(rf"{_REPEATED}|{DIGIT_WORD}|\d", re.IGNORECASE)
_PIECE = (
    rf"(?:{_REPEATED}|{UNIT} hundred"
    rf"|{TEN_TO_99.replace(' ', '[ -]')}|{DIGIT_WORD}|\d+)(?![\w'’%]|[.,:/]\d)"
)
_CHAIN = re.compile(
    rf"(?<![\w'’$€£+-])(?<!\d[.,:/])(?!oh?[,.])(?P<plus>plus |\+)?"
    rf"(?P<pieces>{_PIECE}(?:(?:[,.]? |-| dash | hyphen ){_PIECE})*)",
    re.IGNORECASE | re.ASCII,
)
_PIECES = re.compile(rf"\b{_PIECE}", re.IGNORECASE | re.ASCII)
_ENDS_IN_A_PIECE = re.compile(rf"\b{_PIECE}[.,]?$", re.IGNORECASE | re.ASCII)

_IS = r"(?:['’]s| is| was|:|\?)[,.]? (?:(?:uh|um|yes|sure|it['’]s|it is)[,.]? ){0,3}$"
_NAMES_A_PHONE = re.compile(
    rf"\b(?:(?:(?:tele)?phone|mobile|cell|fax)(?: number)?|(?:my|contact|callback) number){_IS}"
    r"|\b(?:(?:call|reach|text|ring) (?:me|us|him|her|them)(?: back)? (?:on|at)|dial)[,.]? $",
    re.IGNORECASE,
)
_NAMES_A_ZIP = re.compile(rf"\b(?:zip(?: ?code)?|postal code)(?:{_IS}|,? $)", re.IGNORECASE)
_NAMES_A_NUMBER = re.compile(rf"\b(?:number|code|pin|reference|id|extension){_IS}", re.IGNORECASE)
_NAMES_NO_PHONE = re.compile(
    r"\b(?:account|order|reference|policy|invoice|tracking|serial|member|customer|case|claim|part)"
    rf"(?: number| id)?(?:{_IS}| $)",
    re.IGNORECASE,
)
_ANSWERS = re.compile(r"(?:(?:yes|sure|okay)[,.]? )?(?:it['’]s |it is |that['’]s )?", re.IGNORECASE)
_LOOK_BACK = 64  # characters
_LONGEST = 24  # digits


def figures_of(piece: str) -> str:
    """Empty if it is no number."""
    first, *rest = re.split("[ -]", piece.lower())
    if first in _REPEATS:
        return figures_of(rest[0]) * _REPEATS[first]
    if first not in _VALUES:
        return first if first.isdecimal() else ""
    if rest == ["hundred"]:
        return f"{_VALUES[first]}00"
    return str(sum(_VALUES[word] for word in [first, *rest]))


def ends_in_a_number(text: str) -> bool:
    return _ENDS_IN_A_PIECE.search(text[-_LOOK_BACK:]) is not None


def begins_with_a_number(text: str) -> bool:
    return _PIECES.match(text) is not None


@dataclass(frozen=True)
class _Chain:
    said: Sequence[str]  # its pieces
    gaps: Sequence[str]
    before: str
    after: str

    @property
    def groups(self) -> list[str]:
        return list(map(figures_of, self.said))

    @property
    def digits(self) -> str:
        return "".join(self.groups)

    @property
    def joints(self) -> set[int]:
        """After how many digits each piece ends."""
        return set(accumulate(map(len, self.groups)))

    @property
    def is_one_by_one(self) -> bool:
        return all(_ONE_DIGIT.fullmatch(each) for each in self.said)

    @property
    def has_counts(self) -> bool:
        """The likes of "thirty four", which may be 34 or 304."""
        return any(re.match(rf"{TEN_TO_99}\b|\w+ hundred", each.lower()) for each in self.said)

    @property
    def is_a_list(self) -> bool:
        values = list(map(int, self.groups))
        steps = {after - before for before, after in pairwise(values)}
        is_counting = len(values) > 2 and len(steps) == 1 and steps != {0}
        is_rising = self.is_one_by_one and len(values) > 2 and min(steps) > 0
        are_round = all(value and value % 10 == 0 for value in values)
        are_years = all(1500 <= value < 2100 for value in values)
        are_scores = len(values) > 2 and set(self.gaps[::2]) == {"-"} and "-" not in self.gaps[1::2]
        return is_counting or is_rising or are_round or are_years or (are_scores and values[0] < 10)

    @property
    def ends_its_clause(self) -> bool:
        return not re.match(r" (?!(?:and|but|please|thanks|thank)\b)\w", self.after, re.IGNORECASE)


def rewrites(text: str) -> Iterator[Rewrite]:
    for found in _CHAIN.finditer(text):
        pieces = list(_PIECES.finditer(text, *found.span("pieces")))
        chain = _Chain(
            [each[0] for each in pieces],
            [text[one.end() : other.start()].lower() for one, other in pairwise(pieces)],
            text[max(found.start() - _LOOK_BACK, 0) : found.start()],
            text[found.end() : found.end() + _LOOK_BACK],
        )
        if len(chain.digits) > _LONGEST or chain.after.startswith("-"):
            continue
        if found["plus"]:
            written = _international(chain)
        else:
            written = _zip_code(chain) or _phone(chain) or _card(chain) or _other(chain)
        if written:
            yield Rewrite(*found.span(), written)


def _international(chain: _Chain) -> str | None:
    is_a_sum = re.search(r"\d $", chain.before)
    if is_a_sum or not 11 <= len(digits := chain.digits) <= 15 or digits[0] == "0":
        return None
    if digits[0] == "1":
        return f"+1-{_north_american(digits[1:])}" if len(digits) == 11 else None
    return f"+{_in_its_groups(chain)}" if chain.ends_its_clause else None


def _zip_code(chain: _Chain) -> str | None:
    digits = chain.digits
    is_dashed = len(chain.gaps) and chain.gaps[-1] in (" dash ", " hyphen ")
    if len(digits) == 9 and 5 in chain.joints and (is_dashed or _NAMES_A_ZIP.search(chain.before)):
        return f"{digits[:5]}-{digits[5:]}"
    return digits if len(digits) == 5 and _NAMES_A_ZIP.search(chain.before) else None


def _phone(chain: _Chain) -> str | None:
    digits, is_named = chain.digits, _NAMES_A_PHONE.search(chain.before)
    if _NAMES_NO_PHONE.search(chain.before) or (chain.is_a_list and not is_named):
        return None
    prefix = "1-" if len(digits) == 11 and digits[0] == "1" else ""
    local, joints = digits[bool(prefix) :], {each - bool(prefix) for each in chain.joints}
    if len(local) == 10 and local[0] not in "01":
        is_grouped = {3, 6} <= joints or (set(chain.gaps) == {"-"} and joints - {0} == {6, 10})
        return prefix + _north_american(local) if is_named or is_grouped else None
    if len(digits) == 7 and is_named and digits[0] not in "01" and chain.ends_its_clause:
        return f"{digits[:3]}-{digits[3:]}"
    is_national = len(digits) in (10, 11) and digits[0] == "0" and "-" not in chain.gaps
    is_sure = is_named or len(chain.groups[0]) > 2  # a date begins with two digits
    return _in_its_groups(chain) if is_national and is_sure and chain.ends_its_clause else None


def _card(chain: _Chain) -> str | None:
    is_plain = set(map(len, chain.groups)) <= {1, 4} or _NAMES_A_NUMBER.search(chain.before)
    is_grouped = is_plain and chain.joints >= {4, 8, 12} and not chain.is_a_list
    is_written = chain.gaps == ["-"] * 3
    if len(chain.digits) == 16 and is_grouped and not is_written:
        return " ".join(re.findall("....", chain.digits))
    return None


def _other(chain: _Chain) -> str | None:
    groups, size = chain.groups, len(chain.digits)
    if len(groups) < 2 or chain.has_counts or chain.is_a_list or not chain.ends_its_clause:
        return None
    if {" dash ", " hyphen "} & set(chain.gaps):
        return None
    is_named = _NAMES_A_NUMBER.search(chain.before) or _NAMES_A_PHONE.search(chain.before)
    if chain.is_one_by_one:
        return chain.digits if size >= (3 if is_named or groups[0] == "0" else 5) else None
    # Hyphens are how it is written, and the like of "415, 416" is a speaker's correction.
    is_said_again = any(
        len(one) == len(other) > 1 and sum(map(str.__ne__, one, other)) <= 1
        for one, other in pairwise(groups)
    )
    goes_past_a_phone = size > 10 and list(map(len, groups[:3])) == [3, 3, 4]
    if set(chain.gaps) == {"-"} or is_said_again or goes_past_a_phone or size < 5:
        return None
    is_answer = _ANSWERS.fullmatch(chain.before) and len(chain.after) <= 1
    is_read_out = is_answer and size >= 6 and all(len(each) in (1, 3, 4) for each in groups)
    has_no_value = any(len(each) > 2 and each[0] == "0" for each in groups)
    return chain.digits if is_named or is_read_out or has_no_value else None


def _north_american(digits: str) -> str:
    return f"{digits[:3]}-{digits[3:6]}-{digits[6:]}"


def _in_its_groups(chain: _Chain) -> str:
    """Countries group their numbers in many ways, so the speaker's groups are kept."""
    is_grouped = all(each.isdecimal() and len(each) > 1 for each in chain.said)
    return " ".join(chain.groups) if is_grouped else chain.digits
