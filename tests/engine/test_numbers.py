"""Round trips: a value is spoken by another library, and must be written as that value again."""

import calendar
import random
import re
from decimal import Decimal

import pytest
from cn2an import an2cn
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from tritone.engine.text.numbers import write_numbers
from tritone.engine.text.words import Word, join_words

STYLES = {
    "british": lambda text: text,
    "bare": lambda text: text.replace("-", " ").replace(",", "").replace("hundred and", "hundred"),
    "capitals": lambda text: text.replace("-", " ").replace(",", "").upper(),
}


@pytest.fixture(params=STYLES)
def written(request):
    return lambda text: write(STYLES[request.param](text)).lower()


def write(text):
    return join_words(write_numbers(list(map(Word, re.findall(r" ?(?:[!-~]+|\S)", text)))))


def values(count, digits=12):
    """Of every length, and rich in the zeros that make numbers hard to say."""
    chance = random.Random(count)
    for _ in range(count):
        rest = chance.choices("0000123456789", k=chance.randrange(2, digits))
        yield int(chance.choice("123456789") + "".join(rest))


def value_of(text):
    scales = {"million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8, "": 1}
    figure, scale = re.fullmatch(r"([\d.]+) ?(\D*)", text).groups()
    return Decimal(figure) * scales[scale]


def test_every_english_clock_time(written):
    for hour in range(1, 13):
        for minute in range(1, 60):
            said = f"{num2words(hour)} {'oh ' * (minute < 10)}{num2words(minute)}".replace("-", " ")
            assert written(f"see you {said} p m") == f"see you {hour}:{minute:02} p.m."
            assert written(f"at {said} today") == f"at {hour}:{minute:02} today"
            assert written(f"room {said}") in (f"room {hour}0{minute}", f"room {said}")


def test_english_counts_and_amounts(written):
    for value in [*range(13, 1200), *values(1000)]:
        assert value_of(written(num2words(value))) == value
    for value in values(500, digits=8):
        dollars, cents = divmod(value, 100)
        said = f"{num2words(dollars)} dollars and {num2words(cents or 1)} cents"
        assert written(said) == f"${dollars}.{cents or 1:02}"
        assert written(f"{num2words(value / 100)} percent") == f"{Decimal(value) / 100}%"


def test_english_ordinals(written):
    for value in range(13, 400):
        said = num2words(value, to="ordinal")
        if not said.endswith(("second", "hundredth")):
            assert written(f"the {said} time") == f"the {num2words(value, to='ordinal_num')} time"


def test_english_dates(written):
    for year in range(1700, 2100):
        month, day = calendar.month_name[year % 12 + 1].lower(), year % 31 + 1
        said_day, said_year = num2words(day, to="ordinal"), num2words(year, to="year")
        assert written(f"on {month} {said_day} {said_year}") == f"on {month} {day} {year}"
        assert written(f"the {said_day} of {month} {said_year}") == f"{day} {month} {year}"
        assert written(f"in {said_year}") == f"in {year}"


@pytest.mark.parametrize("length", [3, 4, 7, 9, 10, 11, 15, 16, 19])
def test_card_and_phone_numbers(written, length):
    chance = random.Random(length)
    for _ in range(100):
        figures = "".join(chance.choices("00123456789", k=length - 1)) + "7"
        zero = chance.choice(["zero", "oh"])
        said = " ".join(num2words(int(digit)).replace("zero", zero) for digit in figures)
        doubled = re.sub(r"\b(\w+) \1\b", r"double \1", said)
        for text in (said, doubled):
            assert re.sub("[- ]", "", written(f"it is {text} thanks")) == f"itis{figures}thanks"
        if length > 3:
            assert (
                write("号码是" + an2cn(figures, "direct").replace("一", "幺")) == "号码是" + figures
            )


def test_two_english_numbers_in_a_row_never_become_a_third(written):
    for first in range(1, 100):
        for second in range(10, 100, 3):
            text = written(f"it is {num2words(first)} {num2words(second)}")
            assert not re.search(r"\d", text), text


def test_mandarin_counts_and_amounts():
    for value in [*range(11, 1200), *values(2000)]:
        said = an2cn(value)
        for text in (said, re.sub("(?<![十零])二(?=[百千])|^二(?=[万亿])", "两", said)):
            assert value_of(write(f"共{text}人")[1:-1]) == value, text
    for value in values(300, digits=5):
        share = Decimal(value) / 100
        assert write(f"百分之{an2cn(str(share))}") == f"{share}%"


def test_every_mandarin_clock_time():
    for hour in range(24):
        for minute in range(1, 60):
            said = f"{'两' if hour == 2 else an2cn(hour)}点{'零' * (minute < 10)}{an2cn(minute)}分"
            assert write(f"我们{said}开会") == f"我们{hour}:{minute:02}开会"


def test_mandarin_dates():
    for year in range(1900, 2100):
        month, day = year % 12 + 1, year % 31 + 1
        said = f"{an2cn(year, 'direct')}年{an2cn(month)}月{an2cn(day)}日"
        assert write(said) == f"{year}/{month:02}/{day:02}"


PARTS = """one|two|twelve|twenty|hundred|thousand|million|and|a|oh|point|double|second|first|of|the
may|at|in|dollars|cents|percent|p m|,|nineteen|eighties
一|两|零|五|十|百|万|亿|点|分|之|年|月|日|半|块"""


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(st.lists(st.sampled_from(re.split("[|\n]", PARTS)), min_size=1, max_size=9))
def test_any_jumble_of_number_words_keeps_its_neighbours(parts):
    text = "".join(" " * part.isascii() + part for part in parts)
    assert re.fullmatch("so.+ there", write(f"so{text} there"))
