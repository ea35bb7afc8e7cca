"""The option `replace`. It sees only masked text, so it can neither undo a mask nor test one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tritone_common.protocol.events import Partial
from tritone_common.transcript.text import (
    CJK_WITH_MARKS,
    OTHER_UNSPACED,
    ends_sentence,
    through_last_word,
)
from tritone_common.transcript.written.rewrites import Rewrite, Said, rewritten

_MASK = r"\[(?:PCI|SSN|NUMBERS)\]"
_UNSPACED = CJK_WITH_MARKS + OTHER_UNSPACED
# `\w` lacks the combining marks, such as the vowels of Indian scripts.
_LETTERS = rf"(?:(?![{_UNSPACED}।॥])[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff])+"
# "3.5", "don't" and an address are one term each. A hyphen parts terms as a space does.
_TERM = re.compile(rf"{_MASK}|{_LETTERS}(?:(?:[.,:/@]|['’](?!s\b)){_LETTERS})*|[^\s-]")
_COMMA = "[,，、]?"


class Replacements:
    """Phrases match whole words in any case. The longest wins, and none is replaced twice."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._written = {tuple(map(_key, _TERM.findall(said))): text for said, text in pairs}
        self._beginnings = {key[:size] for key in self._written for size in range(1, len(key))}

    def apply(self, event: Said) -> Said:
        if not self._written:
            return event
        terms = list(_TERM.finditer(event.text))
        keys = [None if re.fullmatch(_MASK, each[0]) else _key(each[0]) for each in terms]
        if isinstance(event, Partial):
            event = replace(event, stable=self._settled(event, terms, keys))
        return rewritten(event, _tidied(event.text, list(self._matches(terms, keys))))

    def _matches(
        self, terms: Sequence[re.Match[str]], keys: Sequence[str | None]
    ) -> Iterator[Rewrite]:
        first = 0
        while first < len(terms):
            longest = None
            for stop in range(first + 1, len(terms) + 1):
                if (key := tuple(keys[first:stop])) in self._written:
                    longest = stop, self._written[key]  # type: ignore[index]
                if key not in self._beginnings:
                    break
            if longest:
                yield Rewrite(terms[first].start(), terms[longest[0] - 1].end(), longest[1])
            first = longest[0] if longest else first + 1

    def _settled(
        self, partial: Partial, terms: Sequence[re.Match[str]], keys: Sequence[str | None]
    ) -> int:
        """Words that begin a phrase are not stable until it is known how they go on."""
        count = sum(each.end() <= partial.stable for each in terms)
        for first in range(count):
            if tuple(keys[first:count]) in self._beginnings:
                return through_last_word(partial.text[: terms[first].start()])
        return partial.stable


def _key(term: str) -> str:
    return unicodedata.normalize("NFKC", term).casefold().replace("’", "'")


def _tidied(text: str, matches: Sequence[Rewrite]) -> list[Rewrite]:
    """A phrase that is deleted takes its comma and its space with it."""
    rewrites: list[Rewrite] = []
    for start, stop, written in matches:
        if not written:
            if rewrites and not rewrites[-1].text and rewrites[-1].stop >= start:
                start = rewrites.pop().start
            start, stop = _with_its_marks(text, start, stop)
        rewrites.append(Rewrite(max(start, rewrites[-1].stop if rewrites else 0), stop, written))
    return rewrites


def _with_its_marks(text: str, start: int, stop: int) -> tuple[int, int]:
    before = text[:start].rstrip()
    is_first = not before or ends_sentence(before)
    is_a_half = text[start - 1 : start] == "-"
    marks = re.match(rf"-|{'[.!?…。！？]*' * is_first}{_COMMA}\s*", text[stop:])
    assert marks
    stop += 0 if is_a_half else marks.end()
    if is_a_half or not re.match(r"[^.!?…;:。！？]", text[stop:]):
        start = len(re.sub(f"-$|{_COMMA}$", "", before))
    return start, stop
