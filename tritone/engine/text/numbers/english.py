"""Spoken English numbers.

A run of number words is written in figures only if all of it has one reading. So "two forty seven"
and "fifty fifty" stay as spoken, and no figure is made from a piece of a longer number.
"""

import re
from collections.abc import Iterator

from tritone_common.transcript.numerals import (
    MONTHS,
    ONE_TO_99,
    ORDINAL,
    ORDINALS,
    ROUND,
    SCALE,
    SCALES,
    SMALL,
    TEN_TO_99,
    UNIT,
)
from tritone_common.transcript.written.rewrites import Rewrite

_VALUES = {"a": 1, "oh": 0, "o": 0, "and": 0} | {word: n for n, word in enumerate(SMALL)}
_VALUES |= {word: 10 * n for n, word in enumerate(ROUND, 2)}
_SIGNS = {"dollar": "$", "euro": "€"}
_LARGEST_SPELLED = 12

_DIGIT = f"(?:zero|oh|o|{UNIT})"
_1_TO_999 = f"(?:{UNIT} hundred(?: (?:and )?{ONE_TO_99})?|{ONE_TO_99})"
_TWO_FIGURES = f"(?:{TEN_TO_99}|(?:oh|o|zero) {UNIT})"
_CARDINAL = re.compile(
    "".join(f"(?:{_1_TO_999} {scale},? (?:and )?)?" for scale in SCALES)
    + f"(?:{_1_TO_999} )?|{TEN_TO_99} hundred (?:(?:and )?{ONE_TO_99} )?|zero "
)
_YEAR = (
    f"(?:(?:{'|'.join(SMALL[11:])}|twenty) (?:{_TWO_FIGURES}|hundred)"
    f"|two thousand(?: (?:and )?{ONE_TO_99})?)"
)

_WORD = (
    rf"(?:{TEN_TO_99}|zero|{UNIT}|{SCALE}(?:s|ths?)?|{ORDINAL}"
    rf"|{'|'.join(word[:-1] + 'ies' for word in ROUND)})\b"
)
_FILLER = r"(?:oh|o|point|double|triple)\b"
_AFTER_SCALE = "(?:(?<=hundred)|(?<=thousand)|(?<=illion))"
_RUN = re.compile(
    rf"\b(?:a (?={SCALE})|(?:{_FILLER} )+)?{_WORD}"
    rf"(?:(?: (?:{_FILLER} )*|{_AFTER_SCALE},? (?:and )?){_WORD})*(?: point(?= oh?\b))?"
    r"(?: oh?\b(?!'))*"
)
_MONTH = f"(?P<month>{MONTHS.replace(' ', '|')})"
_DAY = f"(?P<day>(?:(?:twenty|thirty) )?{ORDINAL})"
_DATE_END = rf"(?:(?P<comma>,?) (?P<year>{_YEAR})\b(?! {_WORD}))?\b"
_DATES = [
    re.compile(rf"\b{_MONTH} (?:the )?{_DAY}{_DATE_END}"),
    re.compile(rf"\bthe {_DAY} of {_MONTH}{_DATE_END}"),
]

# What the words beside a run tell about it.
_MERIDIEM = re.compile(r" ([ap])(?:\. ?m\b\.?| m\b|m\b(?! i\b))")
_MONEY = re.compile(rf" (dollar|euro)s?\b(?:,? (?:and )?({ONE_TO_99}) cents?\b)?")
_PERCENT = re.compile(r" per ?cent\b")
_MEASURE = re.compile(
    r" (?:(?:second|minute|hour|day|week|month|year|dollar|euro|pound|cent|mile|meter|metre|time"
    r"|degree|vote|point)s?|percent|people|feet|foot|each|apiece|per|an? (?:share|pound|month))\b"
)
_BEFORE_TIME = re.compile(r"\b(?:at|by|until|till|before|after|around) $")
_BEFORE_YEAR = re.compile(rf"\b(?:in|since|year|until|by|{_MONTH},?) $")
_BEFORE_PRICE = re.compile(r"(?:\b(?:costs?|is|was|be|for|at|pay|paid|only|just|price)|'s) $")
_BEFORE_DATE = re.compile(r"(?:^|\b(?:on|by|of|is|until|from|to|since|before|after|\w+day),? )$")
# "Twenty to thirty thousand" must not become "20 to 30000".
_RANGE = rf"\b{ONE_TO_99} (?:to|or|and) {ONE_TO_99} (?:hundred|thousand)\b"
_LEFT_ALONE = re.compile(
    rf"(?<!hundred )(?<!thousand )(?<!illion ){_RANGE}|\bat one point\b|\bhalf a {SCALE}"
    rf"|\b(?:no|which) one\b|(?<=dollar) {ONE_TO_99}\b(?! cent)|(?<=dollars) {ONE_TO_99}\b(?! cent)"
)
_CONTEXT_CHARACTERS = 24


