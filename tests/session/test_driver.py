"""The sequence driver, given results by hand."""

import numpy as np
import pytest

from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.node_protocol import Credit, NodeInfo, StepResult
from tritone_common.protocol.options import Options, Resume
from tritone_common.session.driver import FirstPassFinal, SequenceDriver
from tritone_common.session.interface import Progress

AUDIO = np.arange(1000, dtype=np.float32)


def greeting(**fields):
    return StepResult(node=NodeInfo(model="m", max_streams=1, **fields))


def started(**fields):
    driver = SequenceDriver(0, Options(), runs_second_pass=True)
    assert driver.next_request().start == Options()
    driver.accept(greeting(**fields))
    return driver


def final(segment, **fields):
    place = {"channel": 0, "segment": segment, "start": 0, "end": 1, "samples": [100, 300]}
    return {"type": "final", "text": "a", **place, **fields}


def test_it_sends_no_more_than_its_credit_and_waits_when_it_has_none():
    driver = started()
    driver.accept(StepResult(credit=Credit(400)))
    driver.add(AUDIO, None, background=True)
    assert len(driver.next_request().samples) == 400
    driver.accept(StepResult(credit=Credit(0, poll_after=0.3)))
    poll = driver.next_request()
    assert (len(poll.samples), poll.wait, poll.background) == (0, 0.3, True)
    driver.accept(StepResult())
    assert np.array_equal(driver.next_request().samples, AUDIO[400:])
    driver.accept(StepResult())
    assert driver.next_request() is None


def test_after_a_cut_it_asks_until_no_final_is_owed():
    driver = started()
    driver.add(AUDIO, "idle", background=True)
    assert driver.next_request().finalize
    driver.accept(StepResult(credit=Credit(poll_after=0.1)))
    assert driver.next_request().wait == 0.1
    [event] = driver.accept(StepResult(events=[final(0, reason="finalize")]))
    assert (event.reason, driver.next_request()) == ("idle", None)


@pytest.mark.parametrize(
    ("change", "ends"),
    [
        ({}, True),
        ({"closes": "finalize"}, False),
        ({"streaming": False}, False),
        ({"final_model": "second"}, False),
        ({"turn_detection": "model"}, False),
        ({"background": True}, False),
        ({"poll_after": 0.1}, False),
    ],
)
def test_the_last_audio_ends_the_sequence_unless_a_final_could_come_later(change, ends):
    driver = SequenceDriver(
        0, Options(turn_detection=change.get("turn_detection", "silence")), True
    )
    model = ModelInfo(name="m", source="m", streaming=change.get("streaming", True))
    driver.accept(greeting(models=[model], final_model=change.get("final_model")))
    driver.accept(StepResult(credit=Credit(poll_after=change.get("poll_after"))))
    driver.add(AUDIO, change.get("closes", "end"), change.get("background", False))
    assert driver.next_request().end == ends
    driver.accept(StepResult())
    driver.add(AUDIO[:0], None, background=False)  # as to keep it alive
    assert (driver.next_request() is None) == ends


def test_a_restart_replays_from_the_resume_point_and_repeats_no_final():
    driver, point = started(), Resume(300, 0, "de")
    driver.add(AUDIO, None, background=False)
    driver.next_request()
    said, progress = driver.accept(StepResult(events=[final(0)], resume=point))
    assert (said.segment, progress) == (0, Progress(0, 300 / 16_000))
    driver.restart()
    assert driver.next_request().start.resume == point
    driver.accept(StepResult(node=greeting().node, resume=point))
    assert np.array_equal(driver.next_request().samples, AUDIO[300:])
    events = driver.accept(StepResult(events=[final(0), final(1)], resume=point))
    assert [event.segment for event in events] == [1]


def test_a_partial_that_a_replay_does_not_hear_again_gets_an_empty_final():
    driver = started()
    driver.accept(StepResult(events=[{"type": "partial", "channel": 0, "segment": 0, "text": "a"}]))
    assert (driver.unfinished(2.0).segment, driver.unfinished(2.0).text) == (0, "")
    driver.accept(StepResult(events=[final(0)]))
    assert driver.unfinished(2.0) is None


def test_with_a_final_model_a_final_comes_with_its_audio():
    driver = started(final_model="large")
    driver.add(AUDIO, None, background=False)
    driver.next_request()
    first_pass, _ = driver.accept(StepResult(events=[final(0)], resume=Resume(300, 1)))
    assert isinstance(first_pass, FirstPassFinal)
    assert np.array_equal(first_pass.excerpt.samples, AUDIO[100:300])


def test_the_earlier_speech_outlasts_the_resume_point_and_opens_a_restart():
    driver = started()
    driver.add(AUDIO, None, background=False)
    driver.next_request()
    driver.accept(StepResult(resume=Resume(500, earlier=((10, 40), (100, 120)))))
    driver.accept(StepResult(resume=Resume(900, earlier=((110, 120), (600, 630)))))
    driver.restart()
    request = driver.next_request()
    assert request.flags["earlier"]
    assert request.samples.tolist() == [*range(110, 120), *range(600, 630)]


def test_the_turns_of_a_window_share_their_second_pass():
    driver = started(final_model="large")
    driver.add(AUDIO, None, background=True)
    driver.next_request()
    turns = [final(0, earlier=[[20, 30]], joins_next=True), final(1, samples=[700, 800])]
    one, other = driver.accept(StepResult(events=turns))
    assert one.excerpt is other.excerpt
    assert one.excerpt.samples.tolist() == [*range(20, 30), *range(100, 300), *range(700, 800)]


def test_digital_silence_is_counted_and_not_sent():
    driver = started()
    driver.add(np.zeros(100, np.float32), None, background=False)
    driver.next_request()
    driver.accept(StepResult(resume=Resume(60), silence_step=32))
    assert driver.skip(50) == Progress(0, 92 / 16_000)
    driver.skip(50)
    driver.add(AUDIO, None, background=False)
    request = driver.next_request()
    assert (request.skip, request.samples.tolist()) == (96, [0] * 4 + AUDIO.tolist())

    driver.restart()
    assert driver.next_request().start.resume.sample == 60 + 96
    driver.accept(StepResult(node=greeting().node, resume=Resume(60 + 96)))
    replay = driver.next_request()
    assert (replay.skip, replay.samples.tolist()) == (0, [0] * 44 + AUDIO.tolist())


@pytest.mark.parametrize(("final_model", "stable"), [(None, 2), ("large", 0)])
def test_no_word_is_stable_if_another_model_writes_the_final(final_model, stable):
    partial = {"type": "partial", "channel": 0, "segment": 0, "text": "hi there", "stable": 2}
    [event] = started(final_model=final_model).accept(StepResult(events=[partial]))
    assert event.stable == stable
