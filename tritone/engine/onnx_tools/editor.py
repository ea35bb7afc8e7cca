"""Edits an ONNX graph by pattern: find the operators that make a tensor, and make it otherwise."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from tritone.engine.onnx_tools.builder import MICROSOFT
from tritone.engine.runtime import Array

# An operator with the patterns of its first inputs, or a label for any tensor. A label in capitals
# stands for a constant, and one that recurs for the same tensor. "Op:label" also labels a result.
Pattern = str | tuple[Any, ...]
Found = dict[str, str]
Shape = tuple[int, ...]
VARIES = -1  # a size that depends on the batch, which is also how Reshape asks for "the rest"

_COMMUTATIVE = ("Add", "Mul", "Max")


class GraphEditor:
    """Tensors are known by their names. Whatever no output needs any more is dropped at the end."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self.opset = next(each.version for each in model.opset_import if not each.domain)
        self.inputs = {value.name: value for value in model.graph.input}
        self.outputs = {value.name: value for value in model.graph.output}
        self.shapes: dict[str, Shape] = {}  # where they are known
        self._constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self._producers = {name: node for node in model.graph.node for name in node.output}
        self._replacements: dict[str, str] = {}
        taken = self._constants.keys() | self._producers.keys()
        self._names = (name for n in itertools.count() if (name := f"made/{n}") not in taken)
        for name in self._constants:
            self.inputs.pop(name, None)
        for node in model.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
                del self._producers[node.output[0]]
            elif node.op_type == "Identity":
                self.replace(node.output[0], node.input[0])

    def resolve(self, tensor: str) -> str:
        while tensor in self._replacements:
            tensor = self._replacements[tensor]
        return tensor

    def value(self, tensor: str) -> Array:
        return self._constants[self.resolve(tensor)]

    def is_constant(self, tensor: str) -> bool:
        return self.resolve(tensor) in self._constants

    def is_all(self, tensor: str, number: float) -> bool:
        if self.is_constant(tensor):
            return bool((self.value(tensor) == number).all())
        if not any(self.matches(tensor, ("ConstantOfShape",), {})):
            return False
        filling = self.attributes(tensor).get("value")
        return bool((numpy_helper.to_array(filling) if filling else 0) == number)

    def shape(self, tensor: str) -> Shape:
        return self.shapes.get(self.resolve(tensor), (VARIES,))

    def producer(self, tensor: str) -> onnx.NodeProto:
        return self._producers[self.resolve(tensor)]

    def attributes(self, tensor: str) -> dict[str, Any]:
        return {a.name: helper.get_attribute_value(a) for a in self.producer(tensor).attribute}

    def constant(self, value: npt.ArrayLike) -> str:
        name = next(self._names)
        self._constants[name] = np.asarray(value)
        return name

    def op(self, kind: str, *operands: str | npt.ArrayLike, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = next(self._names)
        self._producers[name] = helper.make_node(kind, inputs, [name], **attributes)
        return name

    def replace(self, tensor: str, other: str) -> None:
        self._replacements[tensor] = other
        if tensor in self.shapes:
            self.shapes.setdefault(other, self.shapes[tensor])

    def rename_inputs(self, names: Sequence[str]) -> None:
        """Give the first inputs these names."""
        values = list(self.inputs.values())
        for index, name in enumerate(names):
            if values[index].name != name:
                self.replace(values[index].name, name)
                values[index] = helper.make_value_info(name, values[index].type)
        self.inputs = {value.name: value for value in values}

    def rewrite(self, pattern: Pattern, rule: Callable[["GraphEditor", Found], str | None]) -> None:
        """Replace each tensor that fits the pattern, labelled "out", with the rule's, if any."""
        for node in self.nodes():
            for found in self.matches(node.output[0], pattern, {"out": node.output[0]}):
                if replacement := rule(self, found):
                    self.replace(node.output[0], replacement)
                    break

    def matches(self, tensor: str, pattern: Pattern, found: Found) -> Iterator[Found]:
        tensor = self.resolve(tensor)
        if isinstance(pattern, str):
            fits = self.is_constant(tensor) or not pattern.isupper()
            if pattern == "_" or (fits and found.get(pattern, tensor) == tensor):
                yield found | {pattern: tensor}
            return
        kind, _, label = pattern[0].partition(":")
        node = self._producers.get(tensor)
        if node is None or node.op_type != kind or len(node.input) < len(pattern) - 1:
            return
        for labelled in self.matches(tensor, label or "_", found):
            yield from self._match_each(node.input, pattern[1:], labelled)
            if kind in _COMMUTATIVE:
                yield from self._match_each(node.input[::-1], pattern[1:], labelled)

    def _match_each(
        self, tensors: Sequence[str], patterns: Sequence[Pattern], found: Found
    ) -> Iterator[Found]:
        if not patterns:
            yield found
            return
        for more in self.matches(tensors[0], patterns[0], found):
            yield from self._match_each(tensors[1:], patterns[1:], more)

    def nodes(self) -> list[onnx.NodeProto]:
        """Those that the outputs need, each after the producers of its inputs."""
        ordered, seen = [], set()
        stack = [(name, False) for name in reversed(self.outputs)]
        while stack:
            tensor, ready = stack.pop()
            node = self._producers.get(self.resolve(tensor))
            if node is not None and ready:
                ordered.append(node)
            elif node is not None and node.output[0] not in seen:
                seen.add(node.output[0])
                stack.append((tensor, True))
                stack += ((name, False) for name in [*captured(node), *node.input[::-1]])
        return ordered

    def finish(self) -> onnx.ModelProto:
        source = self._model
        model = onnx.ModelProto(ir_version=source.ir_version, opset_import=source.opset_import)
        model.metadata_props.extend(source.metadata_props)
        graph = model.graph
        graph.name = source.graph.name
        graph.input.extend(self.inputs.values())
        graph.output.extend(self.outputs.values())
        named: set[str] = set()  # subgraphs and callers know these tensors by their old names

        def keep_names(names: Sequence[str]) -> None:
            for name in names:
                if name in self._replacements and name not in named:
                    named.add(name)
                    graph.node.append(helper.make_node("Identity", [self.resolve(name)], [name]))

        used = {self.resolve(name) for name in self.outputs}
        for node in self.nodes():
            keep_names(captured(node))
            graph.node.append(node)
            graph.node[-1].ClearField("name")
            graph.node[-1].input[:] = map(self.resolve, node.input)
            used.update(map(self.resolve, [*node.input, *captured(node)]))
        keep_names(list(self.outputs))
        for name in sorted(used & self._constants.keys()):
            graph.initializer.append(numpy_helper.from_array(self._constants[name], name))
        if all(each.domain != MICROSOFT for each in model.opset_import):
            model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        return model


def captured(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node's branches or loop body may take from the graph around them."""
    graphs = [each.g for each in node.attribute if each.type == each.GRAPH]
    return [name for g in graphs for inner in g.node for name in (*inner.input, *captured(inner))]
