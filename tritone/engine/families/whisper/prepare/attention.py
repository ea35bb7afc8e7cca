"""Attention in floats. `attention_int8` stands in for it in int8."""

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.prepare.layers import Layers
from tritone.engine.onnx_tools.builder import MICROSOFT


def _attend(net: Layers, queries: str, keys: str, values: str, bias: str) -> tuple[str, str]:
    """The mixed values [B, T, width], and the attention weights [B, H, T, positions]."""
    queries = net.split_heads(queries, net.spec.decoder_heads)
    scores = net.op("FusedMatMul", queries, keys, transB=1, domain=MICROSOFT)
    attention_weights = net.op("Softmax", net.op("Add", scores, bias))
    return net.merge_heads(net.op("MatMul", attention_weights, values)), attention_weights


def attend_to_text(net: Layers, queries: str, keys: str, values: str, bias: str) -> str:
    return _attend(net, queries, keys, values, bias)[0]


def cache_audio(net: Layers, keys: str, values: str) -> dict[str, str]:
    """What the decoder keeps of one layer's view of the audio."""
    heads = net.spec.decoder_heads
    return {"keys": net.split_heads(keys, heads), "values": net.split_heads(values, heads)}


def attend_to_audio(net: Layers, queries: str, prefix: str, bias: str) -> tuple[str, str]:
    """Attend to the cross-attention cache, whose inputs' names begin with `prefix`."""
    keys, values = (net.cache(prefix + part, "S") for part in ("keys", "values"))
    return _attend(net, queries, keys, values, bias)


class EncoderHeads:
    """The fast kernels take no bias, so it rides in a wider head.

    The extra element is 1 in every query, and in each key it is that key's bias.
    """

    def __init__(self, net: Layers, count: int, bias: str) -> None:
        self._net, self._count, self._width = net, count, net.spec.width // count
        self._extra = 8 if net.spec.precision == "fp16" else 1  # a GPU's kernels need whole vectors
        self._mark = np.tile(np.arange(self._width + self._extra) == self._width, count)
        self._key_bias = net.op("Mul", bias, net.weight(self._mark))

    def mix(self, x: str, attention: str) -> str:
        net, scale = self._net, self._width**-0.5
        query, query_bias, key = (
            self._widen(net.weights[f"{attention}.{name}"])
            for name in ("q_proj.weight", "q_proj.bias", "k_proj.weight")
        )
        queries = net.linear(x, query * scale, query_bias * scale + self._mark)
        keys = net.op("Add", net.linear(x, key), self._key_bias)
        operands = queries, keys, net.project(x, attention, "v")
        return net.op(
            "MultiHeadAttention", *operands, num_heads=self._count, scale=1.0, domain=MICROSOFT
        )

    def _widen(self, rows: Floats) -> Floats:
        ends = np.arange(1, self._count + 1).repeat(self._extra) * self._width
        return np.insert(rows, ends, 0, axis=0)
