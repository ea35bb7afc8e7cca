"""The recent short-time spectra of a call's channels."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from tritone_common.protocol.audio_format import Samples

Floats = npt.NDArray[np.float32]

HOP, FRAMES = 256, 4  # 16 ms, and the frames of a block
BLOCK = HOP * FRAMES
DELAYS = 80  # frames, so 1.28 s: calls over the internet have echoes a second late
LOOK_BACK = 40  # frames of a channel that can be compared at any of those delays

_WINDOW = np.hanning(2 * HOP).astype(np.float32)
_KEPT_FRAMES = DELAYS + LOOK_BACK
_MOST_BLOCKS = 32  # worked out together
_BAND = slice(6, 120)  # 190 to 3,750 Hz, which any line carries
_BINS = _BAND.stop - _BAND.start
_QUIETEST_NOISE = 1e-4  # a frame's energy at -87 dBFS
_NOISE_BLOCKS, _ENERGY_FRAMES = 48, 512
_PEAK_FLOOR = 0.03  # of the mean bin; codecs fill the valleys below it
_REVERBERATION = 0.7  # what is left after a frame, in a room with an RT60 of 0.6 s
_RINGING_FRAMES = 32  # after which it is 50 dB down


def smoothing(width: int) -> Floats:
    """A matrix that averages each bin with those within `width` of it."""
    near = np.abs(np.subtract.outer(np.arange(_BINS), np.arange(_BINS))) <= width
    matrix: Floats = (near / near.sum(axis=0)).astype(np.float32)
    return matrix


_WITHOUT_ENVELOPE = np.eye(_BINS, dtype=np.float32) - smoothing(10)


class _History:
    """The last frames of each channel, followed by those that are yet to be shown."""

    def __init__(self, channels: int, frames: int, *bins: int) -> None:
        self._frames, self._stop = frames, frames
        self._all = np.zeros((channels, 3 * frames, *bins), np.float32)

    def extend(self, new: Floats) -> Floats:
        """Returns the frames that were shown so far and the new ones, end to end."""
        if self._stop + new.shape[1] > self._all.shape[1]:
            self._all[:, : self._frames] = self._all[:, self._stop - self._frames : self._stop]
            self._stop = self._frames
        first, self._stop = self._stop - self._frames, self._stop + new.shape[1]
        self._all[:, first + self._frames : self._stop] = new
        return self._all[:, first : self._stop]


class Spectra:
    """Arrays are [channels, frames] or [channels, frames, bins], with the newest frame last.

    Every block is worked out alike, so that no rounding depends on the size of a packet.
    """

    power: Floats
    reverberant: Floats  # the power, as long as a room could hold it
    harmonics: Floats  # the log spectrum without its envelope, of length 1; no filter changes it
    energy: Floats
    # Of each channel: the energy of a quiet frame, of the last block, of its loudest frame, and of
    # the loudest frame that could have an echo in that block.
    noise: list[float]
    total: list[float]
    peak: list[float]
    recent_peak: list[float]

    def __init__(self, channels: int) -> None:
        self._histories = [_History(channels, _KEPT_FRAMES, _BINS) for _ in range(3)]
        self._energies = _History(channels, _ENERGY_FRAMES)
        self._levels = np.full((channels, _NOISE_BLOCKS - 1), np.inf, np.float32)
        self._overlap = np.zeros((channels, HOP), np.float32)

    def blocks(self, audio: Samples) -> Iterator[Samples]:
        """Yield each block of [channels, samples], while the attributes describe it."""
        for first in range(0, audio.shape[1], _MOST_BLOCKS * BLOCK):
            yield from self._blocks(audio[:, first : first + _MOST_BLOCKS * BLOCK])

    def _blocks(self, audio: Samples) -> Iterator[Samples]:
        channels, count = len(audio), audio.shape[1] // BLOCK
        joined, self._overlap = np.hstack([self._overlap, audio]), audio[:, -HOP:].copy()
        hops = joined.reshape(channels, -1, HOP)
        frames = np.concatenate([hops[:, :-1], hops[:, 1:]], axis=2) * _WINDOW
        spectrum = np.fft.rfft(frames)[..., _BAND]
        power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
        energy = power.sum(axis=2)
        by_block = energy.reshape(channels, count, FRAMES)
        levels = np.hstack([self._levels, by_block.mean(axis=2)])
        self._levels = levels[:, count:]
        noise = np.maximum(_running(np.minimum, levels, _NOISE_BLOCKS), _QUIETEST_NOISE)

        powers = self._histories[0].extend(power)
        ringing = _ringing(powers[:, 1 - _RINGING_FRAMES - power.shape[1] :])
        reverberant = self._histories[1].extend(ringing)
        harmonics = self._histories[2].extend(_harmonics(power, by_block, noise))
        energies = self._energies.extend(energy)
        recent = _running(np.maximum, energies[:, -DELAYS - energy.shape[1] :], DELAYS + FRAMES)
        figures = np.array([noise, by_block.sum(axis=2), by_block.max(axis=2), recent[:, ::FRAMES]])
        for index, own in enumerate(figures.transpose(2, 0, 1).tolist()):
            self.noise, self.total, self.peak, self.recent_peak = own
            first = (index + 1) * FRAMES
            kept = np.s_[:, first : first + _KEPT_FRAMES]
            self.power, self.reverberant = powers[kept], reverberant[kept]
            self.harmonics = harmonics[kept]
            self.energy = energies[:, first : first + _ENERGY_FRAMES]
            yield audio[:, index * BLOCK : (index + 1) * BLOCK]


def _harmonics(power: Floats, energy: Floats, noise: Floats) -> Floats:
    """`energy` is [channels, blocks, frames], and `noise` [channels, blocks]."""
    floor = (_PEAK_FLOOR * energy + noise[..., None]) / _BINS
    # A product for each block, since BLAS rounds by the number of rows.
    peaks = np.log1p(power.reshape(*energy.shape, -1) / floor[..., None]) @ _WITHOUT_ENVELOPE
    lengths = np.sqrt(np.square(peaks).sum(axis=3, keepdims=True))
    harmonics: Floats = (peaks / np.maximum(lengths, 1e-6)).reshape(power.shape)
    return harmonics


def _ringing(power: Floats) -> Floats:
    """Each frame with what is left of the `_RINGING_FRAMES` up to it, by doubling their span."""
    span = 1
    while span < _RINGING_FRAMES:
        power = np.maximum(power[:, span:], power[:, :-span] * np.float32(_REVERBERATION**span))
        span *= 2
    return power


def _running(extreme: np.ufunc, values: Floats, width: int) -> Floats:
    running: Floats = extreme.reduce(sliding_window_view(values, width, axis=1), axis=2)
    return running
