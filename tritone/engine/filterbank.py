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
from numpy.lib.stride_tricks import sliding_window_view

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT, NO_SAMPLES, Floats, Frames, Samples


@dataclass(frozen=True, eq=False)
class Filterbank:
    filters: Floats  # [mel bins, FFT size / 2 + 1]
    window: npt.NDArray[np.float64]  # [FRAME_LENGTH], times the sample scale
    floor: float  # the least energy, before the natural logarithm
    preemphasis: float = 0.0  # Kaldi's, which also removes each frame's mean
    lead: int = 0  # samples mirrored in front of the audio
    mirror: Literal["reflect", "symmetric"] = "symmetric"
    trail: int = 0  # samples mirrored behind the audio and its padding
    padding: int = 0  # zeros added when a segment ends

    @property
    def bins(self) -> int:
        return len(self.filters)

    def compute(self, samples: Samples) -> Frames:
        """One frame for each whole window of the samples."""
        if len(samples) < FRAME_LENGTH:
            return np.zeros((0, self.bins), np.float32)
        frames = sliding_window_view(samples.astype(np.float64), FRAME_LENGTH)[::FRAME_SHIFT]
        if self.preemphasis:
            frames = frames - frames.mean(axis=1, keepdims=True)
            frames[:, 1:] -= self.preemphasis * frames[:, :-1]
            frames[:, 0] *= 1 - self.preemphasis
        spectrum = np.fft.rfft(frames * self.window, 2 * (self.filters.shape[1] - 1))
        power = spectrum.real**2 + spectrum.imag**2
        # A BLAS product would round a frame differently depending on the number of frames.
        columns, weights, starts = self._sparse_filters
        energies = np.add.reduceat(power[:, columns] * weights, starts, axis=1)
        return np.asarray(np.log(np.maximum(energies, self.floor)), np.float32, order="C")

    @cached_property
    def _sparse_filters(self) -> tuple[npt.NDArray[np.intp], Floats, npt.NDArray[np.intp]]:
        used = self.filters != 0
        used[:, 0] |= ~used.any(axis=1)  # reduceat cannot sum an empty run
        rows, columns = np.nonzero(used)
        return columns, self.filters[used], np.searchsorted(rows, np.arange(self.bins))


class FrameStream:
    """The frames of one segment, as its audio arrives."""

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
            audio = np.pad(audio, (0, bank.trail), bank.mirror)
        frames = bank.compute(audio)
        self._unframed = audio[len(frames) * FRAME_SHIFT :].copy()
        return frames


def whisper_filterbank(bins: int) -> Filterbank:
    mel = knf.MelBanksOptions()
    mel.num_bins, mel.low_freq, mel.is_librosa = bins, 0, True
    framing = knf.FrameExtractionOptions()
    framing.round_to_power_of_two = False
    return Filterbank(
        filters=np.array(knf.MelBanks(mel, framing).get_matrix(), np.float32),
        window=np.hanning(FRAME_LENGTH + 1)[:-1],
        floor=1e-10,
        lead=FRAME_LENGTH // 2,
        mirror="reflect",
        padding=FRAME_LENGTH,
    )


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
        lead=0 if snip_edges else (FRAME_LENGTH - FRAME_SHIFT) // 2,
        trail=0 if snip_edges else FRAME_LENGTH // 2,
        padding=padding,
    )
