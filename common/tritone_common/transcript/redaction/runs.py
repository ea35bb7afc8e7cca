"""Follows the numbers of a call, on all its channels, and says which of them to mask.

A final cannot be taken back, and nobody can tell where a run of digits will end. So a run shows
its first few digits at most, and is masked from there on, whatever it turns out to be.
"""

from collections.abc import Collection
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct, field

from tritone_common.transcript.redaction.cues import CUES
from tritone_common.transcript.redaction.lexer import Kind, Lexeme

_MOST_SHOWN, _MOST_SHOWN_OF_NUMBERS = 4, 2  # digits
_GROUP, _SSN_DIGITS, _CARD_DIGITS = 3, 9, 16
# The most words between two numbers of a run: a few, a remark, some sentences, a minute's talk.
_FEW, _REMARK, _SENTENCES, _TALK = 2, 8, 40, 150
_MOST_KNOWN, _LONGEST_KNOWN = 16, 128  # secrets, and the digits of each
_OTHER_LENGTHS = (5, 9, 10, 11)  # of postcodes, social security and phone numbers
UNKNOWN = "?"  # stands for a digit


class Verdict(NamedTuple):
    """A lexeme's tag, if it is masked. What its final has shown of `runs` is then masked too."""

    tag: str = ""
    runs: tuple[int, ...] = ()


class _Run(Struct, forbid_unknown_fields=True):
    """Numbers that have been shown so far."""

    id: int = 0
    size: float = 0
    digits: str = ""
    words_since: float = 0
    is_loose: bool = False  # its last number was probably no piece of a longer one


class _Row(_Run, forbid_unknown_fields=True):
    """Quantities with no word between them."""

    meaning: str = ""
    channel: int = 0
    count: int = 0


class _Secret(Struct, forbid_unknown_fields=True):
    """A number that is being masked, or that a cue has announced."""

    tag: str
    length: int  # the digits that it should have
    cues: list[str] = []
    digits: str = ""
    size: int = 0  # without the groups that may only have been said again
    words_since: float = 0  # its last number or cue
    is_answered: bool = False  # since its last cue
    is_garbled: bool = False  # some of it was written as quantities or words

    @property
    def missing(self) -> int:
        return max(self.length - self.size, 0)

    @property
    def is_sure(self) -> bool:
        """Whether what it lacks is really due. Without a cue, it may be whole and no card."""
        return bool(self.cues) or self.size not in _OTHER_LENGTHS

    def takes(self, number: Lexeme) -> bool:
        if number.counts_things and number.size < _GROUP:
            return self.words_since <= (_SENTENCES if number.is_bare else _REMARK)
        if number.is_bare:
            return self.words_since <= (_TALK if self.missing else _SENTENCES)
        return self.words_since <= (_SENTENCES if self.missing else _REMARK)

    def takes_quantity(self, quantity: Lexeme) -> bool:
        if not self.is_answered:
            return self.words_since <= (_TALK if quantity.is_bare else _SENTENCES)
        is_open = self.is_sure and self.missing > (self.length >= _CARD_DIGITS)  # some have 15
        if is_open or self.is_garbled:
            return self.words_since <= (_SENTENCES if quantity.is_bare else _FEW)
        # Digits that were read back one by one may have made it seem whole.
        return self.is_sure and quantity.is_bare and not self.words_since

    def takes_word(self, doubtful: Lexeme) -> bool:
        if not self.is_sure:
            return self.words_since <= _FEW
        if doubtful.is_bare:
            return self.words_since <= (_SENTENCES if self.missing else _REMARK)
        return self.words_since <= (_REMARK if self.missing else 0)


