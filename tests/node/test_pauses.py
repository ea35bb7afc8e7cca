import itertools
import threading

from tritone.node.pauses import Pulse


def test_a_pause_is_noticed_while_the_work_goes_on():
    now, paused = [0], threading.Event()
    with Pulse(paused.set, lambda: now[0]):
        now[0] = 0.8
        assert paused.wait(60)


def test_a_pause_just_before_the_end_counts():
    now, paused = [0], threading.Event()
    with Pulse(paused.set, lambda: now[0]):
        now[0] = 0.8
    assert paused.is_set()


def test_long_work_is_no_pause():
    ticks, is_late, paused = itertools.count(), threading.Event(), threading.Event()

    def clock():
        if (tick := next(ticks)) == 2:
            is_late.set()
        return 0.6 * tick

    with Pulse(paused.set, clock):
        assert is_late.wait(60)
    assert not paused.is_set()


def test_the_time_between_two_batches_is_no_pause():
    now, paused = [0], threading.Event()
    pulse = Pulse(paused.set, lambda: now[0])
    for start in (0, 5, 60):
        now[0] = start
        with pulse:
            now[0] += 0.6
    assert not paused.is_set()
