"""Rebuilds Silero's graph with matrix products over all the windows of a call.

The published graph convolves each window by itself, and takes three times as long.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from tritone.engine.audio import Floats
from tritone.engine.audio.vad import CONTEXT, STATE, WINDOW
from tritone.engine.onnx_tools.builder import Graph

_HOP = 128  # half of a spectrum's samples
_SPECTRA = 4  # in a window


def rebuild(published: onnx.ModelProto) -> onnx.ModelProto:
    """The same inputs and outputs, from the same weights."""
    weights = {each.name: numpy_helper.to_array(each) for each in published.graph.initializer}
    [lstm] = (node for node in published.graph.node if node.op_type == "LSTM")
    net = Graph()
    x = _magnitudes(net, net.input("input", np.float32, ["windows", CONTEXT + WINDOW]), weights)
    length = _SPECTRA
    for index, stride in enumerate((1, 2, 2, 1)):
        kernel, bias = (weights[f"encoder.{index}.{part}"] for part in ("weight", "bias"))
        x = net.op("Relu", net.op("Add", _convolve(net, x, kernel, length, stride), bias))
        length = -(-length // stride)
    state = [net.input(name, np.float32, STATE) for name in "hc"]
    learned = [weights[name] for name in lstm.input[1:4]]
    x, h, c = net.ops("LSTM", 3, x, *learned, "", *state, hidden_size=STATE[-1])
    x = net.op("MatMul", net.op("Relu", x), weights["output.weight"][0])
    speech = net.op("Reshape", net.op("Sigmoid", net.op("Add", x, weights["output.bias"])), [-1])
    return net.model({"speech_probs": speech, "hn": h, "cn": c})


def _magnitudes(net: Graph, windows: str, weights: Mapping[str, Floats]) -> str:
    """[windows, samples] gives [windows, spectra, frequencies]."""
    padding = (_SPECTRA + 1) * _HOP - CONTEXT - WINDOW
    hops = net.op("Pad", windows, [0, 0, 0, padding], mode="reflect")
    pairs = net.op("Gather", net.op("Reshape", hops, [0, -1, _HOP]), _runs(_SPECTRA, 2), axis=1)
    frames = net.op("Reshape", pairs, [0, _SPECTRA, -1])
    real, imaginary = (
        net.op("MatMul", frames, basis.T)
        for basis in np.split(weights["stft.forward_basis_buffer"][:, 0], 2)
    )
    squares = (net.op("Mul", part, part) for part in (real, imaginary))
    return net.op("Sqrt", net.op("Add", *squares))


def _convolve(net: Graph, x: str, kernel: Floats, length: int, stride: int) -> str:
    """[windows, length, channels] by a kernel of [outputs, channels, 3], padded with zeros."""
    taps = _runs(length, 3)[::stride]
    used = ((taps > 0) & (taps <= length)).any(axis=0)  # the others only ever meet the padding
    gathered = net.op("Gather", net.op("Pad", x, [0, 1, 0, 0, 1, 0]), taps[:, used], axis=1)
    matrix = kernel[:, :, used].transpose(2, 1, 0).reshape(-1, len(kernel))
    return net.op("MatMul", net.op("Reshape", gathered, [0, len(taps), -1]), matrix)


def _runs(count: int, width: int) -> np.ndarray[tuple[int, int], np.dtype[np.int64]]:
    return np.arange(count)[:, None] + np.arange(width)