class CallMemory(Struct, forbid_unknown_fields=True):
    """What a call has said so far that bears on its next number. Give it lexemes in time order."""

    secret: _Secret | None = None
    run: _Run = field(default_factory=_Run)
    row: _Row = field(default_factory=_Row)
    known: list[tuple[str, str]] = []  # earlier secrets and their tags, which may be read back
    forgotten: str = ""  # the tag of secrets whose digits it does not know
    is_asked: bool = False  # for a quantity, since the last cue or number
    runs: int = 0  # for their ids

    @property
    def is_in_a_number(self) -> bool:
        """Whether a stream that began now could show what this one would mask."""
        if self.secret and self.secret.words_since <= (_SENTENCES if self.secret.missing else _FEW):
            return True
        return self.run.size >= _GROUP and self.run.words_since <= _REMARK

    @property
    def open_runs(self) -> list[int]:
        """Those that further digits could yet turn into a secret."""
        reach = _FEW if self.run.is_loose else _REMARK
        return [self.run.id] * (self.run.words_since <= reach) + [self.row.id]

    def without_secrets(self) -> "CallMemory":
        """For a resume point, which its caller sees."""
        memory = deepcopy(self)
        if memory.secret and memory.secret.digits:
            memory.secret.digits, memory.forgotten = "", memory.secret.tag
        memory.forgotten = memory.forgotten or next((tag for _, tag in memory.known), "")
        memory.known = []
        return memory

    def take(self, lexeme: Lexeme, channel: int, classes: Collection[str]) -> Verdict:
        self.is_asked |= lexeme.asks
        is_quantity = lexeme.kind is Kind.QUANTITY
        if lexeme.kind is Kind.NUMBER or (is_quantity and "numbers" in classes):
            return self._number(lexeme, classes)
        if is_quantity and lexeme.meaning != "count":
            return self._quantity(lexeme, channel, classes)
        if lexeme.kind is Kind.CUE and (tag := _tag(CUES[lexeme.meaning].classes, classes)):
            return self._cue(lexeme, tag)
        if lexeme.kind is Kind.MASKED:
            self.secret = self.secret or _Secret(f"[{lexeme.meaning.upper()}]", _CARD_DIGITS)
            self.forgotten = self._conceal(UNKNOWN * _GROUP).tag
            return Verdict()
        if lexeme.kind is Kind.HOMOPHONE and self._expects_a_digit(lexeme):
            return self._number(lexeme, classes)
        if lexeme.kind is Kind.DOUBTFUL and self.secret and self.secret.takes_word(lexeme):
            self.forgotten = tag = self.secret.tag  # it no longer knows every digit
            self.secret.is_garbled = True
            return Verdict(tag)
        self._pass(1 if is_quantity else lexeme.size)
        return Verdict()

    def _pass(self, words: float) -> None:
        self.run.words_since += words
        if words and self.row.count:
            self.row = _Row()
        if self.secret:
            self.secret.words_since += words
            if self.secret.words_since > (_TALK if self.secret.missing else _SENTENCES):
                self._end_secret()

    def _cue(self, cue: Lexeme, tag: str) -> Verdict:
        name, last = cue.meaning, self.row if self.row.count else self.run
        earlier, length = self.secret, CUES[name].digits
        if earlier and not earlier.is_answered and earlier.words_since <= _SENTENCES:
            if name not in earlier.cues:  # two things were asked for at once
                earlier.cues, earlier.length = [*earlier.cues, name], earlier.length + length
            earlier.tag, earlier.words_since = tag, 0
        elif earlier and earlier.missing > length:  # it goes on after this one, or is this one
            earlier.cues = [*dict.fromkeys([*earlier.cues, name])]
            earlier.tag, earlier.words_since, earlier.is_answered = tag, 0, False
        else:
            self._end_secret()
            self.secret = _Secret(tag, length, [name])
        self.run, self.row, self.is_asked = _Run(), _Row(), False
        if cue.names_last and last.size and last.words_since <= 2 * _FEW:
            return self._conceal(last.digits)._replace(runs=(last.id,))
        return Verdict()

    def _expects_a_digit(self, homophone: Lexeme) -> bool:
        if secret := self.secret:
            is_next = secret.is_answered and not secret.words_since
            if is_next or (homophone.is_bare and secret.missing and secret.is_sure):
                return True
        return bool(self.run.size) and not self.run.words_since

    def _number(self, number: Lexeme, classes: Collection[str]) -> Verdict:
        self.is_asked = False
        if self.secret and self.secret.takes(number):
            is_count = number.counts_things and number.size < _GROUP and not number.is_bare
            return self._conceal("" if is_count else number.digits, is_answer=not is_count)
        tag = self._read_back(number.digits, 2 if number.is_bare else _GROUP)
        if tag := tag or (self.forgotten if number.size >= _GROUP else ""):
            return Verdict(tag)
        run, row = self.run, self.row
        if row.count and not (row.is_loose or number.counts_things):  # it was a first group
            run = _Run(row.id, min(row.size, _MOST_SHOWN), row.digits)
        elif not run.size or run.words_since > _reach(run, number):
            if _outlasts(run, number):
                self._pass(1)
                return Verdict()
            run = _Run(self._new_id())
        self.row = _Row()
        return self._extend(run, number, classes)

    def _extend(self, run: _Run, number: Lexeme, classes: Collection[str]) -> Verdict:
        is_piece = run.size and (number.is_bare or not run.is_loose)
        run.size, run.digits = run.size + number.size, run.digits + number.digits
        run.words_since = 0
        run.is_loose = number.counts_things and run.size < _MOST_SHOWN and not is_piece
        self.run = run
        if run.size <= (_MOST_SHOWN_OF_NUMBERS if "numbers" in classes else _MOST_SHOWN):
            return Verdict("", (run.id,))
        return self._begin_secret(run, classes, number.kind is Kind.QUANTITY)

    def _quantity(self, quantity: Lexeme, channel: int, classes: Collection[str]) -> Verdict:
        secret, is_asked, self.is_asked = self.secret, self.is_asked, False
        is_free = not (quantity.is_explained or is_asked)
        if secret and (is_free or _is_expiry(secret, quantity)) and secret.takes_quantity(quantity):
            secret.is_garbled = True
            return self._conceal(quantity.digits)
        if is_free and (tag := self._read_back(quantity.digits)):
            return Verdict(tag)
        if is_free and self.run.size >= _GROUP and not (self.run.words_since or self.run.is_loose):
            return self._extend(self.run, quantity, classes)
        row = self.row
        if len(quantity.digits) > 1 and row.digits == quantity.digits:  # only said again
            return Verdict()
        is_alike = row.meaning == quantity.meaning
        goes_on = (is_alike and not row.is_loose) or (row.count > 1 and (is_alike or is_free))
        count = row.count if row.channel == channel else 0
        self._pass(0 if goes_on and count else 1)
        if not (goes_on and count):
            row = _Row(self._new_id(), channel=channel)
        row.size, row.digits = row.size + quantity.size, row.digits + quantity.digits
        row.meaning, row.count, row.is_loose = quantity.meaning, count + 1, not is_free
        self.row = row
        if goes_on and count and row.size > _MOST_SHOWN:
            return self._begin_secret(row, classes, is_garbled=True)
        return Verdict(self._read_back(row.digits) if is_free else "", (row.id,))

    def _begin_secret(self, run: _Run, classes: Collection[str], is_garbled: bool) -> Verdict:
        likeliest = ("ssn", "pci") if run.size == _SSN_DIGITS else ("pci", "ssn")
        tag = _tag((*likeliest * (run.size > _MOST_SHOWN), "numbers"), classes)
        if not (self.secret and self.secret.missing):  # else one is still due, so keep waiting
            self._end_secret()
        self.secret = self.secret or _Secret(tag, _CARD_DIGITS)
        self.secret.is_garbled |= is_garbled
        return self._conceal(run.digits)._replace(runs=(run.id,))

    def _conceal(self, digits: str, is_answer: bool = True) -> Verdict:
        secret = self.secret
        assert secret
        recent = secret.digits if len(digits) > 1 else secret.digits[-1:]
        if UNKNOWN in digits or digits not in recent:
            secret.size += len(digits)
        secret.digits = (secret.digits + digits)[-_LONGEST_KNOWN:]
        if secret.size > secret.length + _GROUP:  # a longer number has followed it
            secret.length = max(secret.length, _CARD_DIGITS)
        secret.words_since, secret.is_answered = 0, secret.is_answered or is_answer
        self.run, self.row = _Run(), _Row()
        return Verdict(secret.tag)

    def _end_secret(self) -> None:
        if self.secret and self.secret.digits:
            self.known = [*self.known[1 - _MOST_KNOWN :], (self.secret.digits, self.secret.tag)]
        self.secret = None

    def _read_back(self, digits: str, least: int = _GROUP) -> str:
        """The tag of a secret that they repeat, or a part of which they do."""
        if len(digits) < least:
            return ""
        current = [(self.secret.digits, self.secret.tag)] if self.secret else []
        for secret, tag in [*current, *self.known]:
            # A digit that came twice may have been the other side's repetition, or not.
            said, known = _squeezed(digits), _squeezed(secret)
            is_alike = min(len(said), len(known)) > 1 and (said in known or known in said)
            if digits in secret or is_alike:
                return tag
        return ""

    def _new_id(self) -> int:
        self.runs += 1
        return self.runs


