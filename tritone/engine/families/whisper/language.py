"""Decides which language a segment is in, and where within it the language changes."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import SAMPLE_RATE, Floats, to_samples
from tritone.engine.audio.stretches import Stretch

# Less speech than this never sets a stream's language.
_CONFIDENT_SECONDS = 1.5
_CONFIDENT_PROBABILITY = 0.5
CLEAR_PROBABILITY = 0.9
_CLEAR_LEAD = 0.2
_HEAD_START = 0.3  # of English in a toss-up: other scripts' small tokens are easier to predict
# The log-odds by which a language must beat the one that was expected, by the seconds of speech.
# Single English words on a telephone line reach 3.7 for other languages.
_ODDS_TO_SWITCH = [(_CONFIDENT_SECONDS, 2.0), (0.8, 3.0), (0.0, 5.0)]

CONFIDENT_SAMPLES = to_samples(_CONFIDENT_SECONDS)
SHORTEST_PROBED = to_samples(0.4)


class Verdict(NamedTuple):
    language: str
    sure: bool


def decide(scores: Floats, languages: Sequence[str], samples: int, expected: str | None) -> Verdict:
    """`scores` are the languages' log-probabilities, for so many samples of speech."""
    best, seconds = int(scores.argmax()), samples / SAMPLE_RATE
    if expected:
        needed = next(odds for least, odds in _ODDS_TO_SWITCH if seconds >= least)
        if scores[best] - scores[languages.index(expected)] < needed:
            return Verdict(expected, sure=True)
    is_clear = probability(scores) >= _CONFIDENT_PROBABILITY
    return Verdict(languages[best], is_clear and seconds >= _CONFIDENT_SECONDS)


def rival(scores: Floats, chosen: str, expected: str | None) -> str | None:
    """The language whose reading is to be compared with that of one that is chosen in doubt.

    An accent draws the detection to the speaker's homeland, and most such speech is English.
    """
    usual = expected or "en"
    return usual if usual != chosen and probability(scores) < CLEAR_PROBABILITY else None


def compared(scores: Floats, chosen: Verdict, rival: str, lead: float, samples: int) -> Verdict:
    """`lead` is by how much the rival's reading is the likelier, in mean log-probability."""
    if rival == "en" and probability(scores) < _CONFIDENT_PROBABILITY:
        lead += _HEAD_START
    is_clear = abs(lead) >= _CLEAR_LEAD and samples >= CONFIDENT_SAMPLES
    return Verdict(rival if lead > 0 else chosen.language, is_clear)


def by_stretch(
    scores: Mapping[Stretch, Floats], languages: Sequence[str], expected: Sequence[str | None]
) -> dict[Stretch, Verdict]:
    """Each is expected to be in a language that the segment or its stream is known to have."""
    alone = (decide(own, languages, each.length, None) for each, own in scores.items())
    clear = (
        verdict.language
        for verdict, own in zip(alone, scores.values(), strict=True)
        if verdict.sure and probability(own) >= CLEAR_PROBABILITY
    )
    known = [languages.index(each) for each in (*expected, *clear) if each]
    return {
        each: decide(own, languages, each.length, languages[max(known, key=own.__getitem__)])
        for each, own in scores.items()
    }


def probability(scores: Floats) -> float:
    """Of the likeliest language."""
    return float(1 / np.exp(scores - scores.max(), dtype=np.float64).sum())


def changes(speech: Sequence[Stretch], languages: Sequence[str | None]) -> list[int]:
    """The index of each stretch that begins another language.

    A stretch too brief to have one goes with the neighbour from which the shorter pause parts it.
    """
    known = [index for index, language in enumerate(languages) if language]
    return [
        max(range(earlier + 1, later + 1), key=lambda n: speech[n].first - speech[n - 1].stop)
        for earlier, later in pairwise(known)
        if languages[earlier] != languages[later]
    ]
