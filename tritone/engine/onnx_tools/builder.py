"""Writes ONNX graphs one operator at a time."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"

OPSET = 20
_IR_VERSION = 10


class Graph:
    """Tensors are known by their names. Any other operand becomes a constant."""

    floats: int = onnx.TensorProto.FLOAT  # the type that it computes in

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._names = (f"{prefix}t{number}" for number in itertools.count())

    def input(self, name: str, dtype: npt.DTypeLike, shape: Sequence[int | str] | None) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return name

    def constant(self, value: npt.ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.constants[-1].name

    def op(self, kind: str, *operands: str | npt.ArrayLike, **attributes: Any) -> str:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(
        self, kind: str, count: int, *operands: str | npt.ArrayLike, **attributes: Any
    ) -> list[str]:
        """An operator with `count` outputs."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        outputs = list(itertools.islice(self._names, count))
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def model(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        """Finish the graph. `outputs` maps each output's public name to its tensor."""
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(MICROSOFT, 1)]
        model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        model.graph.name = "tritone"
        model.graph.input.extend(self._inputs)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        model.graph.node.extend(self.nodes)
        public = {tensor: name for name, tensor in outputs.items()}
        for node in model.graph.node:
            node.input[:] = [public.get(name, name) for name in node.input]
            node.output[:] = [public.get(name, name) for name in node.output]
        while self.constants:  # moved one by one, so that the weights are never held twice
            model.graph.initializer.append(self.constants.pop(0))
        return model

    def each_run(self, bounds: str, tensors: Sequence[str], body: Callable[..., str]) -> str:
        """Apply `body` to each run of the tensors' rows by itself, and join the results.

        `bounds` holds the first row of each run, and then the number of rows.
        """
        count = self.op("Squeeze", self.op("Sub", self.op("Shape", bounds), [1]))
        nothing = self.op("SequenceEmpty", dtype=self.floats)
        outer, self.nodes = self.nodes, []  # the constants stay outside, where they can be mapped
        turn, goes_on, done = itertools.islice(self._names, 3)
        first, stop = (self.op("Gather", bounds, self.op("Add", turn, [n])) for n in (0, 1))
        result = body(*(self.op("Slice", each, first, stop, [0]) for each in tensors))
        outputs = self.op("Identity", goes_on), self.op("SequenceInsert", done, result)
        value, sequence = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
        inputs = [
            value(turn, onnx.TensorProto.INT64, []),
            value(goes_on, onnx.TensorProto.BOOL, []),
        ]
        graph = helper.make_graph(
            self.nodes,
            turn,
            [*inputs, sequence(done, self.floats, None)],
            [value(outputs[0], onnx.TensorProto.BOOL, []), sequence(outputs[1], self.floats, None)],
        )
        self.nodes = outer
        results = self.op("Loop", count, "", nothing, body=graph)
        return self.op("ConcatFromSequence", results, axis=0)


def element_type(dtype: npt.DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def save(model: onnx.ModelProto, path: Path) -> None:
    """Keep the weights beside the graph: protobuf stops at 2 GB, and they can then be mapped."""
    with contextlib.chdir(path.parent):  # onnx refuses a name that the current folder has
        onnx.save_model(model, path.name, save_as_external_data=True, location=f"{path.name}.data")
