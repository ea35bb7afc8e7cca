import itertools
import threading

import pytest

from tritone.node.pauses import Pulse


@pytest.mark.parametrize(("times", "has_paused"), [([0, 0.6, 1.2], False), ([0, 0.8, 0.9], True)])
def test_a_pause_is_a_gap_between_beats_and_is_not_forgotten(times, has_paused):
    pulse = Pulse(iter(times).__next__)
    pulse.beat()
    pulse.beat()
    assert pulse.has_paused == has_paused


def test_long_work_is_no_pause():
    ticks, is_late = itertools.count(), threading.Event()

    def clock():
        if (tick := next(ticks)) == 2:
            is_late.set()
        return 0.6 * tick

    with (pulse := Pulse(clock)).beating():
        assert is_late.wait(60)
    assert not pulse.has_paused


def test_a_pause_just_before_the_end_counts():
    now = [0]
    with (pulse := Pulse(lambda: now[0])).beating():
        now[0] = 5
    assert pulse.has_paused
