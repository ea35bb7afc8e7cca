"""Mixes down and resamples, continuously: the output does not depend on the size of the blocks."""

import math
from fractions import Fraction

import numpy as np
import soxr

from tritone_common.audio.downmix import Downmix
from tritone_common.protocol.audio_format import (
    SAMPLE_RATE,
    AudioError,
    Block,
    Samples,
    check_finite,
    check_shape,
)


class Converter:
    """Takes blocks at any rate and gives [samples, channels] at 16 kHz, in [-1, 1]."""

    def __init__(self, split_channels: bool, longest_seconds: float = math.inf) -> None:
        self.channels = None if split_channels else 1
        self._split_channels, self._longest_seconds = split_channels, longest_seconds
        self._sample_rate = SAMPLE_RATE
        self._downmix: Downmix | None = None
        self._resampler: soxr.ResampleStream | None = None
        self._taken = 0  # by the present resampler
        self._owed = Fraction()  # output that rounding has held back, or given early
        self.samples_given = 0

    def check_length(self, seconds: float) -> None:
        if seconds > self._longest_seconds:
            most = self._longest_seconds
            limit = f"{most / 3600:g} hours; send it in parts" if most >= 3600 else f"{most:g} s"
            raise AudioError(f"the audio is longer than {limit}", "too_large")

    def convert(self, block: Block) -> Samples:
        self.check_length(self.samples_given / SAMPLE_RATE)
        samples = self._mix(block)
        if block.sample_rate == self._sample_rate:
            return self._resample(samples)
        tail = self.flush()
        self._sample_rate = block.sample_rate
        return np.concatenate([tail, self._resample(samples)])

    def flush(self) -> Samples:
        """Give up the audio that the resampler still holds."""
        nothing = np.zeros((0, self.channels or 1), np.float32)
        if self._resampler is None:
            return nothing
        tail = self._resampler.resample_chunk(nothing, last=True)
        # Each flush rounds its length. Make up for that, or many of them would shift the clock.
        self._owed += Fraction(self._taken * SAMPLE_RATE, self._sample_rate)
        length = max(round(self._owed), 0)
        self._resampler, self._taken = None, 0
        return self._give(np.pad(tail[:length], ((0, max(length - len(tail), 0)), (0, 0))))

    def _mix(self, block: Block) -> Samples:
        channels = block.samples.shape[1]
        check_shape(block.sample_rate, channels)
        check_finite(block.samples)
        samples = np.clip(block.samples, -1, 1)
        if self._split_channels:
            if self.channels not in (None, channels):
                raise AudioError(f"the audio changes from {self.channels} channels to {channels}")
            self.channels = channels
        elif channels > 1:
            if not self._downmix or self._downmix.shape != (channels, block.sample_rate):
                self._downmix = Downmix(channels, block.sample_rate)
            return self._downmix.mix(samples)
        return samples

    def _resample(self, samples: Samples) -> Samples:
        if self._sample_rate == SAMPLE_RATE:
            self.samples_given += len(samples)
            return samples
        if self._resampler is None:
            self._resampler = soxr.ResampleStream(self._sample_rate, SAMPLE_RATE, self.channels)
        self._taken += len(samples)
        return self._give(self._resampler.resample_chunk(np.ascontiguousarray(samples)))

    def _give(self, resampled: Samples) -> Samples:
        self._owed -= len(resampled)
        self.samples_given += len(resampled)
        return np.clip(resampled, -1, 1)

    def finish(self, whole_file: bool) -> Samples:
        tail = self.flush()
        if whole_file and not self.samples_given:
            raise AudioError("the file holds no audio")
        return tail
