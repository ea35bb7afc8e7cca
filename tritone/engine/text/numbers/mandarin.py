"""Spoken Mandarin numbers, in simplified characters.

Numerals are also parts of everyday words. A run of them is written in figures only if all of it
has one reading, so rough counts such as 三四百 and idioms such as 一五一十 stay as spoken.
"""

import re
from collections.abc import Callable, Iterator

from tritone_common.transcript.written.rewrites import Rewrite

_DIGITS = {"〇": 0, "幺": 1, "两": 2} | {digit: n for n, digit in enumerate("零一二三四五六七八九")}
_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_LARGEST_SPELLED = 10

_NUMERAL = f"[{''.join(_DIGITS)}{''.join(_UNITS)}]"
_DIGIT = "[零〇幺一二三四五六七八九]"
_RUN = f"{_NUMERAL}++"
_AMOUNT = f"{_RUN}(?:点{_DIGIT}++[万亿]?)?+"
_PART_OF_DAY = "(?:凌晨|早上|早晨|上午|中午|下午|傍晚|晚上|今晚|明晚|昨晚|夜里)"

_LEFT_ALONE = re.compile(
    "|".join(
        [
            "(?:星期|礼拜|周)[一二三四五六]|七七八八|三十而立|十万火急|十万八千里|双十[一二]|三六九等",
            f"[几数]{_NUMERAL}+|{_NUMERAL}+几{_NUMERAL}*",  # rough counts
            f"(?<!{_NUMERAL})[一二两三四五六七八九][到至或][二两三四五六七八九][十百千万](?!{_NUMERAL})",
            f"{_NUMERAL}+一(?=[起直样定些般共切])",  # the 一 may belong to the next word
            f"[这那哪第]{_NUMERAL}{{1,2}}点",  # points, as in an argument
        ]
    )
)
# After these, 一点 means "a little".
_A_LITTLE = re.compile("[有快慢差多少早晚好大小高低长短远近]一点")
_DECIMAL_UNIT = re.compile(r"[万亿米倍元克吨升度秒寸斤]|[公毫厘千美欧]\w|个?(?:百分点|小时)|\W|$")
_AFTER_TIME = re.compile(r"[到至开出起左整见的在去有]|\W|$")


def rewrites(text: str) -> Iterator[Rewrite]:
    text = _LEFT_ALONE.sub(lambda found: "|" * len(found[0]), text)
    for pattern, write in _RULES:
        for found in pattern.finditer(text):
            if (written := write(found)) is not None:
                if written != found[0]:
                    yield Rewrite(*found.span(), written)
                text = text[: found.start()] + "|" * len(found[0]) + text[found.end() :]


def _integer(run: str) -> int | None:
    """The value of a run, if that is how the value is said."""
    total = group = digit = 0
    for character in run:
        if character in _DIGITS:
            digit = _DIGITS[character]
        elif (unit := _UNITS[character]) < 10**4:
            group, digit = group + (digit or 1) * unit, 0
        else:
            small = total % unit + group + digit
            total, group, digit = total - total % unit + small * unit, 0, 0
    said = re.sub("两(?=[百千万亿]|$)(?<![十零]两)", "二", run)
    if len(run) > 2 and run[-2] in "百千万" and digit and run[-1] != "两":  # 一万五 is 15000
        digit *= _UNITS[run[-2]] // 10
        said += {"百": "十", "千": "百", "万": "千"}[run[-2]]
    value = total + group + digit
    spoken = _say(value)
    is_said_so = _loosely(said) == _loosely(spoken) and not run.startswith("一十")
    return value if is_said_so and not re.search("[百千万亿]两$", run) else None


