"""Finds out whether ONNX Runtime can use a GPU."""

import numpy as np

from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime import Runtime


def try_gpu(gpu: int) -> None:
    """Use cuBLAS, cuDNN and one of ONNX Runtime's own kernels there, or raise.

    cuDNN may be missing, and the kernels are not built for every card.
    """
    graph, ones = Graph(), np.ones((1, 1, 2, 2), np.float32)
    product = graph.op("MatMul", graph.input("x", np.float32, ones.shape), ones[0, 0])
    y = graph.op("Sigmoid", graph.op("Conv", product, ones))
    Runtime(gpu).session(graph.model({"y": y}).SerializeToString()).run(None, {"x": ones})
