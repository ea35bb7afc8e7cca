"""Finds the full scale of samples whose type does not tell it.

Programs often store 16-bit values as floats, or as numpy's 64-bit integers, without scaling them.
"""

import numpy as np

from tritone_common.protocol.audio_format import Samples, check_finite

_OVERSHOOT = 2.0  # floats up to this are at the usual scale, and are clipped
_LOUDEST_FLOAT = 64.0  # a float recorder can come this far above full scale
_INTEGER_SCALES = np.exp2([15, 23, 31, 63], dtype=np.float32)


class Scaler:
    """Follows one stream. A sample's scale depends only on the samples up to it."""

    def __init__(self) -> None:
        self._all_whole = True
        self._peak = np.float32(0)
        self._last = np.zeros(1, np.float32)

    def scale(self, samples: Samples) -> Samples:
        """Takes and gives [samples, channels]."""
        check_finite(samples)
        if not len(samples):
            return samples
        levels = np.abs(samples).max(axis=1)
        before, self._last = self._last, levels[-1:]
        if not self._all_whole and max(self._peak, levels.max()) <= _OVERSHOOT:
            return samples
        # A peak takes two samples in a row, so that a click does not silence all that follows.
        sustained = np.minimum(levels, np.concatenate([before, levels[:-1]]))
        peaks = np.maximum(np.maximum.accumulate(sustained), self._peak)
        is_whole = (samples == np.rint(samples)).all(axis=1)
        all_whole = np.logical_and.accumulate(is_whole) & self._all_whole
        self._peak, self._all_whole = peaks[-1], bool(all_whole[-1])
        peaks = np.maximum(peaks, levels)
        integer_scales = _INTEGER_SCALES[np.searchsorted(_INTEGER_SCALES[:-1] * _OVERSHOOT, peaks)]
        float_scales = np.where(peaks > _OVERSHOOT, peaks, np.float32(1))
        scales = np.where(all_whole | (peaks > _LOUDEST_FLOAT), integer_scales, float_scales)
        scaled: Samples = samples / scales[:, None]
        return scaled
