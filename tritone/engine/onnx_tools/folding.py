"""Works out, once, all that an exported graph computes from constants and shapes on every run."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime as ort
from onnx import helper

from tritone.engine.onnx_tools.editor import VARIES, Found, GraphEditor
from tritone.engine.runtime import Array

Feeds = Mapping[str, Array]


def fold(graph: GraphEditor, samples: Sequence[Feeds], only_batch_varies: bool) -> None:
    """Run inputs of different sizes to learn each tensor's shape, and which never change.

    What follows from a shape is folded only if the batch is all that varies: a few lengths cannot
    show what every other length would do.
    """
    tensors = [name for node in graph.nodes() for name in node.output if name]
    unheard = _independent_of_audio(graph, only_batch_varies)
    runs = _observe(graph, samples, [*graph.inputs, *tensors], unheard)
    for name in (*graph.inputs, *tensors):
        sizes = zip(*(run[f"shape/{name}"].tolist() for run in runs), strict=True)
        graph.shapes[name] = tuple(each[0] if len(set(each)) == 1 else VARIES for each in sizes)
    for name in unheard:
        if all(np.array_equal(run[name], runs[0][name]) for run in runs):
            graph.replace(name, graph.constant(runs[0][name]))
    if only_batch_varies:
        graph.rewrite(("Reshape", "x", "shape"), _fix_reshape)


def _independent_of_audio(graph: GraphEditor, with_shapes: bool) -> list[str]:
    found: dict[str, None] = {}
    for node in graph.nodes():
        inputs = [graph.resolve(name) for name in node.input if name]
        known = all(name in found or graph.is_constant(name) for name in inputs)
        has_branches = node.op_type in ("If", "Loop", "Scan")
        if (known and not has_branches) or (with_shapes and node.op_type == "Shape"):
            found.update(dict.fromkeys(filter(None, node.output)))
    return list(found)


def _observe(
    graph: GraphEditor, samples: Sequence[Feeds], shaped: Sequence[str], valued: Sequence[str]
) -> list[dict[str, Array]]:
    model = graph.finish()
    model.graph.node.extend(helper.make_node("Shape", [n], [f"shape/{n}"]) for n in shaped)
    names = [*valued, *(f"shape/{name}" for name in shaped)]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = plain_session(model.SerializeToString())
    return [dict(zip(names, session.run(names, feeds), strict=True)) for feeds in samples]


def plain_session(graph: bytes) -> ort.InferenceSession:
    """Runs a graph as it is written. It loads faster, too."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # failures come back as exceptions
    options.enable_cpu_mem_arena = False
    return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _fix_reshape(graph: GraphEditor, found: Found) -> str | None:
    shape = graph.shapes[found["out"]]
    if graph.is_constant(found["shape"]) or shape.count(VARIES) > 1 or 0 in shape:
        return None
    return graph.op("Reshape", found["x"], np.array(shape, np.int64))
