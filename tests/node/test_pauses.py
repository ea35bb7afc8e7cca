import itertools
import os
import signal
import subprocess
import sys
import threading
import time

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


def test_a_pause_just_before_a_batch_counts_once_it_watches_between_them():
    now, paused = [0], threading.Event()
    pulse = Pulse(paused.set, lambda: now[0], kill_after=lambda seconds: None)
    with pulse:
        pulse.watch_between_blocks()
    now[0] = 0.8
    with pulse:
        assert paused.is_set()
    pulse.stop()


def test_the_kernels_timer_runs_only_between_batches_and_only_while_they_are_watched():
    timers = []
    pulse = Pulse(lambda: None, lambda: 0, timers.append)
    with pulse:
        pass
    with pulse:
        pulse.watch_between_blocks()
        assert not any(timers)
    assert timers[-1] > 0
    with pulse:
        assert timers[-1] == 0
    pulse.stop()
    assert timers[-1] == 0


SENDS_AFTER_A_PAUSE = """
import os, signal
from tritone.node.pauses import Pulse
with (pulse := Pulse(lambda: None)):
    pulse.watch_between_blocks()
os.kill(os.getpid(), signal.SIGSTOP)
os.write(1, b"the answer")
"""


def test_a_process_that_stood_still_after_its_batch_never_sends_the_answer():
    process = subprocess.Popen([sys.executable, "-c", SENDS_AFTER_A_PAUSE], stdout=subprocess.PIPE)
    os.waitpid(process.pid, os.WUNTRACED)
    time.sleep(0.8)
    process.send_signal(signal.SIGCONT)
    assert (process.communicate()[0], process.returncode) == (b"", -signal.SIGALRM)
