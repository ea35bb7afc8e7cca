"""Finds out whether ONNX Runtime can use a GPU."""

import numpy as np

from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime import Network, Runtime


def try_gpu(gpu: int) -> None:
    """Multiply two matrices there, or raise."""
    graph, ones = Graph(), np.ones((2, 2), np.float32)
    product = graph.op("MatMul", graph.input("x", np.float32, [2, 2]), ones)
    Network(Runtime(gpu), graph.model({"y": product}).SerializeToString()).run({"x": ones})
