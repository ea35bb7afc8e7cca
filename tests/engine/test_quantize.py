import numpy as np
import pytest
from onnx import numpy_helper

from tritone.engine.onnx_tools.builder import Graph, save
from tritone.engine.onnx_tools.prepack import prepack
from tritone.engine.onnx_tools.quantize import Int8Graph, quantize_rows
from tritone.engine.runtime import Network, Runtime, sessions

WEIGHT = np.random.default_rng(0).standard_normal((64, 48)).astype(np.float32)


def quantized_product(opset=20, alone=False, weight=WEIGHT, bits=7):
    graph = Graph()
    product = graph.op("MatMul", graph.input("x", np.float32, ["rows", 64]), weight)
    model = graph.model({"y": product})
    model.opset_import[0].version = opset
    quantize_rows(model, alone=alone, weight_bits=bits)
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


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("rows", [1, 5])
def test_the_largest_products_of_eight_bits_do_not_saturate(alone, rows):
    weight = np.ones_like(WEIGHT) * np.sign(WEIGHT[0])
    product = quantized_product(alone=alone, weight=weight, bits=8)
    assert product(np.ones((rows, 64))) == pytest.approx(np.ones((rows, 64)) @ weight, rel=0.01)


@pytest.mark.parametrize("depth", [1, 63, 64])
def test_neighbouring_weights_fit_sixteen_bits_and_a_prepacked_graph_still_says_so(depth, tmp_path):
    graph = Int8Graph()
    product = graph.multiply(graph.input("x", np.float32, ["rows", depth]), WEIGHT[:depth])
    model = graph.model({"y": product})
    arrays = map(numpy_helper.to_array, model.graph.initializer)
    [levels] = (each.astype(int) for each in arrays if each.dtype == np.int8)
    pairs = np.add.reduceat(levels, range(0, depth, 2))
    assert abs(levels).max() == 127
    assert 255 * abs(pairs).max() < 2**15
    save(model, file := tmp_path / "graph.onnx")
    prepack(file)
    assert not sessions._may_saturate(file)


def test_eight_bits_from_elsewhere_do_not_saturate_either():
    graph = Graph()
    rows, weight = np.full((5, 64), 255, np.uint8), np.full((64, 48), 127, np.int8)
    product = graph.op("MatMulInteger", graph.input("x", np.uint8, ["rows", 64]), weight)
    [sums] = Network(Runtime(), graph.model({"y": product}).SerializeToString()).fetch({"x": rows})
    assert (sums == 64 * 255 * 127).all()
