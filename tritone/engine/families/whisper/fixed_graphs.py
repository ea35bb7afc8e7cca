"""Edits the prepared graphs, as they are loaded, to work in place on memory that never moves.

The letters are those of `prepare.graphs`. The weights stay in the prepared folder.
"""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

from tritone.engine.families.whisper.spec import DECODER, ENCODER, MEMORY, Spec
from tritone.engine.onnx_tools.builder import element_type


def encoder(folder: Path, spec: Spec) -> bytes:
    """Stores the states in the `ring`, at the given `places` [B, S, 1]."""
    model = onnx.load(folder / ENCODER, load_external_data=False)
    graph = model.graph
    _add_input(graph, "ring", TensorProto.FLOAT, "capacity", spec.width)
    _add_input(graph, "places", TensorProto.INT64, "B", "S", 1)
    graph.node.append(helper.make_node("ScatterND", ["ring", "places", "states"], ["stored"]))
    graph.output[0].name = "stored"
    return bytes(model.SerializeToString())


def memory(folder: Path, spec: Spec) -> bytes:
    """Takes the states from the `ring`, at the given `places` [B, S], and clears the `text`."""
    model = onnx.load(folder / MEMORY, load_external_data=False)
    graph, floats = model.graph, element_type(spec.floats)
    del graph.input[:]
    _add_input(graph, "ring", TensorProto.FLOAT, "capacity", spec.width)
    _add_input(graph, "places", TensorProto.INT64, "B", "S")
    graph.node.insert(0, helper.make_node("Gather", ["ring", "places"], ["states"]))

    # A mask hides what an earlier batch left in the text's caches, but would not hide a NaN.
    _add_input(graph, "text", floats, "size")
    zero = helper.make_tensor("zero", floats, [1], [0])
    graph.node.append(helper.make_node("Shape", ["text"], ["text_size"]))
    graph.node.append(helper.make_node("ConstantOfShape", ["text_size"], ["cleared"], value=zero))
    graph.output.append(helper.make_empty_tensor_value_info("cleared"))
    return bytes(model.SerializeToString())


def decoder(folder: Path) -> bytes:
    """Writes the tokens' keys and values at `places` [B, H, T, 3], instead of appending them."""
    model = onnx.load(folder / DECODER, load_external_data=False)
    _add_input(model.graph, "places", TensorProto.INT64, "B", "H", "T", 3)
    for node in model.graph.node:
        if node.output[0].startswith("grown_"):
            past, fresh = node.input
            node.CopyFrom(helper.make_node("ScatterND", [past, "places", fresh], node.output))
    return bytes(model.SerializeToString())


def _add_input(graph: onnx.GraphProto, name: str, kind: int, *shape: int | str) -> None:
    graph.input.append(helper.make_tensor_value_info(name, kind, shape))
