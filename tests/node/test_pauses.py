import itertools
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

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


@pytest.fixture
def watched():
    """After a first batch, which ends at the time 0."""
    now, paused, timers = [0], threading.Event(), []
    with (pulse := Pulse(paused.set, lambda: now[0], timers.append)):
        pulse.watch_transit()

    def pass_time(*times):
        for now[0] in times:
            with pulse._changed:
                pulse._beat()

    yield pulse, pass_time, paused, timers
    pulse.stop()


@pytest.mark.parametrize(
    ("beats", "counts"),
    [
        ([0.8], True),  # the answer may not have left
        ([0.6, 60], True),  # the next batch may have waited all through it
        ([0.6, 60, 60.1], True),
        ([0.6, 60, 60.6], False),
        ([0.6, 1.2, 1.8], False),
    ],
)
def test_a_pause_counts_if_a_batch_may_have_been_in_transit(watched, beats, counts):
    pulse, pass_time, paused, _ = watched
    pass_time(*beats)
    with pulse:
        assert paused.is_set() == counts


def test_an_idle_stage_outlives_a_pause(watched):
    _, pass_time, paused, timers = watched
    pass_time(0.6, 3600)
    assert not paused.is_set() and timers[-1] == 0


def test_the_kernels_timer_runs_only_while_an_answer_may_be_leaving(watched):
    pulse, _, _, timers = watched
    assert timers[-1] > 0
    with pulse:
        assert timers[-1] == 0
    pulse.stop()
    assert timers[-1] == 0


SENDS_AFTER_A_PAUSE = """
import os, signal
from tritone.node.pauses import Pulse
with (pulse := Pulse(lambda: None)):
    pulse.watch_transit()
os.kill(os.getpid(), signal.SIGSTOP)
os.write(1, b"the answer")
"""


def test_a_process_that_stood_still_after_its_batch_never_sends_the_answer():
    process = subprocess.Popen([sys.executable, "-c", SENDS_AFTER_A_PAUSE], stdout=subprocess.PIPE)
    os.waitpid(process.pid, os.WUNTRACED)
    time.sleep(0.8)
    process.send_signal(signal.SIGCONT)
    assert (process.communicate()[0], process.returncode) == (b"", -signal.SIGALRM)
