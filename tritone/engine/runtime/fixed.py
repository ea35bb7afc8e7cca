"""Runs networks in a few fixed shapes, on memory that never moves.

This is a GPU's path, and with `Runtime.fixed_shapes` it replays CUDA graphs. The CPU can take the
same steps without the graphs, so tests can compare its tokens.
"""

import io
import itertools
import logging
import math
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from tritone.engine.runtime import DTYPES, Array, Runtime
from tritone.engine.runtime.turns import turn

CACHED_SHAPES = 8  # for which ONNX Runtime keeps a convolution's cuDNN plans

_ALIGNMENT = 256  # bytes, as of CUDA's own allocations
_NOT_CAPTURED = -1  # as a `gpu_graph_id`
_REFUSAL = "cannot use the graph capture feature"

_log = logging.getLogger(__name__)
_graph_thread = ThreadPoolExecutor(1, "graphs")  # ONNX Runtime keeps CUDA graphs by thread


def bucket(size: int, most: int, least: int = 1) -> int:
    """The first of `least`, twice that, four times that and so on that holds `size`, or `most`."""
    if size > most:
        raise ValueError(f"{size} is beyond the largest shape, {most}")
    return min(least << (math.ceil(max(size, 1) / least) - 1).bit_length(), most)


def padded(rows: Array, count: int) -> Array:
    """With copies of the first row, which are as valid an input as it is."""
    return np.concatenate([rows, rows[:1].repeat(count - len(rows), axis=0)])


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor at a fixed address on the device. Read and write it within a `turn`."""

    value: ort.OrtValue
    shape: tuple[int, ...]
    dtype: npt.DTypeLike
    offset: int = 0  # in elements

    @classmethod
    def zeros(cls, runtime: Runtime, shape: tuple[int, ...], dtype: npt.DTypeLike) -> "Buffer":
        with turn():
            value = ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype), *runtime.device)
        return cls(value, shape, dtype)

    @property
    def address(self) -> int:
        return int(self.value.data_ptr()) + self.offset * np.dtype(self.dtype).itemsize

    def view(self, shape: tuple[int, ...], offset: int = 0) -> "Buffer":
        """Some of the same memory, so that one allocation serves every shape. It is for binding."""
        if offset + math.prod(shape) > math.prod(self.shape):
            raise ValueError(f"{shape} from {offset} does not fit into {self.shape}")
        return replace(self, shape=shape, offset=self.offset + offset)

    def write(self, array: Array) -> None:
        """Fill the whole allocation."""
        self.value.update_inplace(np.ascontiguousarray(array, self.dtype))

    def read(self) -> Array:
        """Copy the whole allocation to the host, and return this buffer's part."""
        return np.array(self.within(self.value.numpy()))

    def within(self, allocation: Array) -> Array:
        """This buffer's part of the host's copy of its allocation."""
        elements = allocation.reshape(-1).view(self.dtype)[self.offset :]
        return elements[: math.prod(self.shape)].reshape(self.shape)


