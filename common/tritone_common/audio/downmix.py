"""Mixes channels into one, turning over any that would cancel the first."""

import numpy as np

from tritone_common.protocol.audio_format import Samples

_HOPS_PER_SECOND = 64
_MEMORY = 0.98  # from one hop to the next: about a second in all
# Of the two channels' energy. Beyond it, their difference is 6 dB louder than their sum.
_OPPOSED = 0.3


class Downmix:
    """Each hop's polarity comes from the hops before it, so the size of blocks does not matter."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self.shape = channels, sample_rate
        self._hop = sample_rate // _HOPS_PER_SECOND
        self._unmeasured = np.zeros((channels, 0), np.float32)
        self._signs = [1.0] * channels
        self._products, self._energies = [0.0] * channels, [0.0] * channels

    def mix(self, samples: Samples) -> Samples:
        """[samples, channels] gives [samples, 1]."""
        channels, earlier = len(self._signs), self._unmeasured.shape[1]
        audio = np.concatenate([self._unmeasured, samples.T], axis=1)
        measured = audio.shape[1] // self._hop * self._hop
        hops = np.ascontiguousarray(audio[:, :measured]).reshape(channels, -1, self._hop)
        self._unmeasured = audio[:, measured:]
        products, energies = (hops * hops[0]).sum(axis=2).T, np.square(hops).sum(axis=2).T
        signs = [self._signs, *map(self._follow, products.tolist(), energies.tolist())]
        by_sample = np.repeat(np.array(signs, np.float32).T, self._hop, axis=1)
        turned = audio[:, earlier:] * by_sample[:, earlier : audio.shape[1]]
        # One channel at a time: numpy's own sum picks its order by the shape of the block.
        mixed: Samples = sum(turned[1:], turned[0]) / np.float32(channels)
        return mixed[:, None]

    def _follow(self, products: list[float], energies: list[float]) -> list[float]:
        """Take in one hop, and return the signs for the next."""
        self._signs = list(self._signs)
        for each in range(1, len(products)):
            self._products[each] = self._products[each] * _MEMORY + products[each]
            self._energies[each] = self._energies[each] * _MEMORY + energies[0] + energies[each]
            if self._signs[each] * self._products[each] < -_OPPOSED * self._energies[each]:
                self._signs[each] *= -1
        return self._signs
