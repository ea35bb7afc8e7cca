"""Runs networks in a few fixed shapes, on memory that never moves.

With `Runtime.fixed_shapes` a GPU replays CUDA graphs. The CPU takes the same steps without the
graphs, so tests can compare its tokens.
"""

import itertools
import logging
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from tritone.engine.runtime import DTYPES, Array, Runtime

_NOT_CAPTURED = -1  # as a `gpu_graph_id`
_REFUSAL = "cannot use the graph capture feature"

_log = logging.getLogger(__name__)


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
    """A tensor at a fixed address on the device. Make and use it within `Runtime.call`."""

    value: ort.OrtValue
    shape: tuple[int, ...]
    dtype: npt.DTypeLike
    offset: int = 0  # in elements

    @classmethod
    def zeros(cls, runtime: Runtime, shape: tuple[int, ...], dtype: npt.DTypeLike) -> "Buffer":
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
        elements = self.value.numpy().reshape(-1)[self.offset :][: math.prod(self.shape)]
        return np.array(elements).reshape(self.shape)


class _Plan(NamedTuple):
    binding: ort.IOBinding
    options: ort.RunOptions
    inputs: dict[str, Buffer]
    outputs: dict[str, Buffer]


class FixedNetwork:
    """A graph with a plan for each set of input shapes and buffers: a binding and a CUDA graph.

    Plans are kept for ever, so pad the inputs to a few shapes (see `bucket`). Every tensor's shape
    must follow from the inputs' shapes, never from their values. ONNX Runtime captures no graph
    with `If`, `Loop` or an operator that CUDA lacks; such a one runs uncaptured, with a warning.

    `weights` is the folder of the external data of a graph that was edited in memory.
    """

    def __init__(self, runtime: Runtime, graph: Path | bytes, weights: Path | None = None) -> None:
        self._runtime = runtime
        try:
            self._session = runtime.session(graph, weights, captures=runtime.fixed_shapes)
        except Exception as error:
            if _REFUSAL not in str(error):
                raise
            _log.warning("A network runs without CUDA graphs: %s", error)
            self._session = runtime.session(graph, weights)
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = [each.name for each in self._session.get_outputs()]
        self.plans: dict[Hashable, _Plan] = {}
        self._graph_ids = itertools.count()

    def fetch(self, inputs: Mapping[str, Array | Buffer]) -> list[Array]:
        """Run, and copy every output to the host."""
        return self._runtime.call(lambda: [each.read() for each in self.run(inputs).values()])

    def run(
        self,
        inputs: Mapping[str, Array | Buffer],
        into: Mapping[str, Buffer] | None = None,
        idle: Mapping[str, Array] | None = None,
    ) -> dict[str, Buffer]:
        """Copy the arrays to the device, use the buffers where they lie, and return every output.

        An output goes `into` the given buffer, or else into one that the next run of these shapes
        overwrites. So run and read within one `Runtime.call`.

        A new plan is run several times. If an output goes into an input, and doing so twice would
        differ from doing it once, `idle` must give arrays in place of some inputs with which a run
        changes nothing.
        """
        return self._runtime.call(lambda: self._run(inputs, into or {}, idle or {}))

    def _run(
        self,
        inputs: Mapping[str, Array | Buffer],
        into: Mapping[str, Buffer],
        idle: Mapping[str, Array],
    ) -> dict[str, Buffer]:
        key = tuple(
            (name, each.shape, isinstance(each, Buffer) and each.address)
            for name, each in (*inputs.items(), *into.items())
        )
        if key not in self.plans:
            self.plans[key] = self._plan({**inputs, **idle}, into)
        plan = self.plans[key]
        _copy_arrays(inputs, plan.inputs)
        self._session.run_with_iobinding(plan.binding, plan.options)
        return dict(plan.outputs)

    def _plan(self, inputs: Mapping[str, Array | Buffer], into: Mapping[str, Buffer]) -> _Plan:
        runtime, binding = self._runtime, self._session.io_binding()
        buffers = {
            name: each
            if isinstance(each, Buffer)
            else Buffer.zeros(runtime, each.shape, DTYPES[self.inputs[name].type])
            for name, each in inputs.items()
        }
        _copy_arrays(inputs, buffers)
        for name, each in buffers.items():
            binding.bind_input(name, *runtime.device, each.dtype, each.shape, each.address)

        def bind_outputs(known: Mapping[str, Buffer]) -> None:
            for name in self.outputs:
                each = known.get(name)
                place = (each.dtype, each.shape, each.address) if each else ()
                binding.bind_output(name, *runtime.device, *place)

        # A first run tells the outputs' shapes. They cannot stay where it puts them: that memory
        # is the session's, and every captured graph uses it as scratch.
        bind_outputs(into)
        self._session.run_with_iobinding(binding, _as_graph(_NOT_CAPTURED))
        outputs = {
            name: into.get(name)
            or Buffer.zeros(runtime, tuple(each.shape()), DTYPES[each.data_type()])
            for name, each in zip(self.outputs, binding.get_outputs(), strict=True)
        }
        bind_outputs(outputs)
        options = _as_graph(next(self._graph_ids))
        self._session.run_with_iobinding(binding, options)  # twice to warm up, and once to capture
        return _Plan(binding, options, buffers, outputs)


def _copy_arrays(inputs: Mapping[str, Array | Buffer], buffers: Mapping[str, Buffer]) -> None:
    for name, each in inputs.items():
        if not isinstance(each, Buffer):
            buffers[name].write(each)


def _as_graph(graph_id: int) -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
