"""Words that are spelled out: "N, G, U, Y, E, N" and "B as in boy, A, double L"."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tritone_common.transcript.written.rewrites import Rewrite

_LETTER = re.compile(
    r"(?<![\w'’&/@])(?:(?P<double>double)[ -])?(?P<letter>[a-z])(?![\w'’&/@+#])"
    r"(?P<example>,? (?:as in|for|like) (?P=letter)[a-z]+\b)?",
    re.IGNORECASE | re.ASCII,
)
_BETWEEN = re.compile(r"[,.]? |[-.]")
_SPELLS = re.compile(r"\bspel(?:l|ls|led|t|ling)\b[^.?!]{0,24}$", re.IGNORECASE)
_AFTER_THE_PRONOUN = re.compile(
    r" (?:am|was|have|had|do|did|don['’]t|didn['’]t|can|can['’]t|could|will|would|should|think"
    r"|guess|believe|mean|said|hope|know|need|want|live|just|also)\b",
    re.IGNORECASE,
)
_LEAST_LETTERS = 3

_Run = Sequence[re.Match[str]]


def rewrites(text: str) -> Iterator[Rewrite]:
    for whole in _runs(text):
        run = _without_words(whole, text)
        spelled = "".join(e["letter"].upper() * (2 if e["double"] else 1) for e in run)
        if len(spelled) >= _LEAST_LETTERS and _is_a_spelling(run, spelled, text):
            stop = run[-1].end()
            has_a_point = "." in "".join(_gaps(run, text)) and re.match(r"\. [a-z]", text[stop:])
            yield Rewrite(run[0].start(), stop + bool(has_a_point), spelled)


def _runs(text: str) -> Iterator[_Run]:
    run: list[re.Match[str]] = []
    for letter in _LETTER.finditer(text):
        if run and not _BETWEEN.fullmatch(text, run[-1].end(), letter.start()):
            yield run
            run = []
        run.append(letter)
    yield run


def _gaps(run: _Run, text: str) -> list[str]:
    return [text[one.end() : other.start()] for one, other in pairwise(run)]


def _without_words(run: _Run, text: str) -> _Run:
    """The "a" and "I" at its ends may be words. If that cannot be told, nothing is left."""
    if len(run) < _LEAST_LETTERS:
        return run
    gaps, is_capitals = _gaps(run, text), run[1]["letter"].isupper()
    has_one_case = text.isupper() or all(each["letter"].islower() for each in run)
    goes_on = re.match(r" \w", text[run[-1].end() :])
    first, last = run[0][0], run[-1][0]
    if has_one_case and (first in "aAiI" or (goes_on and last in "aAiI")):
        return run if _SPELLS.search(text, 0, run[0].start()) and not goes_on else []
    is_first_a_word = (first == "a" and is_capitals) or (first == "I" and not is_capitals)
    is_first_a_word |= first in "aAI" and gaps[0] == " " and gaps[1] == "-"
    is_last_a_word = last == "a" and (is_capitals or gaps[-1] != gaps[-2])
    if last in "AI":
        is_last_a_word = gaps[-1] != gaps[-2] or not is_capitals
        is_last_a_word |= last == "I" and bool(_AFTER_THE_PRONOUN.match(text, run[-1].end()))
    return run[is_first_a_word : len(run) - bool(goes_on and is_last_a_word)]


def _is_a_spelling(run: _Run, spelled: str, text: str) -> bool:
    before, after, gaps = text[: run[0].start()], text[run[-1].end() :], set(_gaps(run, text))
    if re.search(r"\w[-.]?$", before) or re.match(r"-?\w", after):
        return False  # a piece of a word
    if _SPELLS.search(before) or any(each["example"] for each in run) or spelled == "WWW":
        return True
    letters = [each["letter"] for each in run]
    is_abbreviated = "." in gaps or (spelled[:2] in ("AM", "PM") and re.search(r"\d $", before))
    has_an_article = "a" in letters and not "".join(letters).islower()  # "an A, a B, a C"
    if is_abbreviated or has_an_article:
        return False
    is_stutter = set(spelled[1:]) <= {"I"} or len(set(spelled)) == 1 or set(spelled) <= set("AIO")
    is_list = ", " in gaps and all(one < other for one, other in pairwise(spelled))
    are_initials = gaps == {". "} and re.match(r"\. [A-Z]", after) and len(spelled) == 3
    return not (is_stutter or is_list or are_initials or re.match(r",? (?:and|or) [A-Z]\b", after))
