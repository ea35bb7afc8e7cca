"""The parts that Whisper's graphs are made of."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import onnx

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.prepare.checkpoint import Checkpoint
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.onnx_tools.builder import MICROSOFT, Graph, element_type

_END = np.iinfo(np.int64).max


class Layers(Graph):
    def __init__(self, weights: Checkpoint, spec: Spec) -> None:
        super().__init__()
        self.weights, self.spec = weights, spec
        self._tables: dict[str, str] = {}

    def weight(self, values: npt.ArrayLike) -> str:
        return self.constant(np.asarray(values, self.spec.floats))

    def float_input(self, name: str, shape: Sequence[int | str]) -> str:
        floats = element_type(self.spec.floats)
        return self.op("Cast", self.input(name, np.float32, shape), to=floats)

    def as_float32(self, x: str) -> str:
        return self.op("Cast", x, to=onnx.TensorProto.FLOAT)

    def cache(self, name: str, length: str) -> str:
        spec = self.spec
        return self.input(name, spec.floats, ["B", spec.decoder_heads, length, spec.head_width])

    def embed(self, ids: str, name: str) -> str:
        if name not in self._tables:
            # OpenAI published 16 bits, so that is enough for int8 and takes half the memory.
            stored = np.float32 if self.spec.precision == "fp32" else np.float16
            self._tables[name] = self.constant(self.weights[name].astype(stored))
        rows = self.op("Gather", self._tables[name], ids)
        return self.op("Cast", rows, to=element_type(self.spec.floats))

    def linear(self, x: str, weight: Floats, bias: Floats | None = None) -> str:
        product = self.op("MatMul", x, self.weight(weight.T))
        return product if bias is None else self.op("Add", product, self.weight(bias))

    def norm(self, x: str, name: str) -> str:
        scale, bias = (self.weight(self.weights[f"{name}.{each}"]) for each in ("weight", "bias"))
        return self.op("LayerNormalization", x, scale, bias)

    def activate(self, x: str, weight: Floats, bias: Floats) -> str:
        # The quicker approximation errs far less than rounding to a byte does.
        gelu = "FastGelu" if self.spec.precision == "int8" else "BiasGelu"
        return self.op(gelu, self.linear(x, weight), self.weight(bias), domain=MICROSOFT)

    def convolve(self, x: str, name: str, stride: int) -> str:
        """A width-3 convolution as a matrix product, which can be int8 and needs no cuDNN plan."""
        padded = self.op("Pad", x, [0, 1, 0, 0, 1, 0])
        taps = [
            self.op("Slice", padded, [tap], [stop], [1], [stride])
            for tap, stop in enumerate((-2, -1, _END))
        ]
        kernel = self.weights[f"{name}.weight"].transpose(0, 2, 1)
        joined = self.op("Concat", *taps, axis=2)
        return self.activate(joined, kernel.reshape(len(kernel), -1), self.weights[f"{name}.bias"])

    def feed_forward(self, x: str, layer: str) -> str:
        up, down = (
            [self.weights[f"{layer}.{name}.{each}"] for each in ("weight", "bias")]
            for name in ("fc1", "fc2")
        )
        hidden = self.activate(self.norm(x, f"{layer}.final_layer_norm"), *up)
        return self.op("Add", x, self.linear(hidden, *down))

    def project(self, x: str, attention: str, part: str, scale: float = 1.0) -> str:
        """Keys have no bias, and `attention_output` adds that of the values."""
        name = f"{attention}.{part}_proj"
        bias = self.weights[f"{name}.bias"] * scale if part == "q" else None
        return self.linear(x, self.weights[f"{name}.weight"] * scale, bias)

    def attention_output(self, x: str, mixed: str, attention: str) -> str:
        # Attention weights sum to one, so the values' bias passes through them unchanged.
        weight = self.weights[f"{attention}.out_proj.weight"]
        bias = self.weights[f"{attention}.out_proj.bias"]
        carried = weight @ self.weights[f"{attention}.v_proj.bias"]
        return self.op("Add", x, self.linear(mixed, weight, bias + carried))

    def split_heads(self, x: str, heads: int) -> str:
        """[B, positions, width] gives [B, H, positions, width / H]."""
        split = self.op("Reshape", x, [0, 0, heads, self.spec.width // heads])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def merge_heads(self, x: str) -> str:
        merged = self.op("Transpose", x, perm=[0, 2, 1, 3])
        return self.op("Reshape", merged, [0, 0, self.spec.width])
