"""The recent short-time spectra of a call's channels."""

import numpy as np
import numpy.typing as npt

from tritone_common.protocol.audio_format import Samples

Floats = npt.NDArray[np.float32]

HOP, FRAMES = 256, 4  # 16 ms, and the frames of a block
BLOCK = HOP * FRAMES
DELAYS = 80  # frames, so 1.28 s: calls over the internet have echoes a second late
LOOK_BACK = 40  # frames of a channel that can be compared at any of those delays

_WINDOW = np.hanning(2 * HOP).astype(np.float32)
_FRAME_SAMPLES = HOP * np.arange(FRAMES)[:, None] + np.arange(2 * HOP)
_BAND = slice(6, 120)  # 190 to 3,750 Hz, which any line carries
_BINS = _BAND.stop - _BAND.start
_QUIETEST_NOISE = 1e-4  # a frame's energy at -87 dBFS
_NOISE_BLOCKS, _ENERGY_FRAMES = 48, 512
_PEAK_FLOOR = 0.03  # of the mean bin; codecs fill the valleys below it
_REVERBERATION = 0.7  # what is left after a frame, in a room with an RT60 of 0.6 s


def smoothing(width: int) -> Floats:
    """A matrix that averages each bin with those within `width` of it."""
    near = np.abs(np.subtract.outer(np.arange(_BINS), np.arange(_BINS))) <= width
    matrix: Floats = (near / near.sum(axis=0)).astype(np.float32)
    return matrix


_WITHOUT_ENVELOPE = np.eye(_BINS, dtype=np.float32) - smoothing(10)


class Spectra:
    """Arrays are [channels, frames] or [channels, frames, bins], with the newest frame last.

    It takes one block at a time, so that no rounding depends on the size of a packet.
    """

    def __init__(self, channels: int) -> None:
        shape = channels, DELAYS + LOOK_BACK, _BINS
        self.power = np.zeros(shape, np.float32)
        self.reverberant = np.zeros(shape, np.float32)  # the power, as long as a room could hold it
        # The log spectrum without its envelope, of length 1. A line's filter leaves it alone.
        self.harmonics = np.zeros(shape, np.float32)
        self.energy = np.zeros((channels, _ENERGY_FRAMES), np.float32)
        self.noise = np.full(channels, _QUIETEST_NOISE, np.float32)  # the energy of a quiet frame
        self._levels = np.full((channels, _NOISE_BLOCKS), np.inf, np.float32)
        self._overlap = np.zeros((channels, HOP), np.float32)
        self._silent_frames = 0

    def add(self, block: Samples) -> None:
        """[channels, BLOCK]."""
        self._silent_frames = 0 if block.any() else self._silent_frames + FRAMES
        if self._silent_frames > _ENERGY_FRAMES + FRAMES:  # it holds nothing but zeros
            return
        audio, self._overlap = np.hstack([self._overlap, block]), block[:, -HOP:].copy()
        spectrum = np.fft.rfft(audio[:, _FRAME_SAMPLES] * _WINDOW)[..., _BAND]
        power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
        energy = power.sum(axis=2)
        _append(self.power, power)
        _append(self.energy, energy)
        self._levels = np.hstack([self._levels[:, 1:], energy.mean(axis=1, keepdims=True)])
        self.noise = np.maximum(self._levels.min(axis=1), _QUIETEST_NOISE)

        floor = (_PEAK_FLOOR * energy + self.noise[:, None]) / _BINS
        peaks = np.log1p(power / floor[..., None]) @ _WITHOUT_ENVELOPE
        lengths = np.sqrt(np.square(peaks).sum(axis=2, keepdims=True))
        _append(self.harmonics, peaks / np.maximum(lengths, 1e-6))

        _append(self.reverberant, power)
        for frame in range(-FRAMES, 0):
            fading = _REVERBERATION * self.reverberant[:, frame - 1]
            np.maximum(self.reverberant[:, frame], fading, out=self.reverberant[:, frame])


def _append(history: Floats, frames: Floats) -> None:
    history[:, :-FRAMES] = history[:, FRAMES:]
    history[:, -FRAMES:] = frames
