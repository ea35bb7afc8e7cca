"""How much of a partial `itn` can write, whatever words come next."""

import re
from itertools import accumulate

from tritone_common.transcript.numerals import MONTHS, ONE_TO_99, ORDINAL, SCALE
from tritone_common.transcript.text import through_last_word, units

# A word that may belong to a number, a date, an address or a spelling.
_IN_A_FORM = re.compile(
    rf"\b(?i:{ONE_TO_99}|{ORDINAL}|{SCALE}|{MONTHS.replace(' ', '|')}|zero|oh|point|plus"
    r"|double|triple|at|dot|dash|hyphen|underscore|slash|colon|www|https?|e-?mail|address(?:es)?)\b"
    r"|(?<![\w'’])[A-HJ-Zb-z](?![\w'’])|\w\.\w|\d|[零〇幺一二两兩三四五六七八九十百千万萬亿億]"
)
_REACH = 3  # words, as in "B as in boy"


def settled(text: str, stable: int) -> int:
    """The longest part of the `stable` characters that no written form can reach out of."""
    words = units(text)
    starts = list(accumulate(map(len, words), initial=0))
    count = sum(start < stable for start in starts[:-1])
    while count and any(map(_IN_A_FORM.search, words[max(count - _REACH, 0) : count + 1])):
        count -= 1
    return through_last_word(text[: min(starts[count], stable)])
