import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_common.session.replay_buffer import MAX_REQUEST_SAMPLES, ReplayBuffer


def ramp(first, stop):
    return np.arange(first, stop, dtype=np.float32)


def play_out(tape):
    requests = [tape.play()]
    while not tape.played_out:
        requests.append(tape.play())
    return requests


def test_a_replay_starts_at_the_resume_point_and_repeats_the_cuts_after_it():
    tape = ReplayBuffer()
    tape.record(ramp(0, 100), "finalize")
    tape.record(ramp(100, 200), "idle")
    tape.record(ramp(200, 250))
    play_out(tape)
    tape.forget(150)
    tape.rewind()
    replay = [(each.samples[0], len(each.samples), each.closes) for each in play_out(tape)]
    assert replay == [(150, 50, "idle"), (200, 50, None)]


def test_a_cut_comes_with_the_last_of_several_brief_requests():
    tape = ReplayBuffer()
    tape.record(ramp(0, 250), "end")
    played = [(len(each.samples), each.closes) for each in map(tape.play, [100] * 3)]
    assert (played, tape.played_out) == ([(100, None), (100, None), (50, "end")], True)


def test_cuts_without_audio_between_them_do_not_pile_up():
    tape = ReplayBuffer()
    tape.record(ramp(0, 100))
    for _ in range(1000):
        tape.record(ramp(0, 0), "finalize")
        assert [each.closes for each in play_out(tape)] == ["finalize"]
    tape.rewind()
    assert len(play_out(tape)) == 1


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 100_000), st.booleans(), st.floats(0, 1)), max_size=8))
def test_a_replay_is_exactly_the_audio_and_cuts_since_the_resume_point(steps):
    tape, recorded, resume, cuts = ReplayBuffer(), 0, 0, []
    for count, closes, advance in steps:
        tape.record(ramp(recorded, recorded + count), "finalize" if closes else None)
        recorded += count
        cuts += [recorded] * closes
        play_out(tape)
        resume += int(advance * (recorded - resume))
        tape.forget(resume)
        assert len(tape) == recorded - resume

        tape.rewind()
        replay = play_out(tape)
        assert max(len(each.samples) for each in replay) <= MAX_REQUEST_SAMPLES
        assert np.array_equal(
            np.concatenate([each.samples for each in replay]), ramp(resume, recorded)
        )
        replayed_cuts = [each.samples[-1] + 1 for each in replay if each.closes]
        assert replayed_cuts == [cut for cut in cuts if cut > resume]
