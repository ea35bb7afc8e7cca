import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone.engine.errors import SetupError
from tritone.engine.families.interface import Step, rounds
from tritone.engine.onnx_tools.state_pools import pool_states
from tritone.engine.runtime import Runtime
from tritone.engine.runtime.slot_pool import SlotPool
from tritone_common.protocol.errors import TritoneError

# `total` sums the inputs with its batch in the middle; `last` does not depend on its old value.
GRAPH = """
<ir_version: 8, opset_import: ["": 13]>
counter (float[N, 3] x, float[2, N, 3] total, float[N, 3] last)
    => (float[N, 2, 3] sums, float[N, 3] before, float[2, N, 3] new_total, float[N, 3] new_last) {
    new_last = Abs(x)
    new_total = Add(total, x)
    sums = Transpose<perm = [1, 0, 2]>(new_total)
    before = Identity(last)
}"""
STATES = {"total": "new_total", "last": "new_last"}


def counter(streams, **settings):
    model = onnx.parser.parse_model(GRAPH)
    pool_states(model, STATES)
    return SlotPool(Runtime(max_streams=streams, **settings), model.SerializeToString())


@pytest.mark.parametrize("path", ["cpu", "as on a gpu"])
@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.permutations(range(4)), st.integers(1, 4), st.integers(0, 8))))
def test_each_slot_keeps_its_own_state_until_it_is_reused(path, turns):
    pool = counter(4, max_batch_size=3, fixed_shapes=path != "cpu")
    slots = [pool.take() for _ in range(4)]
    totals, lasts = np.zeros((2, 4, 3), np.float32)
    answers = []
    for turn, (order, size, leaver) in enumerate(turns):
        batch = order[:size]
        x = np.arange(size * 3, dtype=np.float32).reshape(size, 3) + turn
        totals[batch] += x
        answers.append((pool.run([slots[i] for i in batch], {"x": x}), totals[batch], lasts[batch]))
        lasts[batch] = x
        if leaver < 4:
            pool.give_back(slots[leaver])
            slots[leaver] = pool.take()
            totals[leaver] = lasts[leaver] = 0
    for (sums, before), total, last in answers:  # later runs leave earlier outputs alone
        np.testing.assert_array_equal(sums, np.stack([total, total], axis=1))
        np.testing.assert_array_equal(before, last)


def test_a_full_pool_refuses():
    pool = counter(1)
    pool.take()
    with pytest.raises(TritoneError, match="overloaded"):
        pool.take()


def test_a_fixed_batch_size_is_named():
    with pytest.raises(SetupError, match="dynamic batch"):
        pool_states(onnx.parser.parse_model(GRAPH.replace("N", "1")), STATES)


def test_a_round_has_each_stream_once_and_keeps_its_order():
    a, b, c = [], [], []
    steps = [Step(state, np.zeros((0, 80)), last=False) for state in (a, b, a, a, c, b)]
    assert list(rounds(steps)) == [[0, 1, 4], [2, 5], [3]]
    assert list(rounds([])) == []
