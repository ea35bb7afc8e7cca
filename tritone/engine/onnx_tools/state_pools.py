"""Rewrites a graph so that it keeps its recurrent state in a `SlotPool`."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tritone.engine.errors import SetupError
from tritone.engine.runtime.slot_pool import (
    POOL,
    READ,
    UPDATED,
    WRITE,
)


def pool_states(model: onnx.ModelProto, states: Mapping[str, str]) -> None:
    """Rewrite a graph for `SlotPool`. `states` maps each state's input to its next value's output.

    A state starts as zeros, and its one axis of no fixed size is the batch.
    """
    graph = model.graph
    inputs = [value for value in graph.input if value.name not in states]
    outputs = [value for value in graph.output if value.name not in states.values()]
    inputs.append(helper.make_tensor_value_info(READ, TensorProto.INT64, ["N"]))
    inputs.append(helper.make_tensor_value_info(WRITE, TensorProto.INT64, ["N", 1]))
    nodes = list(graph.node)
    # ONNX Runtime works from the last output back. So each layer's state is stored while it is
    # still in the processor's cache, not after the last layer.
    for state in (value for value in reversed(graph.input) if value.name in states):
        sizes = [dim.dim_value for dim in state.type.tensor_type.shape.dim]
        if sizes.count(0) != 1:
            raise SetupError(f"{state.name} cannot be batched: export with a dynamic batch size")
        pool, kind = POOL + state.name, state.type.tensor_type.elem_type
        shape: list[str | int] = ["slots", *filter(None, sizes)]
        inputs.append(helper.make_tensor_value_info(pool, kind, shape))
        outputs.append(helper.make_tensor_value_info(UPDATED + pool, kind, shape))
        gather, scatter = _pool_access(pool, state.name, states[state.name], sizes)
        nodes = gather + nodes + scatter
    pooled = helper.make_graph(nodes, graph.name, inputs, outputs)
    for name in ("node", "input", "output"):
        graph.ClearField(name)
        getattr(graph, name).extend(getattr(pooled, name))


def _pool_access(
    pool: str, state: str, new_state: str, sizes: list[int]
) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """The nodes that read a state from its pool, and those that write its next value back."""
    node = helper.make_node
    axis = sizes.index(0)
    rows, shape, moved, new_rows = (
        f"{pool}/{part}" for part in ("rows", "shape", "moved", "new_rows")
    )
    rows = rows if axis else state
    gather = [node("Gather", [pool, READ], [rows])]
    scatter = []
    if set(sizes[:axis]) == {1}:  # the batch already leads in memory
        target = numpy_helper.from_array(np.array([size or -1 for size in sizes], np.int64))
        gather += [
            node("Constant", [], [moved], value=target),
            node("Reshape", [rows, moved], [state]),
        ]
    elif axis:
        order = [*range(1, axis + 1), 0, *range(axis + 1, len(sizes))]
        gather.append(node("Transpose", [rows], [state], perm=order))
        scatter.append(node("Transpose", [new_state], [moved], perm=np.argsort(order).tolist()))
        new_state = moved
    # Taking the shape from the old rows also ensures that they are read before they are written.
    gather.append(node("Shape", [rows], [shape]))
    scatter += [
        node("Reshape", [new_state, shape], [new_rows]),
        node("ScatterND", [pool, WRITE, new_rows], [UPDATED + pool]),
    ]
    return gather, scatter
