"""Brings a published graph's matrix products and convolutions into the forms that run best."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.runtime import Array

# What ONNX Runtime's `quantize_dynamic` makes of a MatMul.
_INT8_PRODUCT = (
    "Mul",
    ("Cast", ("MatMulInteger", ("DynamicQuantizeLinear", "x"), "LEVELS", "_", "ZERO")),
    ("Mul", ("DynamicQuantizeLinear", "x"), "SCALE"),
)


def plain_products(graph: GraphEditor) -> None:
    """Make each product a MatMul by an fp32 matrix, ready for `quantize_rows`.

    A published int8 graph has one scale for a whole batch, so one stream would sway another.
    """
    graph.rewrite(_INT8_PRODUCT, _dequantize)
    graph.rewrite(("Gemm", "x", "WEIGHT", "BIAS"), _split_gemm)


def _dequantize(graph: GraphEditor, found: Found) -> str:
    levels, zero, scale = (graph.value(found[label]) for label in ("LEVELS", "ZERO", "SCALE"))
    return graph.op("MatMul", found["x"], (levels.astype(np.float32) - zero) * scale)


def _split_gemm(graph: GraphEditor, found: Found) -> str | None:
    settings = graph.attributes(found["out"])
    if settings.get("transA") or settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1:
        return None
    weight = graph.value(found["WEIGHT"])
    product = graph.op("MatMul", found["x"], weight.T if settings.get("transB") else weight)
    return graph.op("Add", product, found["BIAS"])


def widen_convolutions(graph: GraphEditor) -> None:
    """Only two-dimensional convolutions have a fast depthwise kernel."""
    graph.rewrite(("Conv", "x", "WEIGHT"), _widen)


def _widen(graph: GraphEditor, found: Found) -> str | None:
    weight, settings = graph.value(found["WEIGHT"]), graph.attributes(found["out"])
    if weight.ndim != 3 or not is_plain_depthwise(weight, settings):
        return None
    before, after = settings.get("pads", (0, 0))
    bias = graph.producer(found["out"]).input[2:]
    x = graph.op("Reshape", found["x"], [0, 0, 1, -1])
    x = graph.op(
        "Conv", x, weight[:, :, None], *bias, group=len(weight), pads=[0, before, 0, after]
    )
    return graph.op("Reshape", x, [0, 0, -1])


def is_plain_depthwise(weight: Array, settings: Mapping[str, Any]) -> bool:
    return (settings.get("group"), 1) == weight.shape[:2] and is_plain(settings)


def is_plain(settings: Mapping[str, Any]) -> bool:
    """Whether a convolution skips nothing, and is padded as stated."""
    steps = {*settings.get("strides", ()), *settings.get("dilations", ())}
    return steps <= {1} and settings.get("auto_pad", b"NOTSET") == b"NOTSET"