class _Bundle:
    """Buffers in one allocation, since the host waits for the device at every copy."""

    def __init__(
        self, runtime: Runtime, tensors: Mapping[str, tuple[tuple[int, ...], npt.DTypeLike]]
    ) -> None:
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in tensors.values()]
        *starts, end = itertools.accumulate(
            (math.ceil(size / _ALIGNMENT) * _ALIGNMENT for size in sizes), initial=0
        )
        self._whole = Buffer.zeros(runtime, (max(end, _ALIGNMENT),), np.uint8)
        self.buffers = {
            name: Buffer(self._whole.value, shape, dtype, start // np.dtype(dtype).itemsize)
            for (name, (shape, dtype)), start in zip(tensors.items(), starts, strict=True)
        }

    def write(self, arrays: Mapping[str, Array | Buffer]) -> None:
        allocation = np.empty(self._whole.shape, np.uint8)
        for name, buffer in self.buffers.items():
            buffer.within(allocation)[...] = arrays[name]
        self._whole.write(allocation)

    def read(self) -> list[Array]:
        allocation = self._whole.value.numpy()
        return [np.array(each.within(allocation)) for each in self.buffers.values()]


class _Plan(NamedTuple):
    binding: ort.IOBinding
    graph_id: int
    inputs: dict[str, Buffer]
    sent: _Bundle  # the inputs that come from the host
    outputs: _Bundle  # those that were given no buffer


class FixedNetwork:
    """A graph with a plan for each set of input shapes and buffers: a binding and a CUDA graph.

    Plans are kept for ever, so pad the inputs to a few shapes (see `bucket`). Every tensor's shape
    must follow from the inputs' shapes, never from their values. ONNX Runtime captures no graph
    with `If`, `Loop` or an operator that CUDA lacks; such a one runs uncaptured, with a warning.

    `weights` is the folder of the external data of a graph that was edited in memory.
    """

    def __init__(self, runtime: Runtime, graph: Path | bytes, weights: Path | None = None) -> None:
        self._runtime, self._replays = runtime, runtime.fixed_shapes
        try:
            self._session = runtime.session(graph, weights, captures=self._replays)
        except Exception as error:
            if _REFUSAL not in str(error):
                raise
            _log.warning("A network runs without CUDA graphs: %s", error)
            self._session, self._replays = runtime.session(graph, weights), False
        self._convolves = self._replays and _convolves(graph)
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = [each.name for each in self._session.get_outputs()]
        self.plans: dict[Hashable, _Plan] = {}
        self._graph_ids = itertools.count()

    def run(
        self,
        inputs: Mapping[str, Array | Buffer],
        into: Mapping[str, Buffer] | None = None,
        idle: Mapping[str, Array] | None = None,
    ) -> dict[str, Buffer]:
        """Copy the arrays to the device, and use the buffers where they lie.

        An output goes `into` the given buffer. The others are returned, in buffers that the next
        run of these shapes overwrites. So run and read within one `turn`.

        A new plan is run several times. If an output goes into an input, and doing so twice would
        differ from doing it once, `idle` must give arrays in place of some inputs with which a run
        changes nothing.
        """
        with turn():
            return dict(self._run(inputs, into or {}, idle or {}).buffers)

    def fetch(
        self,
        inputs: Mapping[str, Array | Buffer],
        into: Mapping[str, Buffer] | None = None,
        idle: Mapping[str, Array] | None = None,
    ) -> list[Array]:
        """The same, but the outputs that it returns are copied to the host."""
        with turn():
            return self._run(inputs, into or {}, idle or {}).read()

    def _run(
        self,
        inputs: Mapping[str, Array | Buffer],
        into: Mapping[str, Buffer],
        idle: Mapping[str, Array],
    ) -> _Bundle:
        key = tuple(
            (name, each.shape, isinstance(each, Buffer) and each.address)
            for name, each in (*inputs.items(), *into.items())
        )
        if key not in self.plans:
            self.plans[key] = self._plan({**inputs, **idle}, into)
        plan = self.plans[key]
        plan.sent.write(inputs)
        self._launch(plan.binding, plan.graph_id)
        return plan.outputs

    def _plan(self, inputs: Mapping[str, Array | Buffer], into: Mapping[str, Buffer]) -> _Plan:
        runtime, binding = self._runtime, self._session.io_binding()
        if self._replays and self._convolves and len(self.plans) >= CACHED_SHAPES:
            # This shape would destroy the cuDNN plans that an earlier one's graph still uses.
            _log.warning("A network runs without CUDA graphs: its convolutions have many shapes")
            self._replays = False
        given = {name: each for name, each in inputs.items() if isinstance(each, Buffer)}
        arrays = {name: each for name, each in inputs.items() if name not in given}
        sent = _Bundle(
            runtime,
            {name: (each.shape, DTYPES[self.inputs[name].type]) for name, each in arrays.items()},
        )
        sent.write(arrays)
        for name, each in (buffers := given | sent.buffers).items():
            binding.bind_input(name, *runtime.device, each.dtype, each.shape, each.address)

        def bind_outputs(known: Mapping[str, Buffer]) -> None:
            for name in self.outputs:
                each = known.get(name)
                place = (each.dtype, each.shape, each.address) if each else ()
                binding.bind_output(name, *runtime.device, *place)

        # A first run tells the outputs' shapes. They cannot stay where it puts them: that memory
        # is the session's, and every captured graph uses it as scratch.
        bind_outputs(into)
        self._launch(binding, _NOT_CAPTURED)
        found = {
            name: (tuple(each.shape()), DTYPES[each.data_type()])
            for name, each in zip(self.outputs, binding.get_outputs(), strict=True)
            if name not in into
        }
        plan = _Plan(binding, next(self._graph_ids), buffers, sent, _Bundle(runtime, found))
        bind_outputs({**into, **plan.outputs.buffers})
        if self._replays:
            self._launch(binding, plan.graph_id)  # twice to warm up, and once to capture
        return plan

    def _launch(self, binding: ort.IOBinding, graph_id: int) -> None:
        run = self._session.run_with_iobinding
        if self._replays:
            _graph_thread.submit(run, binding, _as_graph(graph_id)).result()
        else:
            run(binding, _as_graph(_NOT_CAPTURED))


def _convolves(graph: Path | bytes) -> bool:
    import onnx  # it would take 6 MB in each process on a CPU

    source = io.BytesIO(graph) if isinstance(graph, bytes) else graph
    nodes = onnx.load(source, load_external_data=False).graph.node
    return any(node.op_type in ("Conv", "ConvTranspose") for node in nodes)


def _as_graph(graph_id: int) -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
