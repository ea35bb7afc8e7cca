"""Runs Whisper's encoder on little more than the speech, instead of on 30 seconds.

The decoder expects to see the padding up to 30 s, but the padding's encoder output hardly depends
on the speech. So it is computed once, when the model is prepared, and the part of it that lies
behind the speech (the *tail*) is appended. The tail changes slowly, so a few of its vectors stand
for the rest, each with ln(the number it stands for) added to its attention score.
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
    TAIL,
    WINDOW_POSITIONS,
    Spec,
)
from tritone.engine.runtime import Network, Runtime

MARGIN_POSITIONS = 25  # padding that the encoder does see
TAIL_VECTORS = 64

_WINDOW_FRAMES = WINDOW_POSITIONS * FRAMES_PER_POSITION
_SILENCE = -10.0  # log10 of the filterbank's floor
_RANGE = 8.0  # Whisper keeps this many powers of ten below the loudest bin
_USUAL_PADDING = -0.6  # what that makes of the padding behind speech of ordinary loudness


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


def write_tail(folder: Path, spec: Spec) -> None:
    padding = np.full((1, _WINDOW_FRAMES, spec.mel_bins), _USUAL_PADDING, np.float32)
    (states,), _ = Network(Runtime(threads=0), folder / ENCODER).run({"mel": padding})
    np.save(folder / TAIL, states[0])


class Encoder:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self._network = Network(runtime, folder / ENCODER)
        self._tail: Floats = np.load(folder / TAIL)
        self._margin = WINDOW_POSITIONS if spec.full_window else MARGIN_POSITIONS
        self._batches = runtime.gpu is not None

    def window(self, frames: Frames) -> int:
        """The positions that the encoder computes for these frames."""
        return min(_heard(frames) + self._margin, WINDOW_POSITIONS)

    def encode(self, segments: Sequence[Frames]) -> list[Encoded]:
        if self._batches:
            return self._encode_together(segments)
        # One segment fills a core, and alone it is neither padded nor swayed by its companions.
        return [encoded for frames in segments for encoded in self._encode_together([frames])]

    def _encode_together(self, segments: Sequence[Frames]) -> list[Encoded]:
        window = max(map(self.window, segments))
        mel = np.stack([log_mel(frames, window * FRAMES_PER_POSITION) for frames in segments])
        (states,), _ = self._network.run({"mel": mel})
        runs = min(TAIL_VECTORS, WINDOW_POSITIONS - window)
        edges = np.linspace(window, WINDOW_POSITIONS, runs + 1).round().astype(int)
        tail = self._tail[(edges[:-1] + edges[1:]) // 2]
        bias = np.concatenate([np.zeros(window), np.log(np.diff(edges))], dtype=np.float32)
        return [
            Encoded(np.concatenate([fresh, tail]), bias, _heard(frames))
            for fresh, frames in zip(states, segments, strict=True)
        ]


def _heard(frames: Frames) -> int:
    return min(math.ceil(len(frames) / FRAMES_PER_POSITION), WINDOW_POSITIONS)
