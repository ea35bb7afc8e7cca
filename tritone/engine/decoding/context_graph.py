"""Tells a search what a token is worth for spelling one of a stream's hotwords.

Each token that matches a phrase earns its bonus, and a shared prefix earns the larger one. A
broken match gives back what it had earned. A whole match keeps it, and matching starts afresh.

In a *capped* graph a match earns back most of what its tokens have cost, and little more. A hotword
then beats a word that sounds like it, but gains next to nothing by being written once more, or in
more tokens.
"""

import time
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from tritone.engine.types import Token
from tritone_common.protocol.hotwords import Hotword, is_long

Phrase = tuple[Sequence[int], float]  # its tokens, and the bonus for each of them

# In a capped graph, for a bonus of 1: what a match gains, and the share of its cost that it keeps.
_HEAD_START, _COST_LEFT = 0.33, 0.4


class Prefix:
    """A node of the phrases' trie. It branches when first reached, so a long list opens at once."""

    def __init__(self, phrases: Sequence[Phrase], length: int, earned: float) -> None:
        self._phrases, self.length = phrases, length
        self.earned = earned
        self.is_whole = any(len(tokens) == length for tokens, _ in phrases)

    @cached_property
    def branches(self) -> dict[int, "Prefix"]:
        groups: defaultdict[int, list[Phrase]] = defaultdict(list)
        for phrase in self._phrases:
            if len(phrase[0]) > self.length:
                groups[phrase[0][self.length]].append(phrase)
        return {
            token: Prefix(group, self.length + 1, self.earned + max(bonus for _, bonus in group))
            for token, group in groups.items()
        }


class Progress(NamedTuple):
    prefix: Prefix
    cost: float = 0.0  # minus the log-probability of its tokens
    earned: float = 0.0


# Where a hypothesis stands: every prefix that its last tokens spell, the longest first.
Match = tuple[Progress, ...]
NO_MATCH: Match = ()


def at_stake(match: Match) -> float:
    """What an unfinished match has earned, and gives back if it goes no further."""
    return match[0].earned if match else 0.0


class ContextGraph:
    def __init__(self, phrases: Iterable[Phrase], is_capped: bool = False) -> None:
        # An array takes a ninth of the memory of a list of ints.
        spelled = [(array("I", iter(ids)), bonus) for ids, bonus in phrases if len(ids)]
        self._root, self._is_capped = Progress(Prefix(spelled, 0, 0.0)), is_capped

    def continues(self, match: Match, token: int) -> bool:
        return any(token in each.prefix.branches for each in (*match, self._root))

    def step(self, match: Match, token: int, logprob: float = 0.0) -> tuple[float, Match]:
        """The change in a hypothesis's score for taking the token, and where it then stands."""
        longer = tuple(
            self._progress(prefix, each.cost - logprob)
            for each in (*match, self._root)
            if (prefix := each.prefix.branches.get(token))
        )
        for each in longer:
            if each.prefix.is_whole:
                return each.earned - at_stake(match), NO_MATCH
        return at_stake(longer) - at_stake(match), longer

    def earned_by(self, tokens: Iterable[Token]) -> float:
        """By the whole matches among them."""
        total, match = 0.0, NO_MATCH
        for token in tokens:
            gain, match = self.step(match, token.id, token.logprob or 0)
            total += gain
        return total - at_stake(match)

    def _progress(self, prefix: Prefix, cost: float) -> Progress:
        if not self._is_capped:
            return Progress(prefix, cost, prefix.earned)
        bonus = prefix.earned / prefix.length
        most = _HEAD_START * bonus + max(1 - _COST_LEFT / bonus, 0) * cost
        return Progress(prefix, cost, min(prefix.earned, most))


class PhraseTokenizer(ABC):
    """Spells hotwords in one model's tokens. Streams that bring the same list share its graph."""

    is_capped = True

    def __init__(self) -> None:
        self._graphs = WeakValueDictionary[tuple[Hotword, ...], ContextGraph]()

    @abstractmethod
    def phrases(self, hotword: Hotword) -> Iterable[Phrase]:
        """One for each way in which the model may write it."""

    def graph(self, hotwords: Sequence[Hotword]) -> ContextGraph:
        key = tuple(hotwords)
        return self._graphs.get(key) or self._graphs.setdefault(key, self._build(hotwords))

    def _build(self, hotwords: Sequence[Hotword]) -> ContextGraph:
        def all_phrases(gives_way: bool) -> Iterator[Phrase]:
            for hotword in hotwords:
                yield from self.phrases(hotword)
                if gives_way:  # or the recognizer would wait 5 ms for the GIL after each operator
                    time.sleep(0)

        return ContextGraph(all_phrases(is_long(hotwords)), self.is_capped)


def written_forms(phrase: str) -> set[str]:
    """How a model that has capitals may write a hotword."""
    forms = {phrase, phrase[0].upper() + phrase[1:]}
    if phrase.isupper():  # an acronym, or a list written for a model that knows only capitals
        forms |= {phrase.lower(), phrase.title()}
    return forms
