import errno
import os
import subprocess
import sys

import psutil
import pytest

from tritone.node.process import supervisor
from tritone.node.process.launch import Launcher
from tritone.node.settings import Ports


@pytest.mark.parametrize(
    ("visible", "gpus", "expected"),
    [(None, [], ""), (None, [1], "1"), ("4,GPU-ab,7", [1, 2], "GPU-ab,7"), ("0,1", [], "")],
)
def test_triton_sees_only_the_gpus_that_it_uses(monkeypatch, tmp_path, visible, gpus, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    launcher = Launcher(tmp_path)
    launcher.use_only(gpus)
    assert launcher.environment["CUDA_VISIBLE_DEVICES"] == expected


@pytest.mark.parametrize(
    ("error", "is_running"),
    [
        (OSError(errno.EMFILE, "Too many open files"), True),
        (psutil.AccessDenied(), True),
        (psutil.NoSuchProcess(1), False),
    ],
)
def test_a_process_that_cannot_be_looked_at_is_not_taken_for_dead(monkeypatch, error, is_running):
    def status(_):
        raise error

    monkeypatch.setattr(psutil.Process, "status", status)
    assert supervisor._is_running(psutil.Process(os.getpid())) == is_running


def test_triton_is_started_without_a_fork(tmp_path, monkeypatch):
    forks = []
    os.register_at_fork(before=lambda: forks.append(True))
    monkeypatch.setattr(Launcher, "command", lambda *_: ["sleep", "60"])
    launcher = Launcher(tmp_path)
    launcher.kill(launcher.start(tmp_path, Ports()))
    assert not forks


SIGNALLED_TWICE = """
import os, signal
from tritone_common.process.running import exit_on_signals, run_loop, stop_on_signals

async def serve():
    stop = stop_on_signals()
    signal.raise_signal(signal.SIGTERM)
    await stop.wait()

exit_on_signals()
try:
    %s
finally:
    signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGINT)
    print("clean")
"""


@pytest.mark.parametrize("first", ["run_loop(serve())", "signal.raise_signal(signal.SIGTERM)"])
def test_a_second_signal_does_not_cut_the_cleaning_short(first):
    ended = subprocess.run([sys.executable, "-c", SIGNALLED_TWICE % first], capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"clean\n", b"")
