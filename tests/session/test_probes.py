import pytest

from tritone_common.process.probes import ProbeSchedule


@pytest.mark.parametrize(
    ("costs", "pause"), [([0.01], 15), ([0.4], 400), ([60], 600), ([0.02, 9], 20)]
)
def test_probes_take_a_small_share_of_a_slow_models_time(costs, pause):
    schedule = ProbeSchedule(15)
    assert schedule.is_due(0)
    for cost in costs:
        schedule.passed(100 - cost, 100)
    assert [schedule.is_due(100 + pause + each) for each in (-0.1, 0.1)] == [False, True]
    schedule.hasten()
    assert schedule.is_due(100)
