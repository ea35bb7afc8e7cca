"""Tells which words of a segment's partials have stopped changing."""

from collections.abc import Sequence

from tritone.engine.text.words import Word

# The confidence that a word needs in the first partial that has it, in the second, and so on.
_LEAST_CONFIDENCE = (0.9, 0.7, 0.5, 0.3, 0.2, 0.0)
_UNTOLD_CONFIDENCE = 0.5  # for a model that gives none


class Stability:
    """For one segment. A word counts only while it and all before it stay as they are."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._repeats: list[int] = []  # of each word: the earlier partials in a row that had it
        self._stable = 0

    def count(self, words: Sequence[Word]) -> int:
        """How many leading words of the next partial are stable. Its last may be cut short."""
        texts, same = [word.text for word in words], 0
        while same < min(len(texts), len(self._texts)) and texts[same] == self._texts[same]:
            same += 1
        self._repeats = [each + 1 for each in self._repeats[:same]] + [0] * (len(texts) - same)
        self._texts, self._stable = texts, min(self._stable, same)
        while self._stable < len(words) - 1 and self._is_sure(words, self._stable):
            self._stable += 1
        return self._stable

    def _is_sure(self, words: Sequence[Word], index: int) -> bool:
        confidence = words[index].confidence
        least = _LEAST_CONFIDENCE[min(self._repeats[index], len(_LEAST_CONFIDENCE) - 1)]
        return (_UNTOLD_CONFIDENCE if confidence is None else confidence) >= least
