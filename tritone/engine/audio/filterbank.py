"""Log-mel features, computed so that no frame depends on how the audio was split.

kaldi-native-fbank supplies the mel filters. The frames go through one numpy FFT, which costs a
quarter of its frame-by-frame extractor.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import kaldi_native_fbank as knf
import numpy as np
import numpy.typing as npt

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT, NO_SAMPLES, Floats, Frames, Samples

_BLOCK = 64  # frames, which stay in the processor's cache from one step to the next
_LEAST_DEVIATION = 1e-5
_WHISPER_RANGE = 8  # it keeps this many powers of ten below the loudest bin


@dataclass(frozen=True, eq=False)
class Filterbank:
    filters: Floats  # [mel bins, FFT size / 2 + 1]
    window: npt.NDArray[np.float64]  # [FRAME_LENGTH], times the sample scale
    floor: float  # the least energy, before the natural logarithm
    floor_is_added: bool = False  # to every energy
    preemphasis: float = 0.0
    removes_mean: bool = False  # of each frame, before the preemphasis
    lead: int = 0  # samples mirrored in front of the audio
    mirror: Literal["reflect", "symmetric", "constant"] = "symmetric"  # the last gives silence
    trail: int = 0  # samples mirrored behind the audio and its padding
    padding: int = 0  # zeros added when a segment ends

    @property
    def bins(self) -> int:
        return len(self.filters)

    def compute(self, samples: Samples) -> Frames:
        """One frame for each whole window of the samples."""
        count = max(0, (len(samples) - FRAME_LENGTH) // FRAME_SHIFT + 1)
        energies = np.empty((count, self.bins), np.float32)
        for first in range(0, count, _BLOCK):
            block = energies[first : first + _BLOCK]
            self._energies(samples[first * FRAME_SHIFT :][: _span(len(block))], block)
        lift = np.add if self.floor_is_added else np.maximum
        np.log(lift(energies, self.floor, out=energies), out=energies)
        return energies

    def with_trail(self, samples: Samples) -> Samples:
        if self.mirror != "constant":
            return np.pad(samples, (0, self.trail), self.mirror)
        decay = self.preemphasis ** np.arange(1, self.trail + 1, dtype=np.float32)
        return np.append(samples, samples[-1] * decay)  # which the preemphasis turns into silence

    def _energies(self, samples: Samples, out: Frames) -> None:
        audio = samples.astype(np.float64)
        frames = _windows(audio)
        padded = np.zeros((len(out), 2 * (self.filters.shape[1] - 1)))
        shaped = padded[:, :FRAME_LENGTH]
        if self.preemphasis:
            # The filter is linear, so it runs once over the audio, and the means follow it.
            kept = 1 - self.preemphasis
            means = frames.sum(axis=1, keepdims=True) / FRAME_LENGTH * self.removes_mean
            firsts = frames[:, 0] * kept
            audio[1:] -= self.preemphasis * audio[:-1]
            np.subtract(frames, kept * means, out=shaped)
            shaped[:, 0] = firsts - kept * means[:, 0]
            shaped *= self.window
        else:
            np.multiply(frames, self.window, out=shaped)
        squares = np.square(np.fft.rfft(padded).view(np.float64).astype(np.float32))
        # A BLAS product would round a frame differently depending on the number of frames.
        columns, weights, starts = self._sparse_filters
        weighted = (squares[:, ::2] + squares[:, 1::2]).take(columns, axis=1)
        weighted *= weights
        np.add.reduceat(weighted, starts, axis=1, out=out)

    @cached_property
    def _sparse_filters(self) -> tuple[npt.NDArray[np.intp], Floats, npt.NDArray[np.intp]]:
        used = self.filters != 0
        used[:, 0] |= ~used.any(axis=1)  # reduceat cannot sum an empty run
        rows, columns = np.nonzero(used)
        return columns, self.filters[used], np.searchsorted(rows, np.arange(self.bins))


def _span(frames: int) -> int:
    return (frames - 1) * FRAME_SHIFT + FRAME_LENGTH


def _windows(audio: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    """A view of the overlapping frames; `sliding_window_view` is slow to set one up."""
    count, size = (len(audio) - FRAME_LENGTH) // FRAME_SHIFT + 1, audio.itemsize
    return np.ndarray((count, FRAME_LENGTH), audio.dtype, audio, strides=(FRAME_SHIFT * size, size))


class FrameStream:
    """The frames of one segment after another, as their audio arrives."""

    def __init__(self, filterbank: Filterbank) -> None:
        self._filterbank = filterbank
        self._unframed = NO_SAMPLES
        self._has_lead = False

    def push(self, samples: Samples, last: bool) -> Frames:
        bank = self._filterbank
        padding = np.zeros(bank.padding if last else 0, np.float32)
        audio = np.concatenate([self._unframed, samples, padding])
        if not self._has_lead and (len(audio) >= FRAME_LENGTH or (last and len(audio))):
            audio = np.pad(audio, (bank.lead, 0), bank.mirror)
            self._has_lead = True
        if last and len(audio):
            audio = bank.with_trail(audio)
        frames = bank.compute(audio)
        self._unframed = NO_SAMPLES if last else audio[len(frames) * FRAME_SHIFT :].copy()
        self._has_lead &= not last
        return frames


def _slaney_filters(bins: int, pads_to_power_of_two: bool) -> Floats:
    mel = knf.MelBanksOptions()
    mel.num_bins, mel.low_freq, mel.is_librosa = bins, 0, True
    framing = knf.FrameExtractionOptions()
    framing.round_to_power_of_two = pads_to_power_of_two
    return np.array(knf.MelBanks(mel, framing).get_matrix(), np.float32)


def nemo_filterbank(bins: int, padding: int = 0) -> Filterbank:
    return Filterbank(
        filters=_slaney_filters(bins, pads_to_power_of_two=True),
        window=np.hanning(FRAME_LENGTH),
        floor=2.0**-24,
        floor_is_added=True,
        preemphasis=0.97,
        lead=FRAME_LENGTH // 2,
        mirror="constant",
        trail=FRAME_LENGTH // 2 - FRAME_SHIFT,  # a frame for each whole shift of the audio
        padding=padding,
    )


def standardized(frames: Frames) -> Frames:
    """Each bin with a mean of 0 and a deviation of 1, as NeMo's models take them."""
    centred: Frames = frames - frames.mean(axis=0)
    deviation = np.sqrt(np.square(centred).sum(axis=0) / max(len(frames) - 1, 1))
    centred /= deviation + _LEAST_DEVIATION
    return centred


