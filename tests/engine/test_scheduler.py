"""The scheduler, with a model that only keeps count and a clock that moves when it is told."""

import threading

import numpy as np
import pytest

from tests.support.audio import RATE
from tritone.engine.audio.span import Span
from tritone.engine.families.interface import Step
from tritone.engine.stages.job_queue import QueueThread
from tritone.engine.stages.jobs import Job, ModelStream
from tritone.engine.stages.partials import PartialBudget, PartialSchedule
from tritone.engine.stages.scheduler import Lane, Priority, Scheduler
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import MAX_REQUEST_SAMPLES, Credit
from tritone_common.protocol.options import CLIP, Options


class Counting:
    """Its state is the sum of a segment's frames. A negative frame spoils the batch half-way."""

    def __init__(self):
        self.batches, self.open_states = [], 0
        self.ran = threading.Event()

    def open(self, options):
        self.open_states += 1
        return [0]

    def close(self, state):
        self.open_states -= 1

    def advance(self, steps):
        self.batches.append(len(steps))
        for step in steps:
            step.state[0] += int(step.frames.sum())
        if any((step.frames < 0).any() for step in steps):
            raise MemoryError
        self.ran.set()
        return [Hypothesis([Token(step.state[0])]) for step in steps]


class Rig:
    def __init__(self, is_streaming=False):
        self.now, self.model = 0.0, Counting()
        self.scheduler = Scheduler(3, lambda: self.now)
        self.is_streaming = is_streaming

    def lane(self):
        return Lane(ModelStream(self.model, Options(), self.is_streaming))

    def submit(self, priority, lane=None, value=1, seconds=5, last=True):
        lane, stop = lane or self.lane(), seconds * RATE
        span = Span(0, 0, stop, 0, stop, "endpoint" if last else None)
        job = Job(lane.stream, [Step(None, np.full((1, 1), value), last)], [span], 0)
        self.scheduler.submit(lane, job, priority)
        return job

    def clip(self, priority, frames=1):
        lane = Lane(ModelStream(self.model, CLIP, self.is_streaming))
        span = Span(0, 0, RATE, 0, RATE, "end")
        job = Job(lane.stream, [Step(None, np.ones((frames, 1)), True)], [span], 0)
        lane.held += job.slices(100) if self.is_streaming else [job]
        self.scheduler.advance_clip(lane, priority)
        return lane

    def run_live(self):
        self.scheduler.run_live(0, lambda: 1)


@pytest.fixture
def rig():
    return Rig()


def test_live_finals_go_before_partials_and_never_wait_for_bulk_work(rig):
    bulk, speaker = rig.submit(Priority.BULK), rig.lane()
    speaker.partial.new_frames = 100
    partial = rig.submit(Priority.LIVE_PARTIAL, speaker, last=False)
    final = rig.submit(Priority.LIVE_FINAL)
    rig.run_live()
    assert (final.done, partial.done, bulk.done) == (True, False, False)
    partial = rig.submit(Priority.LIVE_PARTIAL, speaker, last=False)
    rig.run_live()
    assert (partial.done, bulk.done) == (True, False)


def test_a_streams_live_work_keeps_its_place_behind_its_bulk_work(rig):
    lane = rig.lane()
    jobs = [rig.submit(Priority.BULK, lane), rig.submit(Priority.LIVE_FINAL, lane)]
    rig.run_live()
    assert list(lane.finished()) == []
    rig.now += 1
    rig.scheduler.bulk.run()
    assert list(lane.finished()) == jobs


def test_a_burst_fills_one_batch_which_then_starts_at_once(rig):
    for _ in range(2):
        rig.submit(Priority.BULK)
        assert rig.scheduler.bulk.run() > 0
    rig.submit(Priority.BULK)
    rig.submit(Priority.BULK)
    assert (rig.scheduler.bulk.run(), rig.model.batches) == (0, [3])


def test_a_segment_does_not_wait_for_ever_for_companions(rig):
    job = rig.submit(Priority.BULK)
    while not job.done:
        rig.submit(Priority.BULK, last=False)  # another file's audio keeps coming
        rig.scheduler.bulk.run()
        rig.now += 0.02
    assert 0.5 < rig.now < 1


def test_the_credit_runs_out_and_a_caller_that_ignores_it_fails_alone(rig):
    lane = rig.lane()
    assert rig.scheduler.credit(lane, True, 0, streams=8) == Credit(MAX_REQUEST_SAMPLES, None)
    rig.submit(Priority.BULK, lane, seconds=30)
    assert rig.scheduler.credit(lane, True, 30, streams=8) == Credit(MAX_REQUEST_SAMPLES, 0.02)
    rig.submit(Priority.BULK, lane, seconds=60)
    assert rig.scheduler.credit(lane, True, 90, streams=8).samples == 0
    with pytest.raises(TritoneError, match="too_large"):
        for _ in range(30):
            rig.submit(Priority.BULK, lane, seconds=30)
    rig.scheduler.cancel(lane)
    assert rig.scheduler.bulk.run() is None


