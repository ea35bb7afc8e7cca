"""The parts of the `--fixed-shapes` path, on the CPU."""

import threading

import numpy as np
import onnx
import pytest

from tritone.engine.runtime import Runtime
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, bucket

FIXED = Runtime(fixed_shapes=True)
ADDER = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["": 13]>
adder (float[N] x, float[N] total) => (float[N] sum, float[N] negated) {
    sum = Add(total, x)
    negated = Neg(x)
}""").SerializeToString()


def floats(*values):
    return np.array(values, np.float32)


def test_sizes_fall_into_a_few_buckets():
    assert [bucket(size, 6) for size in range(7)] == [1, 1, 2, 4, 4, 6, 6]
    assert [bucket(size, 1500, 200) for size in (1, 200, 201, 801)] == [200, 200, 400, 1500]
    with pytest.raises(ValueError, match="largest shape"):
        bucket(7, 6)


def test_each_shape_is_bound_once_and_its_outputs_never_move():
    network, addresses = FixedNetwork(FIXED, ADDER), set()
    for x in (floats(1, 2), floats(3), floats(4, 5), floats(6)):
        outputs = network.run({"x": x, "total": x})
        np.testing.assert_array_equal(outputs["sum"].read(), 2 * x)
        addresses.add(outputs["sum"].address)
    assert len(addresses) == len(network.plans) == 2


def test_state_that_is_updated_in_place_is_fed_once_although_a_new_plan_runs_often():
    network, pool = FixedNetwork(FIXED, ADDER), Buffer.zeros(FIXED, (4,), np.float32)
    for offset in (0, 2, 2):
        total = pool.view((2,), offset)
        network.run({"x": floats(1, 2), "total": total}, {"sum": total}, idle={"x": floats(0, 0)})
    assert pool.read().tolist() == [1, 2, 2, 4]
    assert pool.view((1, 2), 1).read().tolist() == [[2, 2]]
    with pytest.raises(ValueError, match="does not fit"):
        pool.view((2,), 3)


def test_a_graph_that_cannot_be_captured_still_runs(monkeypatch, caplog):
    def refusing(runtime, graph, weights=None, captures=False, session=Runtime.session):
        if captures:
            raise RuntimeError("This session cannot use the graph capture feature as requested")
        return session(runtime, graph, weights)

    monkeypatch.setattr(Runtime, "session", refusing)
    outputs = FixedNetwork(FIXED, ADDER).run({"x": floats(1), "total": floats(2)})
    assert outputs["sum"].read().tolist() == [3]
    assert "without CUDA graphs" in caplog.text


def test_all_callers_work_on_one_thread():
    threads = [FIXED.call(lambda: FIXED.call(threading.get_ident))]
    other = threading.Thread(target=lambda: threads.append(FIXED.call(threading.get_ident)))
    other.start()
    other.join()
    assert threads[0] == threads[1] != threading.get_ident() == Runtime().call(threading.get_ident)
