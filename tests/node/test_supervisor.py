import errno
import os

import psutil
import pytest

from tritone.node.process import supervisor
from tritone.node.process.launch import Launcher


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
