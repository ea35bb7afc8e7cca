"""Keeps every stream's recurrent state in tensors that are allocated once, on the model's device.

The graph itself gathers a batch's rows from these pools and scatters the new ones back. Each pool
is bound as an input and as an output, which ONNX Runtime updates in place, so no state is stacked
in Python or crosses to the host.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime as ort

from tritone.engine.runtime import DTYPES, Array, Runtime
from tritone_common.errors import TritoneError

POOL, UPDATED = "pool/", "updated/"
READ, WRITE = "slots/read", "slots/write"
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
        self._outputs = [name for name in outputs if not name.startswith(UPDATED)]
        self._bind_outputs()  # first, since the binding lists its outputs in this order
        self._pools = []  # on the CPU, the binding does not keep their memory alive
        for state in self._session.get_inputs():
            if state.name.startswith(POOL):
                zeros = np.zeros((runtime.max_streams + 2, *state.shape[1:]), DTYPES[state.type])
                pool = ort.OrtValue.ortvalue_from_numpy(zeros, *runtime.device)
                self._binding.bind_ortvalue_input(state.name, pool)
                self._binding.bind_ortvalue_output(UPDATED + state.name, pool)
                self._pools.append(pool)

    def take(self) -> Slot:
        if not self._free:
            raise TritoneError("overloaded", "every stream slot of the model is taken")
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
        feeds = {READ: np.array(read, np.int64), WRITE: np.array(write, np.int64)}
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
