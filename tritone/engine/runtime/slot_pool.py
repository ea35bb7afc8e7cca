"""Keeps every stream's recurrent state in tensors that are allocated once, on the model's device.

The graph itself gathers a batch's rows from these pools and scatters the new ones back. Each pool
is bound as an input and as an output, which ONNX Runtime updates in place, so no state is stacked
in Python or crosses to the host.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime as ort

from tritone.engine.runtime import DTYPES, Array, Runtime
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, padded
from tritone.engine.runtime.memory import StateLostError, is_out_of_memory
from tritone_common.protocol.errors import TritoneError

Result = TypeVar("Result")

POOL, UPDATED = "pool/", "updated/"
READ, WRITE = "slots/read", "slots/write"
_ZEROS = 0  # the row that is never written
_SCRATCH = 1  # and the one that is never read
_CRAMPED_SECONDS = 300.0  # for which batches stay smaller after memory has run out

_log = logging.getLogger(__name__)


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
        self._runtime = runtime
        self._step = (_FixedStep if runtime.pads_batches else _Step)(runtime, graph)
        self._free = list(range(_SCRATCH + runtime.max_streams, _SCRATCH, -1))
        self._cramped_size, self._cramped_until = 0, 0.0

    @property
    def batch_size(self) -> int:
        is_cramped = time.monotonic() < self._cramped_until
        return self._cramped_size if is_cramped else self._runtime.max_batch_size

    def take(self) -> Slot:
        if not self._free:
            raise TritoneError("overloaded", "every stream slot of the model is taken")
        return Slot(self._free.pop())

    def give_back(self, slot: Slot) -> None:
        self._free.append(slot.row)

    def run(self, slots: Sequence[Slot], inputs: Mapping[str, Array]) -> list[Array]:
        """Advance distinct slots, one for each batch row. Return the outputs that are not state.

        The batch is the first axis of the inputs and of those outputs. If memory runs out, some
        layers have already stored their state, so this raises StateLostError and cannot be redone.
        """
        parts, size = [], self.batch_size
        for first in range(0, len(slots), size):
            rows = slice(first, min(first + size, len(slots)))
            own = {name: each[rows] for name, each in inputs.items()}
            outputs = self._advance(self._step.fetch, slots[rows], own)
            parts.append([output[: rows.stop - first] for output in outputs])
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def run_on_device(self, slots: Sequence[Slot], inputs: Mapping[str, Array]) -> list[Buffer]:
        """For one batch, within a `turn`: the outputs keep their padding, until the next run."""
        assert isinstance(self._step, _FixedStep)
        return self._advance(self._step.run, slots, inputs)

    def _advance(
        self,
        step: Callable[[Mapping[str, Array]], Result],
        slots: Sequence[Slot],
        inputs: Mapping[str, Array],
    ) -> Result:
        # cuDNN plans every convolution anew when its shape changes, so a GPU's batch is padded.
        size = self.batch_size if self._runtime.pads_batches else len(slots)
        spare = size - len(slots)
        read = [_ZEROS if slot.zeroed else slot.row for slot in slots] + [_ZEROS] * spare
        write = [[slot.row] for slot in slots] + [[_SCRATCH]] * spare
        feeds = {READ: np.array(read, np.int64), WRITE: np.array(write, np.int64)}
        feeds |= {name: np.ascontiguousarray(padded(each, size)) for name, each in inputs.items()}
        try:
            outputs = step(feeds)
        except Exception as error:
            if size == 1 or not is_out_of_memory(error):
                raise
            self._cramped_size, self._cramped_until = size // 2, time.monotonic() + _CRAMPED_SECONDS
            _log.warning("A batch of %d streams ran out of memory, and is split", size)
            raise StateLostError from error
        for slot in slots:
            slot.zeroed = False
        return outputs


class _Step:
    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._session = runtime.session(graph)
        self._binding = self._session.io_binding()
        outputs = [output.name for output in self._session.get_outputs()]
        self._outputs = [name for name in outputs if not name.startswith(UPDATED)]
        self._bind_outputs()  # first, since the binding lists its outputs in this order
        self._pools = _pools(runtime, self._session.get_inputs())
        for name, pool in self._pools.items():
            self._binding.bind_ortvalue_input(name, pool.value)
            self._binding.bind_ortvalue_output(UPDATED + name, pool.value)

    def fetch(self, feeds: Mapping[str, Array]) -> list[Array]:
        for name, value in feeds.items():
            self._binding.bind_cpu_input(name, value)
        self._bind_outputs()  # else they would keep the last batch's buffers and shapes
        self._session.run_with_iobinding(self._binding)
        outputs = self._binding.get_outputs_as_ortvaluevector()
        return [outputs[index].numpy() for index in range(len(self._outputs))]

    def _bind_outputs(self) -> None:
        for name in self._outputs:
            self._binding.bind_output(name, "cpu")


class _FixedStep:
    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._network = FixedNetwork(runtime, graph)
        self._pools = _pools(runtime, self._network.inputs.values())
        self._updated = {UPDATED + name: pool for name, pool in self._pools.items()}

    def fetch(self, feeds: Mapping[str, Array]) -> list[Array]:
        return self._network.fetch({**feeds, **self._pools}, self._updated, _idle(feeds))

    def run(self, feeds: Mapping[str, Array]) -> list[Buffer]:
        outputs = self._network.run({**feeds, **self._pools}, self._updated, _idle(feeds))
        return list(outputs.values())


def _idle(feeds: Mapping[str, Array]) -> dict[str, Array]:
    return {WRITE: np.full_like(feeds[WRITE], _SCRATCH)}


def _pools(runtime: Runtime, inputs: Iterable[ort.NodeArg]) -> dict[str, Buffer]:
    rows = runtime.max_streams + 2
    return {
        state.name: Buffer.zeros(runtime, (rows, *state.shape[1:]), DTYPES[state.type])
        for state in inputs
        if state.name.startswith(POOL)
    }
