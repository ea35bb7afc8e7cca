"""Tells a finished turn from a hesitation, with Pipecat's Smart Turn."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from tritone.engine.audio import FRAME_LENGTH, FRAME_SHIFT, SAMPLE_RATE, Frames, Samples, to_samples
from tritone.engine.audio.vad import WINDOW
from tritone.engine.runtime import Runtime

TURN_PAUSE = 7 * WINDOW  # the policy is asked once in each pause, when it is this long
TURN_SAMPLES = to_samples(8)  # the most that it is shown

# Given the end of a segment so far, says whether its turn is over.
EndOfTurn = Callable[[Samples], bool]
TurnModel = Callable[[Samples], float]  # the same, as a probability

_BINS = 80


class SmartTurn:
    def __init__(self, graph: Path) -> None:
        self._session = Runtime().session(graph)

    def __call__(self, samples: Samples) -> float:
        audio = np.pad(samples[-TURN_SAMPLES:], (max(TURN_SAMPLES - len(samples), 0), 0))
        audio = (audio - audio.mean()) / np.sqrt(audio.var() + np.float32(1e-7))
        [answer] = self._session.run(None, {"input_features": _log_mel(audio)[None]})
        return float(answer.item())


def _log_mel(audio: Samples) -> Frames:
    """Whisper's, of shape [bins, frames], in float64 throughout.

    The network's int8 roundings turn a difference of 1e-6 here into another answer, so the
    float32 filterbank of the recognizers is not exact enough to agree with Pipecat.
    """
    padded = np.pad(audio.astype(np.float64), FRAME_LENGTH // 2, "reflect")
    frames = sliding_window_view(padded, FRAME_LENGTH)[:-1:FRAME_SHIFT]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME_LENGTH + 1)[:-1])) ** 2
    decades = np.log10(np.maximum(_slaney_filters() @ power.T, 1e-10))
    features: Frames = ((np.maximum(decades, decades.max() - 8) + 4) / 4).astype(np.float32)
    return features


@cache
def _slaney_filters() -> npt.NDArray[np.float64]:
    """Triangles of equal area, on a scale that is linear up to 1 kHz and then logarithmic."""
    step, nyquist = np.log(6.4) / 27, SAMPLE_RATE / 2
    mels = np.linspace(0, 15 + np.log(nyquist / 1000) / step, _BINS + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(FRAME_LENGTH, 1 / SAMPLE_RATE)
    triangles = sliding_window_view(corners, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])
