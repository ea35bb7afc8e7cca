"""Follows a run of digits through a channel's segments, and says which of them to mask.

A final cannot be taken back, and nobody can tell where a run will end. So a run shows its first
few digits at most, and is masked from there on, whatever it turns out to be.
"""

from collections.abc import Collection
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from tritone_common.redaction.lexer import Kind, Lexeme, lexemes

_MOST_SHOWN, _MOST_SHOWN_OF_NUMBERS = 4, 2  # digits
_SSN_DIGITS = 9
_WORDS_IN_A_RUN = 8  # between two of its numbers
_WORDS_BETWEEN_COUNTS = 2  # the same for a short run, if either number counts things
_WORDS_AFTER_A_CUE = 10
_LONG_RUN = 4  # digits

_Count = Annotated[float, Meta(ge=0)]


class Mask(NamedTuple):
    start: int
    stop: int
    tag: str


class Run(Struct):
    """What a channel has said so far that bears on its next number."""

    digits: _Count = 0
    words_since: _Count = 0  # its last number or cue
    cue: str = ""
    is_loose: bool = False  # its last number was probably no piece of a longer one

    def read(self, text: str, classes: Collection[str]) -> tuple[list[Mask], int | None]:
        """Move past the text. Returns its masks, and where an unmasked run that may go on began."""
        masks: list[Mask] = []
        shown: list[Mask] = []
        follows_number = False
        for lexeme in lexemes(text):
            if lexeme.kind is Kind.CUE and _class_of(lexeme.meaning) in classes:
                self.cue, self.words_since, follows_number = lexeme.meaning, 0, False
            elif self._counts(lexeme, classes):
                if lexeme.counts_things and self._is_over(loosely=True):
                    self.digits, shown = 0, []
                self.digits, self.words_since = self.digits + lexeme.size, 0
                self.is_loose = lexeme.counts_things and self.digits < _LONG_RUN
                self.cue = _class_of(self.cue)  # only the first date after its cue is an expiry
                # Numbers with no word between them share a tag.
                start = (shown or masks).pop().start if follows_number else lexeme.start
                shown.append(Mask(start, lexeme.stop, ""))
                if tag := self.tag(classes):
                    masks += (each._replace(tag=tag) for each in shown)
                    shown = []
                follows_number = True
            else:
                follows_number = False
                self.words_since += lexeme.size if lexeme.kind is Kind.WORD else 1
                if self._is_over(self.is_loose):
                    self.digits, self.cue, shown = 0, "", []
                if lexeme.meaning == "doubtful" and not self.digits:  # it may be a first group
                    self.digits, self.words_since = min(lexeme.size, _MOST_SHOWN), 0
                    self.is_loose = True
        if self.digits > _MOST_SHOWN and not self.cue and "numbers" not in classes:
            self.cue = self.tag(classes).strip("[]").lower()  # the rest of it gets the same tag
        return masks, shown[0].start if shown else None

    def take_for_digits(self, classes: Collection[str]) -> str:
        """Move past text that cannot be read, and so may hold any digits. Returns its tag."""
        self.digits, self.words_since = self.digits + _MOST_SHOWN + 1, 0
        return self.tag(classes)

    def tag(self, classes: Collection[str]) -> str:
        """Empty while the run may be shown."""
        if self.cue:
            return f"[{_class_of(self.cue).upper()}]"
        if self.digits > _MOST_SHOWN:
            likeliest = ("ssn", "pci") if self.digits == _SSN_DIGITS else ("pci", "ssn")
            return f"[{next((each for each in likeliest if each in classes), 'numbers').upper()}]"
        return "[NUMBERS]" if "numbers" in classes and self.digits > _MOST_SHOWN_OF_NUMBERS else ""

    def _counts(self, lexeme: Lexeme, classes: Collection[str]) -> bool:
        """Whether it adds digits to the run."""
        is_next_to_digits = bool(self.digits and not self.words_since)
        if lexeme.kind is not Kind.NUMBER:
            return lexeme.kind is Kind.HOMOPHONE and is_next_to_digits
        if "numbers" in classes or not lexeme.meaning:
            return True
        if lexeme.meaning == "doubtful":
            return bool(self.cue and not self.digits) or is_next_to_digits
        return lexeme.meaning == "date" and self.cue == "expiry"

    def _is_over(self, loosely: bool) -> bool:
        if self.cue and not self.digits:
            return self.words_since > _WORDS_AFTER_A_CUE
        is_short = loosely and not self.cue and (self.is_loose or self.digits < _LONG_RUN)
        return self.words_since > (_WORDS_BETWEEN_COUNTS if is_short else _WORDS_IN_A_RUN)


def _class_of(cue: str) -> str:
    return "pci" if cue == "expiry" else cue