def whisper_filterbank(bins: int) -> Filterbank:
    return Filterbank(
        filters=_slaney_filters(bins, pads_to_power_of_two=False),
        window=np.hanning(FRAME_LENGTH + 1)[:-1],
        floor=1e-10,
        lead=FRAME_LENGTH // 2,
        mirror="reflect",
        padding=FRAME_LENGTH,
    )


def whisper_normalized(frames: Frames) -> Frames:
    """Scale a stretch of frames as Whisper does, or each of a batch of them."""
    decades = frames / np.float32(np.log(10))
    loudest = decades.max(axis=(-2, -1), keepdims=True)
    scaled: Frames = (np.maximum(decades, loudest - _WHISPER_RANGE) + 4) / 4
    return scaled


def kaldi_filterbank(
    *,
    window: Literal["povey", "hamming"],
    snip_edges: bool,
    high_freq: float,
    sample_scale: float = 1.0,
    bins: int = 80,
    padding: int = 0,
) -> Filterbank:
    mel = knf.MelBanksOptions()
    mel.num_bins, mel.high_freq = bins, high_freq
    shape = np.hanning(FRAME_LENGTH) ** 0.85 if window == "povey" else np.hamming(FRAME_LENGTH)
    return Filterbank(
        filters=np.array(knf.MelBanks(mel, knf.FrameExtractionOptions()).get_matrix(), np.float32),
        window=shape * sample_scale,
        floor=float(np.finfo(np.float32).eps),
        preemphasis=0.97,
        removes_mean=True,
        lead=0 if snip_edges else (FRAME_LENGTH - FRAME_SHIFT) // 2,
        trail=0 if snip_edges else FRAME_LENGTH // 2,
        padding=padding,
    )
