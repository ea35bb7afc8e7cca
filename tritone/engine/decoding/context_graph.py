"""Tells a search what a token is worth for spelling one of a stream's hotwords.

Each token that matches a phrase earns its bonus, and a shared prefix earns the larger one. A
broken match gives back what it had earned. A whole match keeps it, and matching starts afresh.
"""

import time
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

from tritone_common.hotwords import Hotword, digest, is_long

Phrase = tuple[Sequence[int], float]  # its tokens, and the bonus for each of them


class Prefix:
    """A node of the phrases' trie. It branches when first reached, so a long list opens at once."""

    def __init__(self, phrases: Sequence[Phrase], length: int, earned: float) -> None:
        self._phrases, self._length = phrases, length
        self.earned = earned
        self.is_whole = any(len(tokens) == length for tokens, _ in phrases)

    @cached_property
    def branches(self) -> dict[int, "Prefix"]:
        groups: defaultdict[int, list[Phrase]] = defaultdict(list)
        for phrase in self._phrases:
            if len(phrase[0]) > self._length:
                groups[phrase[0][self._length]].append(phrase)
        return {
            token: Prefix(group, self._length + 1, self.earned + max(bonus for _, bonus in group))
            for token, group in groups.items()
        }


# Where a hypothesis stands: every prefix that its last tokens spell, the longest first.
Match = tuple[Prefix, ...]
NO_MATCH: Match = ()


def at_stake(match: Match) -> float:
    """What an unfinished match has earned, and gives back if it goes no further."""
    return match[0].earned if match else 0.0


class ContextGraph:
    def __init__(self, phrases: Iterable[Phrase]) -> None:
        # An array takes a ninth of the memory of a list of ints.
        self.root = Prefix(
            [(array("I", iter(ids)), bonus) for ids, bonus in phrases if len(ids)], 0, 0.0
        )

    def step(self, match: Match, token: int) -> tuple[float, Match]:
        """The change in a hypothesis's score for taking the token, and where it then stands."""
        prefixes = (prefix.branches.get(token) for prefix in (*match, self.root))
        longer = tuple(prefix for prefix in prefixes if prefix)
        for prefix in longer:
            if prefix.is_whole:
                return prefix.earned - at_stake(match), NO_MATCH
        return at_stake(longer) - at_stake(match), longer


class Speller(ABC):
    """Spells hotwords in one model's tokens. Streams that bring the same list share its graph."""

    def __init__(self) -> None:
        self._graphs = WeakValueDictionary[str, ContextGraph]()

    @abstractmethod
    def phrases(self, hotword: Hotword) -> Iterable[Phrase]:
        """One for each way in which the model may write it."""

    def graph(self, hotwords: Sequence[Hotword]) -> ContextGraph:
        key = digest(hotwords)
        return self._graphs.get(key) or self._graphs.setdefault(key, self._build(hotwords))

    def _build(self, hotwords: Sequence[Hotword]) -> ContextGraph:
        def all_phrases(gives_way: bool) -> Iterator[Phrase]:
            for hotword in hotwords:
                yield from self.phrases(hotword)
                if gives_way:  # or the recognizer would wait 5 ms for the GIL after each operator
                    time.sleep(0)

        return ContextGraph(all_phrases(is_long(hotwords)))


def written_forms(phrase: str) -> set[str]:
    """How a model that has capitals may write a hotword."""
    forms = {phrase, phrase[0].upper() + phrase[1:]}
    if phrase.isupper():  # an acronym, or a list written for a model that knows only capitals
        forms |= {phrase.lower(), phrase.title()}
    return forms
