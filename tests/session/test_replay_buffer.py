import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_common.protocol.node_protocol import MAX_REQUEST_SAMPLES
from tritone_common.session.replay_buffer import ReplayBuffer


def ramp(first, stop):
    return np.arange(first, stop, dtype=np.float32)


def play_out(buffer):
    requests = [buffer.play(MAX_REQUEST_SAMPLES)]
    while not buffer.played_out:
        requests.append(buffer.play(MAX_REQUEST_SAMPLES))
    return requests


def test_a_replay_starts_at_the_resume_point_and_repeats_the_cuts_after_it():
    buffer = ReplayBuffer()
    buffer.record(ramp(0, 100), "finalize")
    buffer.record(ramp(100, 200), "idle")
    buffer.record(ramp(200, 250))
    play_out(buffer)
    buffer.forget(150)
    buffer.rewind()
    replay = [(samples[0], len(samples), closes) for samples, closes in play_out(buffer)]
    assert replay == [(150, 50, "idle"), (200, 50, None)]


def test_a_cut_comes_with_the_last_of_several_brief_requests():
    buffer = ReplayBuffer()
    buffer.record(ramp(0, 250), "end")
    played = [(len(samples), closes) for samples, closes in map(buffer.play, [100] * 3)]
    assert (played, buffer.played_out) == ([(100, None), (100, None), (50, "end")], True)


def test_cuts_without_audio_between_them_do_not_pile_up():
    buffer = ReplayBuffer()
    buffer.record(ramp(0, 100))
    for _ in range(1000):
        buffer.record(ramp(0, 0), "finalize")
        assert [closes for samples, closes in play_out(buffer)] == ["finalize"]
    buffer.rewind()
    assert len(play_out(buffer)) == 1


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 100_000), st.booleans(), st.floats(0, 1)), max_size=8))
def test_a_replay_is_exactly_the_audio_and_cuts_since_the_resume_point(steps):
    buffer, recorded, resume, cuts = ReplayBuffer(), 0, 0, []
    for count, closes, advance in steps:
        buffer.record(ramp(recorded, recorded + count), "finalize" if closes else None)
        recorded += count
        cuts += [recorded] * closes
        play_out(buffer)
        resume += int(advance * (recorded - resume))
        buffer.forget(resume)
        assert len(buffer) == recorded - resume

        buffer.rewind()
        replay = play_out(buffer)
        assert max(len(samples) for samples, closes in replay) <= MAX_REQUEST_SAMPLES
        assert np.array_equal(
            np.concatenate([samples for samples, closes in replay]), ramp(resume, recorded)
        )
        replayed_cuts = [samples[-1] + 1 for samples, closes in replay if closes]
        assert replayed_cuts == [cut for cut in cuts if cut > resume]
