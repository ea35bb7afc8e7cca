"""Runs Whisper's encoder on little more than the speech, instead of on 30 seconds.

Whisper expects to see the padding up to 30 s, and goes astray without it. But the padding changes
slowly, so a few evenly spread positions (the *tail*) stand for all of it, each with ln(the number
it stands for) added to the attention paid to it, in the encoder and in the decoder.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats, Frames
from tritone.engine.families.whisper.spec import (
    ENCODER,
    FRAMES_PER_POSITION,
    WINDOW_POSITIONS,
    Spec,
)
from tritone.engine.runtime import Network, Runtime

MARGIN_POSITIONS = 25  # padding that is encoded in full
TAIL_POSITIONS = 64

_CONVOLUTION_REACH = 2  # positions
_SILENCE = -10.0  # log10 of the filterbank's floor
_RANGE = 8.0  # Whisper keeps this many powers of ten below the loudest bin


@dataclass(frozen=True)
class Encoded:
    states: Floats  # [positions, width]
    bias: Floats  # [positions], added to the attention scores
    heard: int  # the first positions, which hold the audio


def log_mel(frames: Frames, length: int) -> Floats:
    """Whisper's scaling of the filterbank's natural logarithms, padded with silence."""
    mel = np.full((length, frames.shape[1]), _SILENCE, np.float32)
    mel[: len(frames)] = frames[:length] / np.float32(math.log(10))
    return np.asarray((np.maximum(mel, mel.max() - _RANGE) + 4) / 4, np.float32)


class Encoder:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self._network = Network(runtime, folder / ENCODER)
        self._margin = WINDOW_POSITIONS if spec.full_window else MARGIN_POSITIONS
        self._batches = runtime.gpu is not None

    def window(self, frames: Frames) -> int:
        """The positions that the encoder computes for these frames."""
        return min(_heard(frames) + self._margin, WINDOW_POSITIONS)

    def encode(self, segments: Sequence[Frames]) -> list[Encoded]:
        if self._batches:
            return self._encode_together(segments)
        # One segment fills a core, and alone it is neither padded nor swayed by its companions.
        # The int8 graph counts on that: its scales span the whole call.
        return [encoded for frames in segments for encoded in self._encode_together([frames])]

    def _encode_together(self, segments: Sequence[Frames]) -> list[Encoded]:
        window = max(map(self.window, segments))
        runs = min(TAIL_POSITIONS, WINDOW_POSITIONS - window)
        edges = np.linspace(window, WINDOW_POSITIONS, runs + 1).round().astype(np.int64)
        positions = np.concatenate([np.arange(window), (edges[:-1] + edges[1:]) // 2])
        bias = np.concatenate([np.zeros(window), np.log(np.diff(edges))], dtype=np.float32)
        # All of the tail starts from the first position behind the window, which is pure padding.
        length = min(window + _CONVOLUTION_REACH, WINDOW_POSITIONS) * FRAMES_PER_POSITION
        inputs = {
            "mel": np.stack([log_mel(frames, length) for frames in segments]),
            "sources": np.minimum(positions, window),
            "positions": positions,
            "bias": bias[:, None],
        }
        (states,), _ = self._network.run(inputs)
        return [
            Encoded(row, bias, _heard(each)) for row, each in zip(states, segments, strict=True)
        ]


def _heard(frames: Frames) -> int:
    return min(math.ceil(len(frames) / FRAMES_PER_POSITION), WINDOW_POSITIONS)
