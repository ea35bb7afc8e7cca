import numpy as np
import pytest

from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.onnx_tools.quantize import quantize_rows
from tritone.engine.runtime import Network, Runtime

WEIGHT = np.random.default_rng(0).standard_normal((64, 48)).astype(np.float32)


def quantized_product(opset=20, alone=False):
    graph = Graph()
    product = graph.op("MatMul", graph.input("x", np.float32, ["rows", 64]), WEIGHT)
    model = graph.model({"y": product})
    model.opset_import[0].version = opset
    quantize_rows(model, alone=alone)
    assert "MatMul" not in {node.op_type for node in model.graph.node}
    network = Network(Runtime(), model.SerializeToString())
    return lambda rows: network.run({"x": rows.astype(np.float32)})[0][0]


@pytest.mark.parametrize(("opset", "alone"), [(13, False), (20, False), (20, True)])
def test_the_product_is_close_to_the_float_one(opset, alone):
    rows = np.random.default_rng(1).standard_normal((5, 64))
    error = quantized_product(opset, alone)(rows) - rows @ WEIGHT
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(rows @ WEIGHT)


def test_a_row_ignores_loud_and_silent_companions():
    product = quantized_product()
    rows = np.random.default_rng(2).standard_normal((3, 64)) * [[1], [1000], [0]]
    together = product(rows)
    assert np.array_equal(product(rows[:1])[0], together[0])
    assert not together[2].any()
