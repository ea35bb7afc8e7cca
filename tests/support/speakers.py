"""A stand-in for a speaker model, and two synthetic voices that it can tell apart.

The second voice is the bundled clip with a steady hiss above 6 kHz. The model measures how much
the highest mel bins vary, which the hiss keeps them from doing.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from tests.support.audio import RATE, read

_VOICE = """
    first = Constant <value = int64[1] {72}> ()
    stop = Constant <value = int64[1] {78}> ()
    axis = Constant <value = int64[1] {2}> ()
    high = Slice (frames, first, stop, axis)
    means = ReduceMean <axes = [1]> (high)
    centred = Sub (high, means)
    distances = Abs (centred)
    spread = ReduceMean <axes = [1], keepdims = 0> (distances)
    weights = Constant <value = float[6, 2] {5, 0, 5, 0, 5, 0, 5, 0, 5, 0, 5, 0}> ()
    bias = Constant <value = float[2] {0, 36}> ()
    scores = Gemm (spread, weights, bias)
    %s = Softmax (scores)
"""
_GRAPHS = {
    "3d-speaker": "(float[N, T, 80] x) => (float[N, 2] embedding) { frames = Identity (x)"
    + _VOICE % "embedding",
    "wespeaker": "(float[N, T, 80] feats) => (float[N, 2] embs) { frames = Identity (feats)"
    + _VOICE % "embs",
    "nemo": "(float[N, 80, T] audio_signal, int64[N] length)"
    " => (float[N, 6] logits, float[N, 2] embs)"
    "{ frames = Transpose <perm = [0, 2, 1]> (audio_signal)"
    + _VOICE % "embs"
    + "logits = Identity (spread)",
}


def write_speaker_model(path: Path, kind: str = "3d-speaker", **metadata: str) -> Path:
    header = '<ir_version: 8, opset_import: ["" : 13]> speakers'
    model = onnx.parser.parse_model(f"{header} {_GRAPHS[kind]} }}")
    given = {"framework": kind, "sample_rate": "16000", "output_dim": "2"} | metadata
    onnx.helper.set_model_props(model, {name: value for name, value in given.items() if value})
    onnx.save(model, path)
    return path


def voice(number):
    """The bundled clip, as speaker 0 or 1 says it."""
    clip = read()
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(0, 0.08, len(clip)))
    spectrum[np.fft.rfftfreq(len(clip), 1 / RATE) < 6_000] = 0
    return (clip + number * np.fft.irfft(spectrum, len(clip))).astype(np.float32)


def conversation(*numbers):
    """Each turn is the clip without the silence around it, so only the speaker ends a final."""
    return np.concatenate([voice(number)[: int(7.2 * RATE)] for number in numbers])
