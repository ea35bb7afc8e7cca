"""Zipformer's activation, softplus(x - shift) - slope * x - offset, in fewer and cheaper steps.

The exporters spell it in a dozen operators. It is first named as a Softplus, which suits a GPU.
ONNX Runtime's Softplus is slow on a CPU, so there it is spelt out again.
"""

import numpy as np

from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.runtime import Array

_LOGADDEXP = (
    "Add",
    ("Max", "zero", "z"),
    ("Log", ("Add", "ONE", ("Exp", ("Neg", ("Abs", ("Sub", "zero", "z")))))),
)
_GUARDED_LOG = ("Where", "_", "z", ("Log", ("Add", "ONE", ("Exp", "z"))))  # z where exp overflows
_SWOOSH = ("Sub", ("Sub", ("Softplus", ("Sub", "x", "SHIFT")), ("Mul", "x", "SLOPE")), "OFFSET")
# log(1 + exp(-u)) is within 0.0012 of this fraction, A / (exp(u) + B), for every u from 0.
_A, _B = 0.9825, 0.4195


def name_softplus(graph: GraphEditor) -> None:
    graph.rewrite(_LOGADDEXP, _softplus)
    graph.rewrite(_GUARDED_LOG, _softplus)


def spell_exactly(graph: GraphEditor) -> None:
    def exactly(graph: GraphEditor, found: Found) -> str:
        positive = graph.op("Relu", found["z"])
        decay = graph.op("Exp", graph.op("Neg", graph.op("Abs", found["z"])))
        return graph.op("Add", positive, graph.op("Log", graph.op("Add", decay, np.float32(1))))

    graph.rewrite(("Softplus", "z"), exactly)


def spell_roughly(graph: GraphEditor) -> None:
    """Without the logarithm, which costs twice as much as the rest. For int8, whose steps are
    far coarser than the error."""
    graph.rewrite(_SWOOSH, _roughly)
    scaled = ("Mul", "x", "SCALE")
    graph.rewrite(("Conv", scaled, "WEIGHT"), _scale_weights)
    graph.rewrite(("MatMul", scaled, "WEIGHT"), _scale_weights)


def _softplus(graph: GraphEditor, found: Found) -> str | None:
    if graph.is_all(found["ONE"], 1) and ("zero" not in found or graph.is_all(found["zero"], 0)):
        return graph.op("Softplus", found["z"])
    return None


def _roughly(graph: GraphEditor, found: Found) -> str | None:
    shift, slope, offset = (graph.value(found[label]) for label in ("SHIFT", "SLOPE", "OFFSET"))
    if shift.ndim:
        return None
    rise = 1 - float(slope)  # dividing by it lets one LeakyRelu draw both asymptotes
    z = _shifted(graph, found["x"], -shift)
    growth = graph.op("Add", graph.op("Exp", graph.op("Abs", z)), np.float32(_B))
    bend = graph.op("Div", np.float32(_A / rise), growth)
    curve = graph.op("Add", graph.op("LeakyRelu", z, alpha=-float(slope) / rise), bend)
    curve = graph.op("Sub", curve, np.float32((offset + slope * shift) / rise))
    return graph.op("Mul", curve, np.float32(rise))


def _scale_weights(graph: GraphEditor, found: Found) -> str | None:
    scale, node = graph.value(found["SCALE"]), graph.producer(found["out"])
    if scale.ndim:
        return None
    weight, bias = graph.value(found["WEIGHT"]) * scale, node.input[2:]
    return graph.op(node.op_type, found["x"], weight, *bias, **graph.attributes(found["out"]))


def _shifted(graph: GraphEditor, tensor: str, shift: Array) -> str:
    """Add a number, for nothing where a bias is being added anyway."""
    for found in graph.matches(tensor, ("Add", "x", "BIAS"), {}):
        return graph.op("Add", found["x"], graph.value(found["BIAS"]) + shift)
    for found in graph.matches(tensor, ("Conv", "x", "weight", "BIAS"), {}):
        bias = graph.value(found["BIAS"]) + shift
        return graph.op("Conv", found["x"], found["weight"], bias, **graph.attributes(tensor))
    return graph.op("Add", tensor, shift)
