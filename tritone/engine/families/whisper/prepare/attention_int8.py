"""Attention to the audio in integers. All but the decoder's parts take one segment at a time.

Keys and values are centred on the segment's mean. Centring the keys moves all of a query's scores
alike, so the attention weights stay the same. With the values centred, the many weights too small
for a byte stand for the mean value instead of for zero. Each channel has its own step, which is
applied to the queries or to the result.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tritone.engine.families.whisper.prepare.layers import Layers
from tritone.engine.onnx_tools.builder import MICROSOFT

_LEVELS = 63  # with eight bits, AVX2 without VNNI would saturate
_ONE = np.float32(1)
_SIGNS = np.array([1, -1], np.float32).reshape(2, 1, 1)
_TINY = np.float32(1e-12)


class _Packed(NamedTuple):
    levels: str  # int8 [1, S, width]
    step: str  # [1, 1, width]
    mean: str


def cache_audio(net: Layers, keys: str, values: str) -> dict[str, str]:
    heads, packed_keys, packed_values = net.spec.decoder_heads, _pack(net, keys), _pack(net, values)
    return {
        "keys": _key_columns(net, packed_keys.levels, heads),
        "values": net.split_heads(packed_values.levels, heads),
        "scales": net.op("Concat", packed_keys.step, *packed_values[1:], axis=1),
    }


def attend_to_text(net: Layers, queries: str, keys: str, values: str, bias: str) -> str:
    """In 64 bits, so that the order of the sums does not show in the 32 that are kept.

    A token's prediction is then the same whether it is fed alone or among guesses.
    """
    operands = net.split_heads(queries, net.spec.decoder_heads), keys, values, bias
    queries, keys, values, bias = (net.op("Cast", x, to=TensorProto.DOUBLE) for x in operands)
    scores = net.op("MatMul", queries, net.op("Transpose", keys, perm=[0, 1, 3, 2]))
    mixed = net.op("MatMul", net.op("Softmax", net.op("Add", scores, bias)), values)
    return net.merge_heads(net.as_float32(mixed))


def attend_to_audio(net: Layers, queries: str, prefix: str, bias: str) -> tuple[str, str]:
    """Each row of queries and of weights has its own scale, so a batch's rows stay independent."""
    heads, head_width = net.spec.decoder_heads, net.spec.head_width
    keys = net.input(f"{prefix}keys", np.int8, ["B", heads, head_width, "S"])
    values = net.input(f"{prefix}values", np.int8, ["B", heads, "S", head_width])
    scales = net.input(f"{prefix}scales", np.float32, ["B", 3, net.spec.width])
    key_step, value_step, mean = net.ops("Split", 3, scales, axis=1, num_outputs=3)

    queries = net.split_heads(net.op("Mul", queries, key_step), heads)
    largest = net.op("Max", net.op("ReduceMax", net.op("Abs", queries), [-1]), _TINY)
    # The queries' positive and negative parts are multiplied apart, as `_multiply` takes no sign.
    queries, largest, keys = (net.op("Unsqueeze", each, [2]) for each in (queries, largest, keys))
    parts = _multiply(net, net.op("Mul", queries, _SIGNS), largest, keys)
    scores = net.op("Sub", *(net.op("Gather", parts, sign, axis=2) for sign in (0, 1)))
    attention_weights = net.op("Softmax", net.op("Add", scores, bias))
    mixed = _multiply(net, attention_weights, net.op("ReduceMax", attention_weights, [-1]), values)
    return net.op("Add", net.op("Mul", net.merge_heads(mixed), value_step), mean), attention_weights


class EncoderHeads:
    def __init__(self, net: Layers, count: int, bias: str) -> None:
        self._net, self._count = net, count
        self._bias = net.op("Reshape", bias, [-1])

    def mix(self, x: str, attention: str) -> str:
        net, count = self._net, self._count
        keys, values = (_pack(net, net.project(x, attention, part)) for part in "kv")
        queries = net.project(x, attention, "q", (net.spec.width // count) ** -0.5)
        operands = (
            net.split_heads(net.op("Mul", queries, keys.step), count),
            _key_columns(net, keys.levels, count),
            net.split_heads(values.levels, count),
        )
        # One head at a time, so that its scores stay in the processor's cache.
        heads = (net.ops("Split", count, each, axis=1, num_outputs=count) for each in operands)
        mixed = net.merge_heads(net.op("Concat", *map(self._head, *heads), axis=1))
        return net.op("Add", net.op("Mul", mixed, values.step), values.mean)

    def _head(self, queries: str, keys: str, values: str) -> str:
        net = self._net
        scores = net.op(
            "DynamicQuantizeMatMul", queries, keys, _ONE, "", self._bias, domain=MICROSOFT
        )
        attention_weights = net.op("Softmax", scores)
        steps = net.op("Div", net.op("ReduceMax", attention_weights, [-1]), np.float32(255))
        levels = net.op("QuantizeLinear", attention_weights, net.op("Reshape", steps, [-1]), axis=2)
        mixed = net.op("MatMulIntegerToFloat", levels, values, _ONE, _ONE, domain=MICROSOFT)
        return net.op("Mul", mixed, steps)


def _pack(net: Layers, x: str) -> _Packed:
    def along_positions(reduction: str, rows: str) -> str:
        # Down the columns of a plain matrix, it is three to ten times as fast.
        return net.op("Unsqueeze", net.op(reduction, net.op("Squeeze", rows, [0]), [0]), [0])

    mean = along_positions("ReduceMean", x)
    centred = net.op("Sub", x, mean)
    largest = net.op("Max", along_positions("ReduceMax", net.op("Abs", centred)), _TINY)
    step = net.op("Div", largest, np.float32(_LEVELS))
    levels = net.op("QuantizeLinear", net.op("Div", centred, step), _ONE, np.int8(0))
    return _Packed(levels, step, mean)


def _key_columns(net: Layers, keys: str, heads: int) -> str:
    """[1, S, width] gives [1, H, width / H, S]."""
    columns = net.op("Transpose", keys, perm=[0, 2, 1])
    return net.op("Reshape", columns, [1, heads, net.spec.width // heads, -1])


def _multiply(net: Layers, rows: str, largest: str, levels: str) -> str:
    """What is below zero counts as zero.

    Only with no zero point and no scale does ONNX Runtime multiply a single row without first
    repacking the whole cache.
    """
    step = net.op("Div", largest, np.float32(255))
    rounded = net.op("QuantizeLinear", net.op("Div", rows, step), _ONE)
    return net.op("Mul", net.as_float32(net.op("MatMulInteger", rounded, levels)), step)
