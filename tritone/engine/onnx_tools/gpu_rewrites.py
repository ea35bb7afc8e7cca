"""Lets a GPU run a published graph at any length, with no planning and no wait for the host.

cuDNN plans a convolution anew for each length, which takes longer than running it.
"""

import itertools

import numpy as np

from tritone.engine.onnx_tools.builder import MICROSOFT
from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.onnx_tools.matmul_rewrites import is_plain, is_plain_depthwise

_END = np.iinfo(np.int64).max


def avoid_cudnn(graph: GraphEditor) -> None:
    """For one-dimensional convolutions, of [batch, channels, time]."""
    graph.rewrite(("Conv", "x", "WEIGHT"), _convolve)
    graph.rewrite(("ConvTranspose", "x", "WEIGHT"), _upsample)


def longest_from_shapes(graph: GraphEditor) -> None:
    """For a graph whose inputs are batches, each padded to its longest row, and their lengths.

    The greatest length sizes the masks, so the host would have to wait for it.
    """
    batch_of = {lengths: batch for batch, lengths in itertools.pairwise(graph.inputs)}

    def rule(graph: GraphEditor, found: Found) -> str | None:
        if found["lengths"] not in batch_of or graph.attributes(found["out"]) != {"keepdims": 0}:
            return None
        longest = graph.op("Gather", graph.op("Shape", batch_of[found["lengths"]]), np.int64(1))
        kind = graph.inputs[found["lengths"]].type.tensor_type.elem_type
        return graph.op("Cast", longest, to=kind)

    graph.rewrite(("ReduceMax", "lengths"), rule)


def _convolve(graph: GraphEditor, found: Found) -> str | None:
    weight, settings = graph.value(found["WEIGHT"]), graph.attributes(found["out"])
    if weight.ndim != 3:
        return None
    x, bias, reach = found["x"], graph.producer(found["out"]).input[2:], weight.shape[2] - 1
    before, after = settings.get("pads", (0, 0))
    if before or after:
        x = graph.op("Pad", x, [0, 0, before, 0, 0, after])
    if is_plain_depthwise(weight, settings):
        y = graph.op("CausalConvWithState", x, weight, *bias, domain=MICROSOFT)
        graph.producer(y).output.append(f"{y}/state")
        return graph.op("Slice", y, [reach], [_END], [2])
    if settings.get("group", 1) != 1 or not is_plain(settings):
        return None
    taps = [graph.op("Slice", x, [tap], [tap - reach or _END], [2]) for tap in range(reach + 1)]
    kernel = weight.transpose(0, 2, 1).reshape(len(weight), -1)
    return _with_bias(graph, found, graph.op("MatMul", kernel, graph.op("Concat", *taps, axis=1)))


def _upsample(graph: GraphEditor, found: Found) -> str | None:
    """With a stride as long as the kernel, each frame becomes that many of its own."""
    weight, settings = graph.value(found["WEIGHT"]), graph.attributes(found["out"])
    size = list(weight.shape[2:])
    plain = {"dilations": [1], "group": 1, "pads": [0, 0], "kernel_shape": size, "strides": size}
    if settings != plain:
        return None
    x = graph.op("Transpose", found["x"], perm=[0, 2, 1])
    y = graph.op("MatMul", x, weight.transpose(0, 2, 1).reshape(len(weight), -1))
    y = graph.op("Reshape", y, [0, -1, weight.shape[1]])
    return _with_bias(graph, found, graph.op("Transpose", y, perm=[0, 2, 1]))


def _with_bias(graph: GraphEditor, found: Found, y: str) -> str:
    bias = graph.producer(found["out"]).input[2:]
    return graph.op("Add", y, graph.op("Reshape", *bias, [-1, 1])) if bias else y
