"""int8 matrix products in which a row's result ignores the other rows of its batch.

ONNX Runtime's own dynamic quantization spans the batch with one scale, so one caller's audio
would change another's text. Here each row is divided by its own largest magnitude, multiplied in
integers, which is exact, and scaled back.
"""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tritone.engine.audio import Floats
from tritone.engine.graph import MICROSOFT, Graph

_WEIGHT_LEVELS = 63  # seven bits: without VNNI, AVX2 saturates on eight
_ROW_LEVELS = 127
_ROW_ZERO = 128
_AXES_AS_INPUT_SINCE = 18


def quantize_rows(
    model: onnx.ModelProto, wanted: Callable[[Floats], bool] = lambda weight: True
) -> None:
    """Rewrite, in place, each MatMul by a constant float matrix that is `wanted`."""
    graph = model.graph
    rewriter = _Rewriter(next(each.version for each in model.opset_import if not each.domain))
    matrices = {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            weight = numpy_helper.to_array(matrices[node.input[1]])
            if wanted(weight):
                rewriter.multiply(node.input[0], weight, node.output[0])
                continue
        rewriter.nodes.append(node)
    del graph.node[:]
    graph.node.extend(rewriter.nodes)
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in matrices.keys() - used:
            del graph.initializer[index]
    graph.initializer.extend(rewriter.constants)
    if all(each.domain != MICROSOFT for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))


class _Rewriter(Graph):
    def __init__(self, opset: int) -> None:
        super().__init__(prefix="int8_")
        self._opset = opset
        self._step = self.constant(np.float32(1 / _ROW_LEVELS))
        self._zero = self.constant(np.uint8(_ROW_ZERO))
        self._quantized: dict[str, tuple[str, str]] = {}

    def multiply(self, rows: str, weight: Floats, output: str) -> None:
        if rows not in self._quantized:
            self._quantized[rows] = self._quantize(rows)
        levels, magnitude = self._quantized[rows]
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / np.float32(_WEIGHT_LEVELS)
        columns = np.rint(weight / scale).astype(np.int8)
        product = self.op(
            "MatMulIntegerToFloat", levels, columns, self._step, scale, self._zero, domain=MICROSOFT
        )
        self.nodes.append(helper.make_node("Mul", [product, magnitude], [output]))

    def _quantize(self, rows: str) -> tuple[str, str]:
        # Two reductions read the rows twice; Abs would also write them.
        largest, smallest = self._reduce("ReduceMax", rows), self._reduce("ReduceMin", rows)
        magnitude = self.op("Max", largest, self.op("Neg", smallest), np.float32(1e-12))
        scaled = self.op("Div", rows, magnitude)
        return self.op("QuantizeLinear", scaled, self._step, self._zero), magnitude

    def _reduce(self, kind: str, rows: str) -> str:
        if self._opset >= _AXES_AS_INPUT_SINCE:
            return self.op(kind, rows, [-1])
        return self.op(kind, rows, axes=[-1])
