"""One event's text on its way through a call's memory, and the event with its masks applied."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from more_itertools import split_when

from tritone_common.protocol.events import Word, word_bounds
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.transcript.redaction.cues import FILLERS
from tritone_common.transcript.redaction.lexer import Kind, Lexeme, lexemes
from tritone_common.transcript.redaction.runs import UNKNOWN, CallMemory

_SURE = 0.5  # a word's confidence
_ROOM_FOR_A_CUE = 1.0  # seconds, from the start of one word to that of the next
_UNREADABLE = 5  # digits, which are more than any run shows
_LIKE_DIGITS = (Kind.DOUBTFUL, Kind.HOMOPHONE)


class Mask(NamedTuple):
    start: int
    stop: int
    tag: str


class Utterance:
    """`take` its lexemes one by one, in turn with those of other channels."""

    def __init__(self, final: NodeFinal, hotwords: Collection[str], is_readable: bool) -> None:
        self.final, self._bounds = final, word_bounds(final)
        unsure = [
            bounds
            for bounds, word in zip(self._bounds, final.words, strict=False)
            if word.confidence is not None and word.confidence < _SURE
        ]
        pauses = [
            bounds[0]
            for bounds, (before, word) in zip(self._bounds[1:], pairwise(final.words), strict=False)
            if (word.start or 0) - (before.start or 0) > _ROOM_FOR_A_CUE
        ]
        self.lexemes = (
            lexemes(final.text, unsure, pauses, hotwords) if is_readable else [self._whole]
        )
        self._times = list(accumulate(map(self._time, self.lexemes), max))
        self._runs: list[int | None] = []  # of each lexeme that has been taken
        self._tags: list[str] = []
        self._masked_runs: dict[int | None, str] = {}

    @property
    def next_time(self) -> float:
        """When its next lexeme was said. It is infinite once all have been taken."""
        return self._times[len(self._tags)] if len(self._tags) < len(self._times) else math.inf

    @property
    def is_decided(self) -> bool:
        """Whether no lexeme that is left could change its masks."""
        return self.next_time == math.inf or not any(each.may_be_secret for each in self.lexemes)

    @property
    def last_time(self) -> float:
        return max(self._times, default=-math.inf)

    def copy(self) -> "Utterance":
        twin = copy(self)
        twin._runs, twin._tags, twin._masked_runs = (
            [*self._runs],
            [*self._tags],
            {**self._masked_runs},
        )
        return twin

    def take(self, memory: CallMemory, classes: Collection[str]) -> None:
        lexeme = self.lexemes[len(self._tags)]
        tag, runs = memory.take(lexeme, self.final.channel, classes)
        self._masked_runs |= dict.fromkeys(runs if tag else (), tag)
        self._runs.append(runs[0] if runs and lexeme.may_be_secret else None)
        self._tags.append(tag if lexeme.may_be_secret else "")

    def mask_all(self, tag: str) -> None:
        """For when it cannot be known what the other side has just said."""
        self._tags = [tag if each.may_be_secret else "" for each in self.lexemes]
        self._runs = [None] * len(self._tags)

    def undecided_from(self, runs: Collection[int] | None) -> int:
        """For a partial: where the first unmasked number of these runs begins, or else of any.

        Doubtful words that are masked at its end count too, since they may yet become sure.
        """
        taken = list(zip(self.lexemes, self._runs, self._settled_tags(), strict=True))
        last = self.lexemes[-2:]
        starts = [
            lexeme.start
            for lexeme, run, tag in taken
            if lexeme.may_be_secret and lexeme.digits and not tag
            if runs is None or run in runs or (lexeme.kind in _LIKE_DIGITS and lexeme in last)
        ]
        for lexeme, _, tag in reversed(taken):
            if not (tag and lexeme.kind is Kind.DOUBTFUL):
                break
            starts.append(lexeme.start)
        return min(starts, default=len(self.final.text))

    def masks(self) -> list[Mask]:
        """Lexemes in a row share one."""
        pairs = zip(self.lexemes, self._settled_tags(), strict=False)
        groups = split_when(pairs, lambda one, other: not (one[1] and other[1]))
        return [Mask(g[0][0].start, g[-1][0].stop, g[-1][1]) for g in groups if g[0][1]]

    def masked(self) -> NodeFinal:
        final, masks = self.final, self.masks()
        if not masks:
            return final
        text, words = with_masks(final.text, masks, 0, len(final.text)), self._words(masks)
        # Tokens spell the text before its formatting, so none can be matched to a mask for sure.
        return replace(final, text=text, words=tuple(words), tokens=final.tokens and ())

    @property
    def _whole(self) -> Lexeme:
        """Text that cannot be read may hold any digits, and any cue."""
        return Lexeme(
            Kind.NUMBER,
            0,
            len(self.final.text),
            _UNREADABLE,
            digits=UNKNOWN * _UNREADABLE,
            is_bare=True,
        )

    def _time(self, lexeme: Lexeme) -> float:
        final = self.final
        index = bisect_right(self._bounds, (lexeme.start, math.inf)) - 1
        if index >= 0 and (start := final.words[index].start) is not None:
            return start
        return final.start + (final.end - final.start) * lexeme.start / len(final.text)

    def _settled_tags(self) -> list[str]:
        """With those of the words that lie inside a masked run."""
        tags = [
            tag or self._masked_runs.get(run, "")
            for tag, run in zip(self._tags, self._runs, strict=True)
        ]
        for index in range(1, len(tags) - 1):
            is_behind = tags[index - 1] or self.lexemes[index - 1].kind is Kind.HOMOPHONE
            if is_behind and tags[index + 1] and self._is_stray(self.lexemes[index]):
                tags[index] = tags[index + 1]
        for order in (range(1, len(tags)), range(len(tags) - 2, -1, -1)):
            for index in order:
                if not tags[index] and self.lexemes[index].kind in _LIKE_DIGITS:
                    tags[index] = tags[index - order.step]
        return tags

    def _is_stray(self, lexeme: Lexeme) -> bool:
        """Whether, alone between two numbers, it is likely to be a digit that was misheard."""
        text = self.final.text[lexeme.start : lexeme.stop].lower()
        return lexeme.kind is Kind.WORD and text not in FILLERS and text.isascii()

    def _words(self, masks: Sequence[Mask]) -> Iterator[Word]:
        """Those under one mask become one."""
        final, bounds = self.final, self._bounds

        def are_apart(before: int, after: int) -> bool:
            return not any(m.start < bounds[before][1] and bounds[after][0] < m.stop for m in masks)

        for indexes in split_when(range(len(bounds)), are_apart):
            first, last = final.words[indexes[0]], final.words[indexes[-1]]
            text = with_masks(final.text, masks, bounds[indexes[0]][0], bounds[indexes[-1]][1])
            yield replace(first, word=text, end=last.end)


def with_masks(text: str, masks: Sequence[Mask], start: int, stop: int) -> str:
    parts = []
    for mask in masks:
        if mask.stop > start and mask.start < stop:
            parts += [text[start : mask.start], mask.tag]
            start = mask.stop
    return "".join([*parts, text[start:stop]])
