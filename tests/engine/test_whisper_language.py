"""How an unsure detection is settled."""

import numpy as np
import pytest

from tritone.engine.families.whisper.language import Verdict, compared, rival

# Of English, Urdu, Hindi and German.
TOSS_UP, HINDUSTANI = np.log([0.3, 0.35, 0.25, 0.1]), np.log([0.02, 0.37, 0.6, 0.01])


@pytest.mark.parametrize(
    ("probabilities", "chosen", "expected", "other"),
    [
        ([0.3, 0.35, 0.25, 0.1], "ur", None, "en"),
        ([0.3, 0.35, 0.25, 0.1], "ur", "de", "de"),
        ([0.4, 0.3, 0.2, 0.1], "en", None, None),
        ([0.02, 0.95, 0.02, 0.01], "ur", None, None),
    ],
)
def test_the_rival(probabilities, chosen, expected, other):
    assert rival(np.log(probabilities), chosen, expected) == other


@pytest.mark.parametrize(
    ("scores", "chosen", "other", "lead", "winner"),
    [
        (TOSS_UP, "ur", "en", -0.2, "en"),
        (TOSS_UP, "ur", "en", -0.6, "ur"),
        (HINDUSTANI, "hi", "en", -0.2, "hi"),
    ],
)
def test_english_has_a_head_start_only_in_a_toss_up(scores, chosen, other, lead, winner):
    assert compared(scores, Verdict(chosen, False), other, lead, 16_000).language == winner
