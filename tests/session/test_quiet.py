import numpy as np
import pytest

from tritone_common.audio.decoder import Piece
from tritone_common.session.quiet import STEP, QuietGate


def steps(*levels, channels=1):
    """Noise, with a step at each level in the last channel."""
    noise = np.random.default_rng(0)
    scales = ([[1e-3]] * (channels - 1) + [[level]] for level in levels)
    return [Piece((noise.normal(size=(channels, STEP)) * each).astype("f")) for each in scales]


def passed(pieces):
    gate = QuietGate()
    return {index: out for index, each in enumerate(pieces) if (out := gate.pass_on(each))}


@pytest.mark.parametrize("level", [0, 1e-4, 0.05])
def test_steady_noise_goes_in_few_pieces(level):
    assert len([index for index in passed(steps(*[level] * 200)) if index >= 40]) == 4


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("level", [0, 1e-4, 0.05])
def test_a_rise_goes_at_once_and_so_does_the_pause_after_it(level, channels):
    out = passed(steps(*[level] * 30, 3 * level + 1e-5, *[level] * 20, channels=channels))
    assert 29 not in out
    assert set(range(30, 37)) <= set(out)


def test_audio_is_only_delayed():
    pieces = steps(*np.random.default_rng(1).choice([1e-3, 0.1], 300, p=[0.95, 0.05]))
    pieces[100] = Piece(pieces[100].samples, tag="cut")
    pieces[-1] = Piece(pieces[-1].samples, last=True)
    out = passed(pieces)
    assert (out[100].tag, out[299].last) == ("cut", True)
    given, taken = (np.hstack([each.samples for each in own]) for own in (pieces, out.values()))
    assert np.array_equal(given, taken)
