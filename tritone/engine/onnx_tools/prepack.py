"""Stores a graph's weights as the CPU's kernels read them, so that processes can share them.

ONNX Runtime otherwise packs a private copy in each session. It maps the stored one instead if
that equals what it would have packed, so the file is still right on another kind of processor.
"""

import tempfile
from pathlib import Path

import onnxruntime as ort

from tritone.engine.runtime import ERRORS_ONLY


def prepack(graph: Path) -> None:
    """Rewrite the graph and its `.data` file in place."""
    options = ort.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    # The next level lays tensors out for this very processor.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    for name, value in {
        "optimized_model_external_initializers_file_name": f"{graph.name}.data",
        "save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(f"session.{name}", value)
    with tempfile.TemporaryDirectory(dir=graph.parent) as scratch:
        options.optimized_model_filepath = str(Path(scratch, graph.name))
        ort.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        for written in Path(scratch).iterdir():
            written.replace(graph.with_name(written.name))