def rewrites(text: str) -> Iterator[Rewrite]:
    # No step moves a character, so offsets in `plain` are offsets in `text`.
    plain = re.sub("[A-Z-]", lambda found: found[0].lower().replace("-", " "), text)
    for pattern in _DATES:
        for found in pattern.finditer(plain):
            if written := _date(found):
                yield Rewrite(*found.span(), written)
                plain = plain[: found.start()] + "|" * len(found[0]) + plain[found.end() :]
    alone = [found.span() for found in _LEFT_ALONE.finditer(plain)]
    done = 0
    for run in _RUN.finditer(plain):
        start, stop = run.span()
        is_kept = any(first < stop and start < last for first, last in alone)
        if start >= done and not is_kept and _stands_alone(text, start, stop):
            for rewrite in _read_run(plain, start, stop):
                done = rewrite.stop
                yield rewrite


def _stands_alone(text: str, start: int, stop: int) -> bool:
    """Not a piece of a word, as in "twenty-odd", nor of a number that is partly in figures."""
    before, after = text[max(start - 2, 0) : start], text[stop : stop + 2]
    return not re.search(r"\w[-'’]$|\d $", before) and not re.match(r"[-'’]\w| \d", after)


def _read_run(plain: str, start: int, stop: int) -> list[Rewrite]:
    if whole := _read(plain, start, stop):
        return [whole]
    # "One hundred and two hundred" is two numbers, if each of them can be read.
    for joint in re.compile(",? and |, ").finditer(plain, start, stop):
        first, second = _read(plain, start, joint.start()), _read(plain, joint.end(), stop)
        if first and second and plain[joint.start() - 4 : joint.start()] == plain[stop - 4 : stop]:
            return [first, second]
    return []


def _read(plain: str, start: int, stop: int) -> Rewrite | None:
    run, before = plain[start:stop], plain[max(start - _CONTEXT_CHARACTERS, 0) : start]
    if meridiem := _MERIDIEM.match(plain, stop):
        clock = _clock(run)
        return Rewrite(start, meridiem.end(), f"{clock} {meridiem[1]}.m.") if clock else None
    if amount := _amount(run):
        if money := _MONEY.match(plain, stop):
            if not money[2]:
                return Rewrite(start, money.end(), _SIGNS[money[1]] + amount)
            if amount.isdecimal():
                return Rewrite(
                    start, money.end(), f"{_SIGNS[money[1]]}{amount}.{_sum(money[2]):02}"
                )
            return None
        if percent := _PERCENT.match(plain, stop):
            return Rewrite(start, percent.end(), f"{amount}%")
        is_small = amount.isdecimal() and int(amount) <= _LARGEST_SPELLED
        return None if is_small or re.fullmatch(f"a {SCALE}", run) else Rewrite(start, stop, amount)
    written = _ordinal(run)
    if not written and not _MEASURE.match(plain, stop):
        written = _time_or_year(run, before) or _digits(run)
    return Rewrite(start, stop, written) if written else None


def _sum(words: str) -> int:
    total = group = 0
    for word in re.findall(r"\w+", words):
        if word in SCALES:
            total, group = total + group * SCALES[word], 0
        else:
            group = group * 100 if word == "hundred" else group + _VALUES[ORDINALS.get(word, word)]
    return total + group


