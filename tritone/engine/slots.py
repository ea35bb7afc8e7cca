"""Keeps every stream's recurrent state in tensors that are allocated once, on the model's device.

The graph itself gathers a batch's rows from these pools and scatters the new ones back. Each pool
is bound as an input and as an output, which ONNX Runtime updates in place, so no state is stacked
in Python or crosses to the host.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from tritone.engine.errors import Refusal, SetupError
from tritone.engine.families.seam import Step
from tritone.engine.runtime import DTYPES, Array, Runtime

_POOL, _UPDATED = "pool/", "updated/"
_READ, _WRITE = "slots/read", "slots/write"
_ZEROS = 0  # the row that is never written
_SCRATCH = 1  # and the one that is never read


@dataclass(eq=False)
class Slot:
    row: int
    zeroed: bool = True

    def zero(self) -> None:
        """Forget the state. It costs nothing: the next run reads the pool's row of zeros."""
        self.zeroed = True


class SlotPool:
    """Runs a graph that `pool_states` has prepared, for up to `runtime.max_streams` streams."""

    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._session = runtime.session(graph)
        self._binding = self._session.io_binding()
        self._free = list(range(_SCRATCH + runtime.max_streams, _SCRATCH, -1))
        # cuDNN plans every convolution anew when its shape changes, so a GPU's batch is padded.
        self._least_batch = 0 if runtime.gpu is None else runtime.max_batch_size
        outputs = [output.name for output in self._session.get_outputs()]
        self._outputs = [name for name in outputs if not name.startswith(_UPDATED)]
        self._bind_outputs()  # first, since the binding lists its outputs in this order
        self._pools = []  # on the CPU, the binding does not keep their memory alive
        for state in self._session.get_inputs():
            if state.name.startswith(_POOL):
                zeros = np.zeros((runtime.max_streams + 2, *state.shape[1:]), DTYPES[state.type])
                pool = ort.OrtValue.ortvalue_from_numpy(zeros, *runtime.device)
                self._binding.bind_ortvalue_input(state.name, pool)
                self._binding.bind_ortvalue_output(_UPDATED + state.name, pool)
                self._pools.append(pool)

    def take(self) -> Slot:
        if not self._free:
            raise Refusal("overloaded", "every stream slot of the model is taken")
        return Slot(self._free.pop())

    def give_back(self, slot: Slot) -> None:
        self._free.append(slot.row)

    def run(self, slots: Sequence[Slot], inputs: Mapping[str, Array]) -> list[Array]:
        """Advance distinct slots, one for each batch row. Return the outputs that are not state.

        The batch is the first axis of the inputs and of those outputs.
        """
        spare = max(0, self._least_batch - len(slots))
        read = [_ZEROS if slot.zeroed else slot.row for slot in slots] + [_ZEROS] * spare
        write = [[slot.row] for slot in slots] + [[_SCRATCH]] * spare
        feeds = {_READ: np.array(read, np.int64), _WRITE: np.array(write, np.int64)}
        for name, value in inputs.items():
            feeds[name] = np.ascontiguousarray(np.concatenate([value, value[:1].repeat(spare, 0)]))
        for name, value in feeds.items():
            self._binding.bind_cpu_input(name, value)
        self._bind_outputs()  # else they would keep the last batch's buffers and shapes
        self._session.run_with_iobinding(self._binding)
        for slot in slots:
            slot.zeroed = False
        outputs = self._binding.get_outputs_as_ortvaluevector()
        return [outputs[index].numpy()[: len(slots)] for index in range(len(self._outputs))]

    def _bind_outputs(self) -> None:
        for name in self._outputs:
            self._binding.bind_output(name, "cpu")


def pool_states(model: onnx.ModelProto, states: Mapping[str, str]) -> None:
    """Rewrite a graph for `SlotPool`. `states` maps each state's input to its next value's output.

    A state starts as zeros, and its one axis of no fixed size is the batch.
    """
    graph = model.graph
    inputs = [value for value in graph.input if value.name not in states]
    outputs = [value for value in graph.output if value.name not in states.values()]
    inputs.append(helper.make_tensor_value_info(_READ, TensorProto.INT64, ["N"]))
    inputs.append(helper.make_tensor_value_info(_WRITE, TensorProto.INT64, ["N", 1]))
    nodes = list(graph.node)
    # ONNX Runtime works from the last output back. So each layer's state is stored while it is
    # still in the processor's cache, not after the last layer.
    for state in (value for value in reversed(graph.input) if value.name in states):
        sizes = [dim.dim_value for dim in state.type.tensor_type.shape.dim]
        if sizes.count(0) != 1:
            raise SetupError(f"{state.name} cannot be batched: export with a dynamic batch size")
        pool, kind = _POOL + state.name, state.type.tensor_type.elem_type
        shape: list[str | int] = ["slots", *filter(None, sizes)]
        inputs.append(helper.make_tensor_value_info(pool, kind, shape))
        outputs.append(helper.make_tensor_value_info(_UPDATED + pool, kind, shape))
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
    gather = [node("Gather", [pool, _READ], [rows])]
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
        node("ScatterND", [pool, _WRITE, new_rows], [_UPDATED + pool]),
    ]
    return gather, scatter


def rounds(steps: Sequence[Step[Any]]) -> Iterator[list[int]]:
    """Split the steps' indices so that a round has each stream at most once, in their order."""
    by_stream: dict[int, list[int]] = {}
    for index, step in enumerate(steps):
        by_stream.setdefault(id(step.state), []).append(index)
    for turn in range(max(map(len, by_stream.values()), default=0)):
        yield [indices[turn] for indices in by_stream.values() if turn < len(indices)]