def _reach(run: _Run, number: Lexeme) -> float:
    """The most words that may lie between a run that has been shown and its next number."""
    if run.is_loose or (number.counts_things and not number.is_bare and run.size < _MOST_SHOWN):
        return _FEW
    if number.is_bare:
        return _TALK if run.size >= _GROUP else _SENTENCES
    return _SENTENCES if min(run.size, number.size) >= _GROUP else _REMARK


def _outlasts(run: _Run, number: Lexeme) -> bool:
    """Whether a run may still go on after a small number in a remark, such as "two seconds"."""
    is_recent = run.words_since <= (_TALK if run.size >= _GROUP else _SENTENCES)
    is_aside = number.size < _GROUP and (number.counts_things or run.size >= _GROUP)
    return bool(run.size) and not run.is_loose and is_recent and is_aside


def _squeezed(digits: str) -> str:
    return "".join(digit for digit, _ in groupby(digits))


def _is_expiry(secret: _Secret, quantity: Lexeme) -> bool:
    """Whether it is the month and year that were asked for, whatever its sentence says."""
    is_due = "expiry" in secret.cues and not secret.is_answered
    return is_due and quantity.meaning == "date" and quantity.size == CUES["expiry"].digits


def _tag(wanted: Collection[str], classes: Collection[str]) -> str:
    return next((f"[{each.upper()}]" for each in wanted if each in classes), "")