def test_a_streaming_models_file_comes_in_brief_requests_beside_other_streams():
    rig = Rig(is_streaming=True)
    credits = [rig.scheduler.credit(rig.lane(), True, 0, streams).samples for streams in (1, 2)]
    assert credits == [MAX_REQUEST_SAMPLES, RATE]


def test_files_share_one_allowance_while_a_live_stream_is_open(rig):
    files, live = [rig.lane() for _ in range(8)], rig.lane()

    def credits():
        return [rig.scheduler.credit(each, True, 0, streams=9).samples for each in files]

    assert credits() == [MAX_REQUEST_SAMPLES] * 8
    assert rig.scheduler.credit(live, False, 0, streams=9).samples == MAX_REQUEST_SAMPLES
    assert sum(credits()) == 2 * MAX_REQUEST_SAMPLES
    rig.scheduler.cancel(live)
    assert credits() == [MAX_REQUEST_SAMPLES] * 8


def test_a_live_second_pass_waits_for_no_file_and_holds_up_no_request(rig):
    files, live = [rig.clip(Priority.BULK) for _ in range(20)], rig.clip(Priority.SECOND_PASS)
    rig.run_live()
    assert rig.model.batches == []
    assert rig.scheduler.queues[Priority.SECOND_PASS].run() == 0
    assert not live.is_busy and all(each.is_busy for each in files)


def test_a_clip_far_back_in_the_queue_is_asked_about_less_often(rig):
    advance = rig.model.advance
    rig.model.advance = lambda steps: (setattr(rig, "now", rig.now + 1), advance(steps))[1]
    lanes = [rig.clip(Priority.BULK) for _ in range(20)]
    rig.scheduler.bulk.run()
    assert list(lanes[0].finished())
    waits = [rig.scheduler.clip_poll_after(lanes[n], Priority.BULK) for n in (0, 3, 19)]
    assert waits[0] is None and waits[1] < 0.1 < 1 < waits[2]


def test_a_streaming_model_reads_clips_in_slices_and_keeps_slots_for_live_ones():
    rig = Rig(is_streaming=True)
    first, _, waiting = [rig.clip(Priority.BULK, frames=250) for _ in range(3)]
    rig.clip(Priority.SECOND_PASS)
    rig.run_live()
    assert rig.model.batches == [3] and rig.model.open_states == 3
    assert rig.scheduler.clip_poll_after(waiting, Priority.BULK) > 0
    while rig.scheduler.clip_poll_after(first, Priority.BULK) == 0:
        rig.scheduler.advance_clip(first, Priority.BULK)
        rig.run_live()
    heard = [(job.spans[0].reason, job.answers[0].tokens[0].id) for job in first.finished()]
    assert heard == [(None, 100), (None, 200), ("end", 250)]


@pytest.mark.parametrize("priority", [Priority.LIVE_FINAL, Priority.BULK])
def test_an_exception_fails_only_the_stream_that_caused_it(rig, priority):
    lanes = [rig.lane() for _ in range(3)]
    for lane in lanes:
        rig.submit(Priority.LIVE_FINAL, lane, value=10, last=False)
    rig.run_live()
    one, bad, two = map(rig.submit, [priority] * 3, lanes, [1, -1, 2])
    rig.run_live()
    rig.scheduler.bulk.run()
    assert isinstance(bad.error, MemoryError)
    assert [(job.error, job.answers[0].tokens[0].id) for job in (one, two)] == [
        (None, 11),
        (None, 12),
    ]
    assert rig.model.open_states == 3


def test_the_bulk_thread_wakes_for_work(rig):
    thread = QueueThread(rig.scheduler.bulk)
    for _ in range(3):
        rig.submit(Priority.BULK)
    assert rig.model.ran.wait(10)
    thread.stop()


def test_partials_thin_out_with_their_cost_and_stop_under_a_backlog():
    budget, claims = PartialBudget(), [PartialSchedule(frames) for frames in (40, 40, 5)]
    assert budget.choose(claims, now=0, delay=1) == []
    assert budget.choose(claims, now=0, delay=0) == [0]
    budget.charge(claims[:1], began=0, ended=0.05, speakers=10)
    claims[0].new_frames = 40
    assert budget.choose(claims, now=0.9, delay=0) == [1]
    assert budget.choose(claims, now=1.1, delay=0) == [1, 0]


def test_speculative_finals_share_a_pass_unless_there_is_a_backlog():
    claims = [PartialSchedule(40, not_before=9, speculative=each) for each in (True, False, True)]
    assert PartialBudget().choose(claims, now=0, delay=0.2) == [0, 2]
    assert PartialBudget().choose(claims, now=0, delay=0.5) == []


def test_a_speculative_final_that_cost_nothing_does_not_make_partials_seem_cheap():
    budget = PartialBudget()
    budget.charge([PartialSchedule(40)], began=0, ended=0.2, speakers=1)
    budget.charge([PartialSchedule(speculative=True)], began=1, ended=1.001, speakers=1)
    assert budget.choose([PartialSchedule(40) for _ in range(5)], now=2, delay=0) == [0]
