import numpy as np
import onnx

from tritone.engine.onnx_tools.editor import GraphEditor
from tritone.engine.runtime import Runtime

BRANCHING = """
<ir_version: 8, opset_import: ["": 13]>
branching (float[2] first, bool flag) => (float[2] doubled, float[2] chosen) <float two = {2}> {
    alias = Identity(first)
    doubled = Mul(two, alias)
    unused = Exp(first)
    negated = Neg(doubled)
    chosen = If(flag) <
        then_branch = yes () => (float[2] a) { a = Add(negated, alias) },
        else_branch = no () => (float[2] b) { b = Add(doubled, two) }>
}"""


def test_outputs_and_branches_follow_a_replacement_and_dead_nodes_go():
    graph = GraphEditor(onnx.parser.parse_model(BRANCHING))
    graph.rename_inputs(["x"])
    graph.rewrite(("Mul", "x", "FACTOR"), lambda graph, found: graph.op("Add", *[found["x"]] * 2))
    model = graph.finish()
    assert not {"Mul", "Exp"} & {node.op_type for node in model.graph.node}
    session = Runtime().session(model.SerializeToString())
    for flag, chosen in [(True, [-1, -3]), (False, [4, 8])]:
        outputs = session.run(None, {"x": np.float32([1, 3]), "flag": np.array(flag)})
        np.testing.assert_array_equal(outputs, [[2, 6], chosen])


def test_a_recurring_label_is_one_tensor_and_capitals_are_constants():
    graph = GraphEditor(onnx.parser.parse_model(BRANCHING))
    assert any(graph.matches("negated", ("Neg", ("Mul", "TWO", "x")), {}))
    assert not any(graph.matches("negated", ("Neg", ("Mul", "x", "x")), {}))
    assert not any(graph.matches("negated", ("Neg", "CONSTANT"), {}))
