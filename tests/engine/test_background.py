import time

import pytest

from tritone.engine.families.interface import Step
from tritone.engine.stages import background
from tritone.engine.stages.background import Answers, Background


class Counter:
    """Answers each step with the size of its batch."""

    def advance(self, steps):
        return [len(steps)] * len(steps)


def submit(thread):
    answers = Answers()
    thread.expect_more()
    thread.submit(([Step(None, None, last=True)], answers))
    return answers


@pytest.fixture
def thread(monkeypatch):
    monkeypatch.setattr(background, "_BURST_GAP_SECONDS", 60)
    running = Background(Counter(), segments_at_once=3)
    yield running
    running.stop()


def test_a_burst_fills_one_batch_which_then_starts_at_once(thread, monkeypatch):
    monkeypatch.setattr(background, "_LONGEST_WAIT_SECONDS", 60)
    first = submit(thread)
    time.sleep(0.05)
    assert [each.result(10) for each in (first, submit(thread), submit(thread))] == [[3]] * 3


def test_a_segment_does_not_wait_for_ever_for_companions(thread):
    assert submit(thread).result(10) == [1]
