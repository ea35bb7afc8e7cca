"""The FastConformer encoder, but for how frames reach their neighbours."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.prepare.layers import Layers
from tritone.engine.types import Precision


class Conformer(Layers, ABC):
    feed_forward_parts = 1  # into which the hidden units are divided

    def __init__(self, weights: Checkpoint, precision: Precision) -> None:
        super().__init__(weights, precision)
        self.width, self.heads = weights.encoder.hidden_size, weights.encoder.num_attention_heads
        self._score_scale = (self.width // self.heads) ** -0.5

    @abstractmethod
    def self_attention(self, query: str, key: str, value: str, name: str) -> str: ...

    @abstractmethod
    def depthwise(self, x: str, name: str) -> str:
        """The convolution along time, and the norm behind it."""

    def blocks(self, subsampled: str, report: Callable[[str], None]) -> str:
        config = self.weights.encoder
        scale = math.sqrt(self.width) if config.scale_input else 1.0
        x = self.linear(subsampled, "encoder.subsampling.linear", scale)
        for index in range(count := config.num_hidden_layers):
            report(f"building the encoder's layer {index + 1} of {count}")
            layer = f"encoder.layers.{index}"
            x = self.op("Add", x, self._feed_forward(x, layer, 1))
            x = self.op("Add", x, self._attention(x, layer))
            x = self.op("Add", x, self._convolution(x, layer))
            x = self.op("Add", x, self._feed_forward(x, layer, 2))
            x = self.norm(x, f"{layer}.norm_out")
        return x

    def head(self, x: str) -> str:
        """What the search reads: CTC's log-probabilities, or the joiner's input."""
        if self.weights.spec.state_width:
            return self.as_float32(self.linear(x, "encoder_projector"))
        return self.op("LogSoftmax", self.as_float32(self.linear(x, "ctc_head")))

    def convolve(self, x: str, name: str, **attributes: object) -> str:
        """One of the subsampling's, over [N, channels, time, bins]."""
        weight, bias = self.parameters(f"encoder.subsampling.{name}")
        if weight.shape[2] > 1:
            attributes["strides"] = [2, 2]
        return self.op("Conv", x, self.kernel(weight), self.kernel(bias), **attributes)

    def flatten_channels(self, x: str) -> str:
        """[N, channels, time, bins] gives [N, time, channels * bins]."""
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])

    def along_time(self, x: str, kernel: Floats, bias: Floats, padding: int) -> str:
        """A depthwise convolution of [N, time, width]. In two dimensions it is far quicker."""
        planes = self.op("Transpose", self.op("Unsqueeze", x, [1]), perm=[0, 3, 1, 2])
        constants = self.kernel(kernel[:, :, None]), self.kernel(bias)
        planes = self.op("Conv", planes, *constants, group=self.width, pads=[0, padding] * 2)
        return self.op("Squeeze", self.op("Transpose", planes, perm=[0, 2, 3, 1]), [1])

    def positions(self, name: str, keys: int, queries: int) -> Floats:
        """What each distance from a key to a query adds, [heads, keys + queries, head's width].

        The greatest distance comes first.
        """
        rates = 10_000 ** -(np.arange(0, self.width, 2) / self.width)
        angles = np.arange(keys - 1, -queries - 1, -1)[:, None] * rates
        waves = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(len(angles), -1)
        # In float32, BLAS rounds by its number of threads, and int8 turns that into other words.
        projection = self.weights[f"{name}.relative_k_proj.weight"].astype(np.float64)
        table: Floats = (waves.astype(np.float32) @ projection.T).astype(np.float32)
        return table.reshape(len(table), self.heads, -1).transpose(1, 0, 2)

    def attend(
        self, query: str, key: str, value: str, positions: str, name: str, mask: str | None = None
    ) -> str:
        """Over [N, time, width], where the queries are the last of the keys."""
        queries, keys = self.size(query, 1), self.size(key, 1)
        query, key, value = (
            self.op("Transpose", self.op("Reshape", x, [0, 0, self.heads, -1]), perm=[0, 2, 1, 3])
            for x in (query, key, value)
        )
        for_content, for_position = (
            self.op("Add", query, self.weight(self.weights[bias][:, None] * self._score_scale))
            for bias in (f"{name}.bias_u", f"{name}.bias_v")
        )
        scores = self.op("MatMul", for_content, self.op("Transpose", key, perm=[0, 1, 3, 2]))
        by_distance = self.op(
            "MatMul", for_position, self.op("Transpose", positions, perm=[0, 2, 1])
        )
        scores = self.op("Add", scores, self._by_key(by_distance, queries, keys))
        weights = self.op("Softmax", self.op("Add", scores, mask) if mask else scores)
        mixed = self.op("Transpose", self.op("MatMul", weights, value), perm=[0, 2, 1, 3])
        return self.op("Reshape", mixed, [0, 0, -1])

    def _by_key(self, by_distance: str, queries: str, keys: str) -> str:
        """Each query's scores begin one column earlier than the last's. Shorter rows align them."""
        first = self.op("Sub", queries, [1])
        flat = self.op("Slice", self.op("Reshape", by_distance, [0, 0, -1]), first, [-1], [2])
        rows = self.op("Reshape", flat, self.op("Concat", [0, 0], queries, [-1], axis=0))
        return self.op("Slice", rows, [0], keys, [3])

    def _feed_forward(self, x: str, layer: str, number: int) -> str:
        name = f"{layer}.feed_forward{number}"
        x = self.norm(x, f"{layer}.norm_feed_forward{number}")
        up, up_bias = self.parameters(f"{name}.linear1")
        down, down_bias = (each * np.float32(0.5) for each in self.parameters(f"{name}.linear2"))
        total, size = "", math.ceil(len(up) / self.feed_forward_parts)
        for units in (slice(first, first + size) for first in range(0, len(up), size)):
            hidden = self.silu(self.affine(x, up[units], up_bias[units]))
            part = self.affine(hidden, down[:, units], down_bias * (not total))
            total = self.op("Add", total, part) if total else part
        return total

    def _attention(self, x: str, layer: str) -> str:
        name, x = f"{layer}.self_attn", self.norm(x, f"{layer}.norm_self_att")
        query = self.linear(x, f"{name}.q_proj", self._score_scale)
        key, value = self.linear(x, f"{name}.k_proj"), self.linear(x, f"{name}.v_proj")
        return self.linear(self.self_attention(query, key, value, name), f"{name}.o_proj")

    def _convolution(self, x: str, layer: str) -> str:
        name, x = f"{layer}.conv", self.norm(x, f"{layer}.norm_conv")
        halves = (np.split(each, 2) for each in self.parameters(f"{name}.pointwise_conv1"))
        signal, gate = (self.affine(x, *half) for half in zip(*halves, strict=True))
        gated = self.op("Mul", signal, self.op("Sigmoid", gate))
        return self.linear(self.silu(self.depthwise(gated, name)), f"{name}.pointwise_conv2")
