"""Keeps a streaming Zipformer's caches in the layout that their readers want.

As exported, each cache is transposed whole for every chunk. Here only the chunk's own frames are,
and the batch comes first, as it does in the slot pool.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto, helper

from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.onnx_tools.matmul_rewrites import is_plain_depthwise

_SWAP = [1, 0, 2, 3]  # [heads, batch, ...] and [batch, heads, ...]
_KEYS, _VALUES = [2, 1, 3, 0], [2, 1, 0, 3]  # from [time, batch, heads, channels]
_ATTENTION = ("MatMul", "x", ("Transpose:split", ("Reshape:heads", ("Concat:all", "cache", "new"))))
_CONVOLUTIONS = (
    "Transpose",
    (
        "Add",
        ("Mul", ("Conv:chunkwise", ("Slice", "all"), "CHUNK_WEIGHT", "CHUNK_BIAS"), "SCALE"),
        ("Conv:causal", ("Concat:all", "cache", "new"), "WEIGHT", "BIAS"),
    ),
)


def rearrange(graph: GraphEditor, states: Mapping[str, str]) -> None:
    caches = _Caches(states)
    graph.rewrite(_ATTENTION, caches.attention)
    graph.rewrite(_CONVOLUTIONS, caches.convolutions)


class _Caches:
    def __init__(self, states: Mapping[str, str]) -> None:
        self._states = states

    def attention(self, graph: GraphEditor, found: Found) -> str | None:
        """[time, batch, heads * channels] becomes [batch, heads, time, channels]."""
        order = graph.attributes(found["split"])["perm"]
        if not self._slides(graph, found) or order not in (_KEYS, _VALUES):
            return None
        _, _, heads, channels = graph.shape(found["heads"])
        past, frames = graph.shape(found["cache"])[0], graph.shape(found["new"])[0]
        new = graph.op("Reshape", found["new"], [frames, -1, heads, channels])
        new = graph.op("Transpose", new, perm=[1, 2, 0, 3])
        whole = self._slide(graph, found["cache"], new, [heads, past, channels], axis=2)
        if order == _KEYS:
            whole = graph.op("Transpose", whole, perm=[0, 1, 3, 2])  # MatMul does this for nothing
        product = graph.op("MatMul", graph.op("Transpose", found["x"], perm=_SWAP), whole)
        return graph.op("Transpose", product, perm=_SWAP)

    def convolutions(self, graph: GraphEditor, found: Found) -> str | None:
        """[batch, channels, time] becomes [batch, time, channels]."""
        if (
            not self._slides(graph, found)
            or graph.attributes(found["out"])["perm"] != [2, 0, 1]
            or not all(
                is_plain_depthwise(graph.value(found[weight]), graph.attributes(found[node]))
                for weight, node in (("WEIGHT", "causal"), ("CHUNK_WEIGHT", "chunkwise"))
            )
        ):
            return None
        _, channels, past = graph.shape(found["cache"])
        new = graph.op("Transpose", found["new"], perm=[0, 2, 1])
        whole = self._slide(graph, found["cache"], new, [past, channels], axis=1)
        causal = _depthwise(graph, graph.op("Transpose", whole, perm=[1, 0, 2]), found["causal"])
        chunkwise = _depthwise(
            graph, graph.op("Transpose", new, perm=[1, 0, 2]), found["chunkwise"]
        )
        scaled = graph.op("Mul", chunkwise, graph.value(found["SCALE"]).T[:, None])
        return graph.op("Add", scaled, causal)

    def _slides(self, graph: GraphEditor, found: Found) -> bool:
        """Whether the cache is a state whose next value is cut from it and the new frames."""
        output = self._states.get(found["cache"])
        return bool(output and any(graph.matches(output, ("Slice", "all"), found)))

    def _slide(
        self, graph: GraphEditor, cache: str, new: str, sizes: Sequence[int], axis: int
    ) -> str:
        """Give a cache its new shape. Return it with the new frames behind it."""
        output = self._states[cache]
        for values, name in ((graph.inputs, cache), (graph.outputs, output)):
            values[name] = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *sizes])
        whole = graph.op("Concat", cache, new, axis=axis)
        end = np.iinfo(np.int64).max
        graph.replace(output, graph.op("Slice", whole, [-sizes[axis - 1]], [end], [axis]))
        return whole


def _depthwise(graph: GraphEditor, x: str, convolution: str) -> str:
    """Redo a convolution on [time, batch, channels].

    Time is the image's height and the batch its width, along which the kernel is vectorised.
    """
    source, weight, bias = graph.producer(convolution).input
    before, after = graph.attributes(convolution).get("pads", (0, 0))
    kernel, frames = graph.value(weight)[..., None], graph.shape(source)[2]
    channels = len(kernel)
    # Only a transposition that stands alone is fused into the kernel's own packing.
    image = graph.op("Reshape", x, [1, frames, -1, channels])
    image = graph.op("Transpose", image, perm=[0, 3, 1, 2])
    image = graph.op("Conv", image, kernel, bias, group=channels, pads=[before, 0, after, 0])
    image = graph.op("Transpose", image, perm=[0, 2, 3, 1])
    return graph.op("Reshape", image, [graph.shape(convolution)[2], -1, channels])
