"""Cheaper ways to compute the same Zipformer encoder. A rule that finds no match does nothing.

Between layers, tensors are [time, batch, channels].
"""

import numpy as np

from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.onnx_tools.matmul_rewrites import widen_convolutions
from tritone.engine.runtime import Array


def simplify(graph: GraphEditor) -> None:
    graph.rewrite(("Where", "mask", "_", "x"), _drop_empty_mask)
    graph.rewrite(("Softmax", ("Where", "mask", "LOW", "scores")), _add_mask)
    graph.rewrite(_SKEWED_SCORES, _skew_by_slicing)
    widen_convolutions(graph)


def _drop_empty_mask(graph: GraphEditor, found: Found) -> str | None:
    """A chunk has no padding, yet each convolution masks it."""
    mask = found["mask"]
    for inner in graph.matches(mask, ("Cast", ("Expand", ("Unsqueeze", "mask"))), {}):
        mask = inner["mask"]
    columns = _maybe_true(graph, mask)
    return found["x"] if columns is not None and not columns.any() else None


def _maybe_true(graph: GraphEditor, mask: str) -> Array | None:
    """Which columns of a [batch, time] mask can be true, if that can be told."""
    for found in graph.matches(mask, ("Slice", "mask", "START", "STOP", "AXIS", "STEP"), {}):
        start, stop, axis, step = (
            graph.value(found[label]).tolist() for label in ("START", "STOP", "AXIS", "STEP")
        )
        columns = _maybe_true(graph, found["mask"]) if axis in ([1], [-1]) else None
        return None if columns is None else columns[start[0] : stop[0] : step[0]]
    if any(graph.matches(mask, ("Concat",), {})) and graph.attributes(mask)["axis"] in (1, -1):
        parts = graph.producer(mask).input
        widths = [graph.shape(part)[-1] for part in parts]
        if min(widths) > 0:
            return np.repeat([not graph.is_all(part, 0) for part in parts], widths)
    return None


def _add_mask(graph: GraphEditor, found: Found) -> str:
    """Where is slow. The mask is small, and the same for every layer of a stack."""
    penalty = graph.op("Where", found["mask"], found["LOW"], np.float32(0))
    scores = graph.op("Add", found["scores"], penalty)
    return graph.op("Softmax", scores, **graph.attributes(found["out"]))


_SKEWED_SCORES = ("Reshape", ("GatherElements", ("Reshape", "scores")))


def _skew_by_slicing(graph: GraphEditor, found: Found) -> str | None:
    """Row t of the position scores is read from column (rows - 1 - t) on.

    Laid end to end and cut one column shorter, the rows all start there.
    """
    heads, _, rows, columns = (*graph.shape(found["scores"]), 0, 0, 0, 0)[:4]
    if rows < 2 or graph.shape(found["out"])[2:] != (rows, columns - rows + 1):
        return None
    flat = graph.op("Reshape", found["scores"], [heads, -1, rows * columns])
    skewed = graph.op("Slice", flat, [rows - 1], [rows * columns - 1], [2])
    skewed = graph.op("Reshape", skewed, [heads, -1, rows, columns - 1])
    return graph.op("Slice", skewed, [0], [columns - rows + 1], [3])


def pointwise_as_products(graph: GraphEditor) -> None:
    """The input block's two 1x1 convolutions become matrix products, which int8 covers."""
    graph.rewrite(("Conv", "x", "WEIGHT", "BIAS"), _pointwise_as_product)


def _pointwise_as_product(graph: GraphEditor, found: Found) -> str | None:
    weight, settings = graph.value(found["WEIGHT"]), graph.attributes(found["out"])
    plain = settings.get("strides") == [1, 1] and not any(settings.get("pads", ()))
    if weight.shape[2:] != (1, 1) or settings.get("group", 1) != 1 or not plain:
        return None
    x = graph.op("Transpose", found["x"], perm=[0, 2, 3, 1])
    x = graph.op("Add", graph.op("MatMul", x, weight[:, :, 0, 0].T), found["BIAS"])
    return graph.op("Transpose", x, perm=[0, 3, 1, 2])