def _cardinal(run: str) -> int | None:
    run = re.sub("^a ", "one ", run)
    return _sum(run) if run and _CARDINAL.fullmatch(run + " ") else None


def _amount(run: str) -> str | None:
    """A count or a decimal. Round millions keep their word."""
    parts = re.fullmatch(rf"(.+?)(?: point((?: {_DIGIT})+| {TEN_TO_99}))?( \w+illion)?", run)
    assert parts
    whole, decimals, scale = parts.groups()
    value = 0 if decimals and whole in ("oh", "o") else _cardinal(f"{whole}")
    if value is None or (scale and value >= 1000) or whole == "a":
        value, decimals, scale = _cardinal(run), None, None
        if whole == "a" and value:
            return f"1{parts[3]}"
    if value is None:
        return None
    fraction = decimals and "." + (_figures(decimals.strip()) or str(_sum(decimals)))
    return f"{value}{fraction or ''}{scale or ''}"


def _figures(run: str) -> str | None:
    for word, count in (("double", 2), ("triple", 3)):
        run = re.sub(rf"{word} ({_DIGIT})\b", " ".join([r"\1"] * count), run)
    if not re.fullmatch(f"(?:{_DIGIT} )+", run + " "):
        return None
    return "".join(str(_VALUES[word]) for word in run.split())


def _digits(run: str) -> str | None:
    """Three or more digits said one by one, grouped if they are a phone or a card number."""
    figures = _figures(run) or ""
    if len(figures) == 10:
        return f"{figures[:3]}-{figures[3:6]}-{figures[6:]}"
    if len(figures) == 16:
        return " ".join(re.findall("....", figures))
    return figures if len(figures) >= 3 else None


def _ordinal(run: str) -> str | None:
    *others, last = run.split()
    # "A thirty second delay" is not the 32nd.
    value = _cardinal(" ".join([*others, ORDINALS[last]])) if last in ORDINALS else None
    if value is None or value <= _LARGEST_SPELLED or last == "second":
        return None
    suffix = last[-2:] if last in ("first", "third") else "th"
    return f"{value}{suffix}"


def _pair(run: str) -> tuple[int, int] | None:
    """Two numbers that are said as one, as times and years are."""
    pair = re.fullmatch(f"({'|'.join(SMALL[1:])}|twenty) ({_TWO_FIGURES})", run)
    return (_sum(pair[1]), _sum(pair[2])) if pair else None


def _clock(run: str) -> str | None:
    if pair := _pair(run):
        return f"{pair[0]}:{pair[1]:02}" if pair[0] <= 12 and pair[1] < 60 else None
    return str(_VALUES[run]) if run in SMALL[1:13] else None


def _time_or_year(run: str, before: str) -> str | None:
    if decade := re.fullmatch(r"(\w+teen|twenty) (\w+)ies", run):
        return f"{_sum(decade[1])}{_sum(decade[2] + 'y')}s"
    if not (pair := _pair(run)):
        return None
    if pair[0] <= 12 and _BEFORE_TIME.search(before):
        return _clock(run)
    if _BEFORE_YEAR.search(before):
        is_year = pair[0] >= 13
    else:  # "nineteen ninety nine" may be a price, and "twenty thirty" a rough count
        is_year = pair[0] >= 17 and pair[1] % 10 > 0 and not _BEFORE_PRICE.search(before)
    return f"{pair[0]}{pair[1]:02}" if is_year else None


def _date(found: re.Match[str]) -> str | None:
    day, month, year = _sum(found["day"]), found["month"].title(), found["year"]
    before = found.string[max(found.start() - _CONTEXT_CHARACTERS, 0) : found.start()]
    may_be_a_verb = found[0].startswith(("may", "march")) and day <= 2 and not year
    if day > 31 or (may_be_a_verb and not _BEFORE_DATE.search(before)):
        return None
    written = f"{day} {month}" if found[0].startswith("the") else f"{month} {day}"
    if not year:
        return written
    pair = _pair(year)
    return f"{written}{found['comma']} {pair[0] * 100 + pair[1] if pair else _sum(year)}"
