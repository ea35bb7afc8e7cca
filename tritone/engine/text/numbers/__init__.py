"""Inverse text normalisation: spoken numbers, dates, times and money as they are written.

A wrong figure is far worse than a spelled one, so whatever has two readings stays as spoken.
"""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from tritone.engine.text.numbers import english, mandarin
from tritone.engine.text.words import Word
from tritone_common.transcript.written.rewrites import Rewrite


def write_numbers(words: list[Word]) -> list[Word]:
    text = "".join(word.text for word in words)
    words = list(words)
    rewrites = [*english.rewrites(text), *mandarin.rewrites(text)]
    for rewrite in sorted(rewrites, reverse=True):  # so that earlier offsets stay true
        _apply(rewrite, words)
    return words


def _apply(rewrite: Rewrite, words: list[Word]) -> None:
    """Replace the words that a rewrite touches. The new ones share out their time."""
    offsets = list(accumulate((len(word.text) for word in words), initial=0))
    first, stop = bisect_right(offsets, rewrite.start) - 1, bisect_left(offsets, rewrite.stop)
    spoken = words[first:stop]
    text = "".join(word.text for word in spoken)
    before, after = text[: rewrite.start - offsets[first]], text[rewrite.stop - offsets[first] :]
    if rewrite.text.endswith("."):  # "p.m." at the end of a sentence
        after = after.removeprefix(".")
    text = before + rewrite.text + after
    parts = re.findall(r" ?\S+", text)
    if len(parts) > len(spoken):
        parts = [text]
    shares = pairwise(len(spoken) * index // len(parts) for index in range(len(parts) + 1))
    words[first:stop] = [
        _merge(part, spoken[a:b]) for part, (a, b) in zip(parts, shares, strict=True)
    ]


def _merge(text: str, spoken: list[Word]) -> Word:
    confidences = [word.confidence for word in spoken if word.confidence is not None]
    return Word(text, spoken[0].start, spoken[-1].end, min(confidences, default=None))
