"""Reads a long live segment in overlapping windows, so that no reading has to take in all of it.

The windows lie on a fixed grid from the start of the speech. So each can be read as soon as it is
whole, and the final is the same whenever that was.
"""

from collections.abc import Sequence

from tritone.engine.audio import FRAME_RATE
from tritone.engine.families.fastconformer.decoding import Excerpt
from tritone.engine.text.symbols import WORD_START
from tritone.engine.types import Token

_WINDOW = 10 * FRAME_RATE
_OVERLAP = 240  # a whole number of the encoder's frames, as the window is
_SAME_WORD_SECONDS = 0.25  # the most by which two readings of a word differ in time


def windows(whole: Excerpt) -> list[Excerpt]:
    """All but the last are whole."""
    firsts = range(whole.first, max(whole.stop - _OVERLAP, whole.first + 1), _WINDOW - _OVERLAP)
    return [whole._replace(first=first, stop=min(first + _WINDOW, whole.stop)) for first in firsts]


def splice(
    earlier: Sequence[Token], later: Sequence[Token], window: Excerpt, symbols: Sequence[str]
) -> list[Token]:
    """Join the text so far and that of the next window.

    Each reading is poorest at its own edge, so they change over near the middle of the overlap:
    at a word that both have, or else by time.
    """
    middle = (window.first + _OVERLAP / 2) / FRAME_RATE
    ours, theirs = (
        {n: each.start or 0 for n, each in enumerate(tokens) if WORD_START in symbols[each.id]}
        for tokens in (earlier, later)
    )
    shared = [
        (abs(time - middle) + abs(time - other), stop, first)
        for stop, time in ours.items()
        for first, other in theirs.items()
        if abs(time - other) < _SAME_WORD_SECONDS and earlier[stop].id == later[first].id
    ]
    if shared:
        _, stop, first = min(shared)
    else:
        stop = next((n for n, time in ours.items() if time >= middle), len(earlier))
        first = next((n for n, time in theirs.items() if time >= middle), len(later))
    return [*earlier[:stop], *later[first:]]
