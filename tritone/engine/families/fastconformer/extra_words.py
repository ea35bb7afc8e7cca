"""Finds the words that a transducer adds to what was said."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean

import numpy as np

from tritone.engine.audio import FRAME_RATE
from tritone.engine.families.fastconformer.decoding import Excerpt
from tritone.engine.families.fastconformer.spec import FRAME_SECONDS
from tritone.engine.text.words import is_punctuation, word_starts
from tritone.engine.types import Token

_LOOP_ROUNDS, _LOOP_TOKENS = 3, 8  # on one frame; a figure's zeros are fewer
_DOUBTFUL_LOGPROB = math.log(0.45)
_ENDING_FRAMES = 5 * FRAME_RATE
_QUIET_FRAMES = 50


def without_stutter(tokens: Sequence[Token], pieces: Sequence[bytes]) -> list[Token]:
    """The search can emit a word again and again on one frame, and then once more on the next."""
    bounds = pairwise([*word_starts(pieces), len(tokens)])
    words = [_without_loops(tokens[first:stop], pieces[first:stop]) for first, stop in bounds]
    kept = [word for word, following in pairwise(words) if not _is_said_again(word, following)]
    return [token for word in (*kept, *words[-1:]) for token in word]


def ends_in_doubt(tokens: Sequence[Token], pieces: Sequence[bytes]) -> bool:
    """Whether the text just stops, after an unlikely word."""
    starts = word_starts(pieces)
    if len(starts) < 2 or is_punctuation(pieces[-1].decode(errors="replace")):
        return False
    return fmean(each.logprob or 0 for each in tokens[starts[-1] :]) < _DOUBTFUL_LOGPROB


def ending_behind_silence(whole: Excerpt) -> Excerpt:
    """Speech that begins at once sounds like a clip from a longer sentence, and is given more."""
    frames = whole.frames[max(whole.first, whole.stop - _ENDING_FRAMES) : whole.stop]
    quiet = np.tile(frames.min(axis=0), (_QUIET_FRAMES, 1))
    padded = np.concatenate([quiet, frames, quiet[: _QUIET_FRAMES // 2]])
    return Excerpt(padded, 0, len(padded), whole.beam)


def _without_loops(word: Sequence[Token], pieces: Sequence[bytes]) -> list[Token]:
    """Digits that go round on one frame are kept once."""
    kept: list[Token] = []
    marked = zip(word, map(bytes.isdigit, pieces), strict=True)
    for (_, are_digits), run in groupby(marked, lambda each: (each[0].start, each[1])):
        own = [token for token, _ in run]
        ids = [each.id for each in own]
        may_loop = are_digits and len(ids) >= _LOOP_TOKENS
        periods = range(1, len(ids) // _LOOP_ROUNDS + 1) if may_loop else ()
        kept += own[: next((n for n in periods if ids[n:] == ids[:-n]), len(ids))]
    return kept


def _is_said_again(word: Sequence[Token], following: Sequence[Token]) -> bool:
    """Nobody says a word twice within a frame."""
    is_at_once = (following[0].start or 0) - (word[0].start or 0) < 1.5 * FRAME_SECONDS
    return (
        is_at_once
        and [each.id for each in word] == [each.id for each in following][: len(word)]
        and len(following) <= len(word) + 1
    )