def _say(value: int) -> str:
    for name, unit in reversed(_UNITS.items()):
        if value >= unit:
            count, rest = divmod(value, unit)
            gap = "零" * (rest < unit // 10)
            return _say(count) + name + (gap + _say(rest) if rest else "")
    return "零一二三四五六七八九"[value]


def _loosely(run: str) -> str:
    """Speakers differ on 一十, and on the 零 before a full group."""
    return re.sub("一(?=十)|(?<=[万亿])零(?=.千)", "", run)


def _figures(run: str) -> str:
    return "".join(str(_DIGITS[digit]) for digit in run)


def _amount(spoken: str) -> str | None:
    whole, _, decimals = spoken.partition("点")
    if (value := _integer(whole)) is None:
        return None
    if decimals:
        scale = decimals.lstrip("".join(_DIGITS))
        return f"{value}.{_figures(decimals.removesuffix(scale))}{scale}"
    for name, least in (("亿", 10**8), ("万", 10**5)):
        if value >= least and value % _UNITS[name] == 0:
            return f"{value // _UNITS[name]}{name}"
    return str(value)


def _date(found: re.Match[str]) -> str | None:
    year = found["year"] and _figures(found["year"])
    month, day = (_integer(found[part]) if found[part] else None for part in ("month", "day"))
    if not month or month > 12 or (found["day"] and not 1 <= (day or 0) <= 31):
        return None
    if year:
        return f"{year}/{month:02}/{day:02}" if day else f"{year}年{month}月"
    return f"{month}月{day}{found[0][-1]}" if day else None


def _time(found: re.Match[str]) -> str | None:
    """What is no time for certain keeps its characters, so that no other rule takes it."""
    hour, said = _integer(found["hour"]), found["minute"]
    minute = {"半": 30, "一刻": 15, "三刻": 45}.get(said) or _integer(said.strip("零分") or "零")
    is_told = bool(found["part"])
    if not (is_told or said[-1] in "分半刻" or "十" in said):
        return None  # a decimal
    if hour is None or minute is None or hour > 24 or minute > 59:
        return found[0]
    is_doubtful = (
        (said == "十分" and not _AFTER_TIME.match(found.string, found.end()))  # or "very"
        or (minute < 10 and not is_told and not said.startswith("零"))  # or a score
        or (not is_told and _A_LITTLE.match(found.string, max(found.start() - 1, 0)))
    )
    return found[0] if is_doubtful else f"{found['part'] or ''}{hour}:{minute:02}"


def _percent(found: re.Match[str]) -> str | None:
    amounts = [_amount("一百" if each == "百" else each) for each in found.groups() if each]
    return "~".join(map(str, amounts)) + "%" if all(amounts) else found[0]


def _fraction(found: re.Match[str]) -> str:
    below, above = _integer(found[1]), _integer(found[2])
    return f"{above}/{below}" if below and above else found[0]


def _change(found: re.Match[str]) -> str | None:
    amount = _amount(found[1])
    return amount + re.sub(_DIGIT, lambda digit: _figures(digit[0]), found[2]) if amount else None


def _number(found: re.Match[str]) -> str | None:
    spoken, currency = found[1], found[2] or ""
    if re.fullmatch(f"{_DIGIT}{{3,}}", spoken):
        is_rough = len(spoken) == 3 and spoken in "一二三四五六七八九"
        return None if is_rough else _figures(spoken) + currency
    is_measure = _DECIMAL_UNIT.match(found.string, found.end(1))
    if not (amount := _amount(spoken)) or (re.fullmatch("一点.", spoken) and not is_measure):
        return None
    if currency == "美元":
        return f"${amount}"
    if amount.isdecimal() and int(amount) <= _LARGEST_SPELLED:
        return None
    return f"¥{amount}" if currency and amount[-1].isdecimal() else amount + currency


_WRITERS: dict[str, Callable[[re.Match[str]], str | None]] = {
    f"(?:(?P<year>{_DIGIT}{{4}})年)?(?P<month>{_RUN})月(?:(?P<day>{_RUN})[日号])?": _date,
    f"百分之({_AMOUNT})(?:[到至]({_AMOUNT})(?!分之))?": _percent,
    f"({_RUN})分之({_RUN})": _fraction,
    f"(?P<part>{_PART_OF_DAY})?(?P<hour>{_RUN})点(?P<minute>半|[一三]刻|{_RUN}分?)": _time,
    f"({_RUN})([块元]{_DIGIT}(?:[毛角](?:{_DIGIT}分?)?|(?!\\w)))(?!{_NUMERAL})": _change,
    f"({_AMOUNT})(?!{_NUMERAL})(美?元)?": _number,
}
_RULES = [(re.compile(f"(?<!{_NUMERAL}){rule}"), write) for rule, write in _WRITERS.items()]
