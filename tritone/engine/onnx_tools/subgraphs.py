"""Keeps the weights of a graph's branches and loops in its own file.

ONNX Runtime refuses to read those from a `.data` file that is a link, as a repository's files are.
"""

from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data


def embed_subgraph_weights(path: Path) -> None:
    model = onnx.load(path, load_external_data=False)
    weights = (each for graph in _subgraphs(model.graph) for each in graph.initializer)
    if external := list(filter(uses_external_data, weights)):
        for tensor in external:
            load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        path.write_bytes(model.SerializeToString())


def _subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    for node in graph.node:
        for inner in (each.g for each in node.attribute if each.type == each.GRAPH):
            yield inner
            yield from _subgraphs(inner)
