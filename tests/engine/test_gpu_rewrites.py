import numpy as np
import pytest

from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.onnx_tools.editor import GraphEditor
from tritone.engine.onnx_tools.folding import plain_session
from tritone.engine.onnx_tools.gpu_rewrites import avoid_cudnn

UPSAMPLING = {"dilations": [1], "group": 1, "kernel_shape": [3], "pads": [0, 0], "strides": [3]}


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    ("kind", "shape", "settings", "is_rewritten"),
    [
        ("Conv", (4, 1, 11), {"group": 4}, True),
        ("Conv", (4, 1, 4), {"group": 4, "pads": [1, 2]}, True),
        ("Conv", (4, 4, 3), {"pads": [2, 0]}, True),
        ("Conv", (4, 4, 1), {}, True),
        ("ConvTranspose", (4, 4, 3), UPSAMPLING, True),
        ("Conv", (4, 2, 3), {"group": 2}, False),
        ("Conv", (4, 1, 3), {"group": 4, "strides": [2]}, False),
        ("Conv", (4, 4, 3), {"dilations": [2]}, False),
        ("ConvTranspose", (4, 4, 3), UPSAMPLING | {"strides": [2]}, False),
    ],
)
def test_convolutions_give_the_same_without_cudnn(kind, shape, settings, is_rewritten, has_bias):
    random, net = np.random.default_rng(0), Graph()
    x, weight, bias = (random.normal(size=n).astype(np.float32) for n in ((2, 4, 17), shape, 4))
    y = net.op(kind, net.input("x", np.float32, x.shape), weight, *[bias] * has_bias, **settings)
    avoid_cudnn(graph := GraphEditor(original := net.model({"y": y})))
    rewritten = graph.finish()
    assert (kind not in {node.op_type for node in rewritten.graph.node}) == is_rewritten
    results = (
        plain_session(each.SerializeToString()).run(None, {"x": x})[0]
        for each in (rewritten, original)
    )
    np.testing.assert_allclose(*results, atol=1e-5)
