"""Sharing a GPU: the arbiter and the slicer with a clock that moves when it is told."""

import sys
import threading
from itertools import pairwise
from queue import SimpleQueue

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone.engine.runtime.turns import LIVE, SLICE_SECONDS, Arbiter, Slicer, this_thread, turn
from tritone.engine.stages.job_queue import QueueThread
from tritone.engine.stages.scheduler import Priority, Scheduler

SECOND_PASS, BULK = LIVE + 1, LIVE + 6


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def simulate(workers, seconds=5):
    """Each rank's worker repeats its turns and pauses, in milliseconds. Returns their waits."""
    clock, waits = Clock(), {rank: [] for rank in workers}
    arbiter, claims, holder, free_at = Arbiter(clock), {}, None, 0
    due = dict.fromkeys(workers, 0)
    for tick in range(seconds * 1000):
        clock.now = tick / 1000
        if holder is not None and tick >= free_at:
            arbiter.release()
            holder = None
        claims |= {rank: arbiter.ask(rank) for rank in workers if due[rank] == tick}
        for rank, claim in list(claims.items()):
            if arbiter.grant(claim):
                assert holder is None
                length, pause = workers[rank][len(waits[rank]) % len(workers[rank])]
                waits[rank].append(tick - due[rank])
                holder, free_at, due[rank] = rank, tick + length, tick + length + pause
                del claims[rank]
    return waits


def test_the_most_urgent_goes_next():
    arbiter = Arbiter(clock := Clock())
    waiting, order = [arbiter.ask(rank) for rank in (BULK, SECOND_PASS, LIVE)], []
    while waiting:
        [granted] = [claim for claim in waiting if arbiter.grant(claim)]
        order.append(granted.rank)
        waiting.remove(granted)
        arbiter.release()
        clock.now += 0.02
    assert order == [LIVE, SECOND_PASS, BULK]


def test_a_live_search_waits_for_one_slice_and_not_for_one_at_each_step():
    search = [(2, 1)] * 49 + [(2, 300)]
    waits = simulate({LIVE: search, BULK: [(100, 0)]})
    assert 0 < max(waits[LIVE]) <= 100
    assert not any(wait for step, wait in enumerate(waits[LIVE]) if step % len(search))
    assert len(waits[BULK]) > 25


def test_files_alone_never_wait():
    assert set(simulate({BULK: [(100, 0), (3, 1)]})[BULK]) == {0}


def test_a_files_search_goes_on_beside_live_work_that_never_ends():
    waits = simulate({LIVE: [(20, 1)], BULK: [(2, 1)]})
    assert 0.05 < 2 * len(waits[BULK]) / 5000 < 0.15


def work(longest):
    return st.lists(st.tuples(st.integers(1, longest), st.integers(0, 60)), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(work(50), work(100), work(100))
def test_live_work_never_waits_long_and_nothing_starves(live, second_pass, bulk):
    waits = simulate({LIVE: live, SECOND_PASS: second_pass, BULK: bulk}, seconds=3)
    assert max(waits[LIVE]) <= 410
    assert all(len(own) > 3 and max(own) < 800 for own in waits.values())


@pytest.mark.parametrize("seconds_a_row", [0.002, 0.03, 0.5])
def test_a_files_batches_settle_at_a_slice(monkeypatch, seconds_a_row):
    monkeypatch.setattr(this_thread, "rank", BULK)
    slicer, lasted = Slicer(clock := Clock()), []
    for _ in range(8):
        rows = slicer.most_rows(500)
        with slicer.slice(rows, 500):
            lasted.append(0.02 + rows * seconds_a_row)
            clock.now += lasted[-1]
    assert all(before <= after for before, after in pairwise(lasted))
    assert SLICE_SECONDS / 3 < lasted[-1] <= max(SLICE_SECONDS, 0.02 + seconds_a_row)
    assert slicer.most_rows(3000) == max(rows // 6, 1)


def test_live_batches_are_not_cut():
    assert Slicer().most_rows(3000) == sys.maxsize


def test_turns_nest_exclude_each_other_and_end_at_an_error():
    inside, seen = [], set()

    def take_turns():
        for _ in range(200):
            with pytest.raises(ZeroDivisionError), turn(), turn():
                inside.append(None)
                threading.Event().wait(0.0001)
                seen.add(len(inside))
                inside.pop()
                raise ZeroDivisionError

    threads = [threading.Thread(target=take_turns) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert seen == {1}


def test_each_queues_thread_has_its_rank():
    queues, ranks = Scheduler(1, Clock()).queues, SimpleQueue()
    for priority in (Priority.SECOND_PASS, Priority.BULK):
        queues[priority].run = lambda: ranks.put(this_thread.rank)
    seen = [this_thread.rank]
    for priority in (Priority.SECOND_PASS, Priority.BULK):
        thread = QueueThread(queues[priority])
        seen.append(ranks.get())
        thread.stop()
    assert seen == [LIVE, SECOND_PASS, BULK]
