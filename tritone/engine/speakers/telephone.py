"""Tells telephone speech, on which voices are more alike, and what else sets two callers apart."""

import numpy as np

from tritone.engine.audio import Floats, Samples
from tritone.engine.speakers.spec import Spec
from tritone_common.protocol.node_protocol import LINE_BANDS

_SPEECH_BINS, _BINS_ABOVE_THE_TELEPHONE = slice(20, 55), slice(66, 76)  # 0.7-3.2 and 4.9-7 kHz
_NARROWBAND_FALL = 2.5  # bels, from the one to the other
_LINE_BINS = slice(2, 58)  # up to 3.6 kHz
_QUIETEST_SPEECH = 0.01  # of the loudest frame's power
_LEVEL, _NOISE = 0.1, 0.01
_FILTERBANK = Spec("3d-speaker").filterbank  # the others' windows and floors would hide that fall


def is_narrowband(samples: Samples) -> bool:
    """By the mean power. The mean of its logarithm would be that of the pauses."""
    levels = np.log10(_power(samples).mean(axis=0))
    fall = levels[_SPEECH_BINS].mean() - levels[_BINS_ABOVE_THE_TELEPHONE].mean()
    return bool(fall > _NARROWBAND_FALL)


def line(samples: Samples) -> tuple[float, ...]:
    """The speech's mean spectrum. A handset and its line shape it, and embeddings ignore that."""
    bands = _power(samples)[:, _LINE_BINS].reshape(-1, LINE_BANDS, 4).mean(axis=2)
    frames = bands.sum(axis=1)
    levels = np.log10(bands[frames >= _QUIETEST_SPEECH * frames.max()]).mean(axis=0)
    return tuple(round(float(each), 2) for each in levels - 2 * np.log10(_gain(samples)))


def with_noise(samples: Samples, seed: int) -> Samples:
    """A model takes a line's quiet parts for a trait of every voice on it. Noise covers them."""
    noise = np.random.default_rng(seed).standard_normal(len(samples), np.float32)
    noisy: Samples = samples * _gain(samples) + np.float32(_NOISE) * noise
    return noisy


def _power(samples: Samples) -> Floats:
    """[frames, bins], at one level, or quiet audio would sink into the filterbank's floor."""
    power: Floats = np.exp(_FILTERBANK.compute(samples * _gain(samples)))
    return power


def _gain(samples: Samples) -> np.float32:
    return np.float32(_LEVEL / max(samples.std(), 1e-6))
