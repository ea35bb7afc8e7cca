"""The encoder's graphs: for whole segments, end to end or padded, and for chunks with caches."""

from abc import ABC
from collections.abc import Callable
from functools import partial

import numpy as np
import numpy.typing as npt
import onnx

from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.prepare.conformer import Conformer
from tritone.engine.families.fastconformer.spec import MOST_FRAMES, SUBSAMPLING
from tritone.engine.onnx_tools.quantize import SILU_LEAST
from tritone.engine.onnx_tools.state_pools import pool_states
from tritone.engine.types import Precision

_BATCH_NORM_EPSILON = 1e-5
_MASKED = -1e4  # within the range of 16 bits
_END = np.iinfo(np.int64).max


class _ParakeetEncoder(Conformer, ABC):
    """The parts that look along time, over a batch of whole segments."""

    def subsample(self, features: str, cleared: Callable[[str], str] = lambda x: x) -> str:
        """`cleared` is applied to [N, channels, time, bins] after each halving but the last."""
        channels = len(self.weights["encoder.subsampling.layers.0.weight"])
        x = self.op("Unsqueeze", features, [1])
        x = self.op("Relu", self.convolve(x, "layers.0", pads=[1] * 4))
        for index in (2, 5):
            x = self.convolve(cleared(x), f"layers.{index}", pads=[1] * 4, group=channels)
            x = self.op("Relu", self.convolve(x, f"layers.{index + 1}"))
        return self.flatten_channels(x)

    def centred_depthwise(self, x: str, name: str) -> str:
        kernel, bias = self.parameters(f"{name}.depthwise_conv")
        gain, shift = self.parameters(f"{name}.norm")
        gain = gain / np.sqrt(self.weights[f"{name}.norm.running_var"] + _BATCH_NORM_EPSILON)
        bias = (bias - self.weights[f"{name}.norm.running_mean"]) * gain + shift
        return self.along_time(x, kernel * gain[:, None, None], bias, kernel.shape[2] // 2)


class WholeEncoder(_ParakeetEncoder):
    """Reads several segments laid end to end, with no padding.

    They share the products by the weights, so one pass over the weights serves them all. Whatever
    looks along time runs for each segment by itself, so that none changes another's result.
    """

    has_batch_axis = False

    def __init__(self, weights: Checkpoint, precision: Precision) -> None:
        super().__init__(weights, precision)
        if precision == "int8":  # so that the hidden units stay in the processor's cache
            self.feed_forward_parts = 4

    def build(self, report: Callable[[str], None]) -> onnx.ModelProto:
        features = self.input("features", np.float32, ["F", self.weights.spec.bins])
        feature_bounds = self.input("feature_bounds", np.int64, ["N"])
        self._bounds = self.input("bounds", np.int64, ["N"])
        features = self.op("Cast", features, to=self.floats)
        subsampled = self._each_segment(feature_bounds, self.subsample, features)
        return self.model({"encoded": self.head(self.blocks(subsampled, report))})

    def self_attention(self, query: str, key: str, value: str, name: str) -> str:
        def attend(query: str, key: str, value: str) -> str:
            table, frames = self.positions(name, MOST_FRAMES, MOST_FRAMES), self.size(query, 1)
            near = (self.op(kind, [MOST_FRAMES], frames) for kind in ("Sub", "Add"))
            positions = self.op("Slice", self.weight(table), *near, [1])
            return self.attend(query, key, value, positions, name)

        return self._each_segment(self._bounds, attend, query, key, value)

    def depthwise(self, x: str, name: str) -> str:
        return self._each_segment(self._bounds, partial(self.centred_depthwise, name=name), x)

    def silu(self, x: str) -> str:
        activated = super().silu(x)
        self.least[activated] = SILU_LEAST
        return activated

    def _each_segment(self, bounds: str, body: Callable[..., str], *tensors: str) -> str:
        def as_a_batch(*own: str) -> str:
            return self.op("Squeeze", body(*(self.op("Unsqueeze", x, [0]) for x in own)), [0])

        return self.each_run(bounds, tensors, as_a_batch)


class PaddedEncoder(_ParakeetEncoder):
    """Reads rows of one length, each holding several segments. It has no loop, so a GPU can run it.

    `segments` numbers the segment of each feature frame from 1, and is 0 for the padding between
    them. A frame attends only to its own segment. Attention goes by distance, so a segment reads
    the same wherever in a row it lies.
    """

    def build(self, report: Callable[[str], None]) -> onnx.ModelProto:
        row = MOST_FRAMES * SUBSAMPLING
        features = self.input("features", np.float32, ["N", row, self.weights.spec.bins])
        self._segments = self.op(
            "Cast", self.input("segments", np.float32, ["N", row]), to=self.floats
        )
        subsampled = self.subsample(
            self.op("Cast", features, to=self.floats),
            lambda x: self.op("Mul", x, self.op("Unsqueeze", self._halve(), [1, 3])),
        )
        self._exists = self.op("Unsqueeze", self._halve(), [2])
        queries, keys = (self.op("Unsqueeze", self._segments, axes) for axes in ([1, 3], [1, 2]))
        apart = self.op("Min", self.op("Abs", self.op("Sub", queries, keys)), self.weight(1))
        self._mask = self.op("Mul", apart, self.weight(_MASKED))
        return self.model({"encoded": self.head(self.blocks(subsampled, report))})

    def self_attention(self, query: str, key: str, value: str, name: str) -> str:
        positions = self.weight(self.positions(name, MOST_FRAMES, MOST_FRAMES))
        return self.attend(query, key, value, positions, name, self._mask)

    def depthwise(self, x: str, name: str) -> str:
        return self.centred_depthwise(self.op("Mul", x, self._exists), name)

    def _halve(self) -> str:
        """Keep `segments` in step with the subsampling. Returns 1 where there is one, else 0."""
        self._segments = self.op("Slice", self._segments, [0], [_END], [1], [2])
        return self.op("Min", self._segments, self.weight(1))


class StreamingEncoder(Conformer):
    """Reads one chunk of each stream. Each layer caches its keys, values and convolution's input.

    `start` is the number of frames that a stream has had. All that lies before its first is masked.
    """

    def __init__(self, weights: Checkpoint, precision: Precision) -> None:
        super().__init__(weights, precision)
        self._chunk = weights.spec.chunk
        self._cached = (weights.encoder.sliding_window - 1) // self._chunk * self._chunk
        self._caches: dict[str, str] = {}  # each one's next value

    def build(self, report: Callable[[str], None]) -> onnx.ModelProto:
        spec = self.weights.spec
        features = self.input("x", np.float32, ["N", spec.window, spec.bins])
        self._start = self.op("Unsqueeze", self.input("start", np.int64, ["N"]), [1, 2, 3])
        exists = self._exists(np.arange(-self._cached, self._chunk))
        self._mask = self.op("Where", exists, self.weight(0), self.weight(_MASKED))
        x = self.blocks(self._subsample(self.op("Cast", features, to=self.floats)), report)
        encoded = self.head(self._prompted(x) if spec.prompts else x)
        following = {f"next/{name}": tensor for name, tensor in self._caches.items()}
        model = self.model({"encoded": encoded, **following})
        pool_states(model, dict(zip(self._caches, following, strict=True)))
        return model

    def self_attention(self, query: str, key: str, value: str, name: str) -> str:
        key = self._behind_cache(key, f"{name}/keys", self._cached)
        value = self._behind_cache(value, f"{name}/values", self._cached)
        positions = self.weight(self.positions(name, self._cached + self._chunk, self._chunk))
        return self.attend(query, key, value, positions, name, self._mask)

    def depthwise(self, x: str, name: str) -> str:
        kernel, bias = self.parameters(f"{name}.depthwise_conv")
        x = self._behind_cache(x, f"{name}/inputs", kernel.shape[2] - 1)
        return self.norm(self.along_time(x, kernel, bias, padding=0), f"{name}.norm")

    def _behind_cache(self, x: str, name: str, frames: int) -> str:
        joined = self.op(
            "Concat", self.input(name, self.dtype, ["N", frames, self.width]), x, axis=1
        )
        self._caches[name] = self.op("Slice", joined, [-frames], [_END], [1])
        return joined

    def _subsample(self, features: str) -> str:
        """It needs no cache, since the chunks overlap."""
        channels = len(self.weights["encoder.subsampling.conv_in.weight"])
        pads = [0, 2, 0, 1]
        x = self.convolve(self.op("Unsqueeze", features, [1]), "conv_in", pads=pads)
        for index, rate in enumerate((4, 2)):  # the rows for each frame
            rows = np.arange(2 - 2 * rate, (self._chunk - 1) * rate + 1)[:, None] / rate
            exists = self.op("Cast", self._exists(np.floor(rows).astype(np.int64)), to=self.floats)
            x = self.op("Mul", self.op("Relu", x), exists)
            x = self.convolve(x, f"layers.{index}.depthwise_conv", pads=pads, group=channels)
            x = self.convolve(x, f"layers.{index}.pointwise_conv")
        return self.flatten_channels(self.op("Relu", x))

    def _exists(self, frames: npt.NDArray[np.int64]) -> str:
        """Whether each frame, counted from the chunk's first, lies within its stream."""
        return self.op("GreaterOrEqual", self._start, -frames)

    def _prompted(self, x: str) -> str:
        """The prompt is a one-hot input of a linear layer, so it picks that layer's bias."""
        weight, bias = self.parameters("prompt_projector.linear_1")
        prompt = self.op("Unsqueeze", self.input("prompt", np.int64, ["N"]), [1])
        chosen = self.op("Gather", self.weight(weight[:, self.width :].T), prompt)
        hidden = self.op("Add", self.affine(x, weight[:, : self.width], bias), chosen)
        return self.linear(self.op("Relu", hidden), "prompt_projector.linear_2")
