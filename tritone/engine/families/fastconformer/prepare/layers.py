"""The parts that a FastConformer's graphs are made of."""

import numpy as np
import numpy.typing as npt
import onnx
from onnx import numpy_helper

from tritone.engine.audio import Floats
from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.onnx_tools.builder import element_type
from tritone.engine.onnx_tools.quantize import Int8Graph
from tritone.engine.types import Precision


class Layers(Int8Graph):
    """Each weight is quantized as it is read, so the model is never in memory in fp32."""

    def __init__(self, weights: Checkpoint, precision: Precision) -> None:
        super().__init__()
        self.weights, self.precision = weights, precision
        self.dtype = np.float16 if precision == "fp16" else np.float32
        self.floats = element_type(self.dtype)

    def weight(self, values: npt.ArrayLike) -> str:
        return self.constant(np.asarray(values, self.dtype))

    def kernel(self, values: Floats) -> str:
        """In a loop, a convolution takes its fast path only if its weights are there too."""
        return self.op("Constant", value=numpy_helper.from_array(values.astype(self.dtype)))

    def as_float32(self, x: str) -> str:
        return self.op("Cast", x, to=onnx.TensorProto.FLOAT)

    def parameters(self, name: str) -> tuple[Floats, Floats]:
        """A layer's weight and its bias, which is zero if it has none."""
        weight, bias = self.weights[f"{name}.weight"], f"{name}.bias"
        return weight, self.weights[bias] if bias in self.weights else np.zeros(len(weight), "f")

    def linear(self, x: str, name: str, scale: float = 1.0) -> str:
        weight, bias = self.parameters(name)
        return self.affine(x, weight * np.float32(scale), bias * np.float32(scale))

    def affine(self, x: str, weight: Floats, bias: Floats) -> str:
        matrix = weight.reshape(len(weight), -1).T  # a pointwise convolution's has a third axis
        if self.precision == "int8":
            product = self.multiply(x, matrix)
        else:
            product = self.op("MatMul", x, self.weight(matrix))
        return self.op("Add", product, self.weight(bias)) if bias.any() else product

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *map(self.weight, self.parameters(name)))

    def silu(self, x: str) -> str:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def size(self, x: str, axis: int) -> str:
        """As a tensor of one element."""
        return self.op("Shape", x, start=axis, end=axis + 1)
