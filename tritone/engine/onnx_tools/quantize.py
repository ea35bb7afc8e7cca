"""int8 matrix products in which a row's result ignores the other rows of its batch.

ONNX Runtime's own dynamic quantization spans the batch with one scale, so one caller's audio
would change another's text. So where callers share a batch, each row is divided by its own largest
magnitude, multiplied in integers, which is exact, and scaled back.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from tritone.engine.audio import Floats
from tritone.engine.onnx_tools.builder import MICROSOFT, OPSET, Graph
from tritone.engine.onnx_tools.editor import captured

_SIGNED_ZERO = 128
# GELU and SiLU never go far below zero, so most of a byte can go to the positive side.
_ACTIVATED_ZERO = 32
_GELU_LEAST, SILU_LEAST = -0.17, -0.28
_AXES_AS_INPUT_SINCE = 18


def quantize_rows(
    model: onnx.ModelProto,
    wanted: Callable[[Floats], bool] = lambda weight: True,
    weight_bits: int = 7,
    alone: bool = False,
) -> None:
    """Rewrite, in place, each MatMul by a constant float matrix that is `wanted`.

    Eight bits halve the weights' error. But AVX2 without VNNI saturates on them, so there ONNX
    Runtime has to take a slower kernel.

    In a graph that runs for one caller `alone`, the rows share one scale, which saves three passes
    over them. Not after a GELU, though, where a few rows dwarf the others.
    """
    graph = model.graph
    opset = next(each.version for each in model.opset_import if not each.domain)
    after_gelu = {node.output[0] for node in graph.node if node.op_type.endswith("Gelu")}
    rewriter = Int8Graph(opset, weight_bits)
    rewriter.least = dict.fromkeys(after_gelu, _GELU_LEAST)
    matrices = {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            weight = numpy_helper.to_array(matrices[node.input[1]])
            if wanted(weight):
                shares_scale = alone and node.input[0] not in after_gelu
                multiply = rewriter.multiply_whole if shares_scale else rewriter.multiply
                multiply(node.input[0], weight)
                rewriter.nodes[-1].output[0] = node.output[0]
                continue
        rewriter.nodes.append(node)
    del graph.node[:]
    graph.node.extend(rewriter.nodes)
    used = {name for node in graph.node for name in (*node.input, *captured(node))}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in matrices.keys() - used:
            del graph.initializer[index]
    graph.initializer.extend(rewriter.constants)
    if all(each.domain != MICROSOFT for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))


class _Rows(NamedTuple):
    levels: str
    step: str  # with `zero`, the same for all rows
    zero: str
    magnitude: str  # of each row


class Int8Graph(Graph):
    """Writes int8 products. It quantizes a tensor once, however many weights multiply it."""

    has_batch_axis = True  # if not, every operand is a matrix, which saves a pass over it

    def __init__(self, opset: int = OPSET, weight_bits: int = 8) -> None:
        super().__init__(prefix="int8_")
        self.least: dict[str, float] = {}  # the values that activations' outputs cannot go below
        self._opset = opset
        self._weight_levels = 2 ** (weight_bits - 1) - 1
        self._quantized: dict[str, _Rows] = {}
        self._whole: dict[str, list[str]] = {}

    def multiply(self, rows: str, weight: Floats) -> str:
        if rows not in self._quantized:
            self._quantized[rows] = self._quantize(rows)
        levels, step, zero, magnitude = self._quantized[rows]
        columns, scale = self._columns(weight)
        product = self.op(
            "MatMulIntegerToFloat", levels, columns, step, scale, zero, domain=MICROSOFT
        )
        return self.op("Mul", product, magnitude)

    def multiply_whole(self, rows: str, weight: Floats) -> str:
        """In the form that ONNX Runtime fuses, together with a bias that follows."""
        if rows not in self._whole:
            self._whole[rows] = self.ops("DynamicQuantizeLinear", 3, rows)
        (levels, step, zero), (columns, scale) = self._whole[rows], self._columns(weight)
        sums = self.op("MatMulInteger", levels, columns, zero, np.zeros(len(scale), np.int8))
        floats = self.op("Cast", sums, to=onnx.TensorProto.FLOAT)
        return self.op("Mul", floats, self.op("Mul", step, scale))

    def _columns(self, weight: Floats) -> tuple[npt.NDArray[np.int8], Floats]:
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / np.float32(self._weight_levels)
        return np.rint(weight / scale).astype(np.int8), scale

    def _quantize(self, rows: str) -> _Rows:
        largest = self._reduce("ReduceMax", rows)
        if rows in self.least:
            zero = _ACTIVATED_ZERO
            magnitude = self.op("Max", largest, np.float32(-self.least[rows] * (255 - zero) / zero))
        else:
            # Two reductions read the rows twice; Abs would also write them.
            zero, smallest = _SIGNED_ZERO, self._reduce("ReduceMin", rows)
            magnitude = self.op("Max", largest, self.op("Neg", smallest), np.float32(1e-12))
        grid = self.constant(np.float32(1 / (255 - zero))), self.constant(np.uint8(zero))
        if self.has_batch_axis:
            levels = self.op("QuantizeLinear", self.op("Div", rows, magnitude), *grid)
        else:
            steps = self.op("Reshape", self.op("Mul", magnitude, grid[0]), [-1])
            zeros = self.op("Expand", grid[1], self.op("Shape", steps))
            levels = self.op("QuantizeLinear", rows, steps, zeros, axis=0)
        return _Rows(levels, *grid, magnitude)

    def _reduce(self, kind: str, rows: str) -> str:
        if self._opset >= _AXES_AS_INPUT_SINCE:
            return self.op(kind, rows, [-1])
        return self.op(kind, rows, axes=[-1])
