import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE, silence
from tritone.engine.audio.segmenter import LEAD_IN, LEAD_OUT, Segmenter
from tritone.engine.audio.vad import WINDOW
from tritone_common.options import Resume

ENDPOINT, LONGEST = RATE // 2, 30 * RATE


class Loudness:
    """Takes whatever is loud for speech, so that a test can say where the speech is."""

    def speech_probabilities(self, windows):
        return (np.abs(windows).max(axis=1) > 0.1).astype(float).tolist()

    def reset(self):
        pass


def talk(*seconds):
    """Pauses and speech in turn, a pause first."""
    rng = np.random.default_rng(0)
    parts = [
        rng.uniform(0.2, 1, round(length * RATE)) * (index % 2)
        for index, length in enumerate(seconds)
    ]
    return np.concatenate([[], *parts]).astype(np.float32)


def segment(audio, cuts=(), vad=True, endpoint=ENDPOINT):
    segmenter = Segmenter(Loudness(), endpoint if vad else None, LONGEST, Resume())
    pieces = [each for part in np.split(audio, sorted(cuts)) for each in segmenter.push(part)]
    pieces += segmenter.push(audio[:0], "end")
    closed = []
    for _, group in itertools.groupby(pieces, key=lambda piece: piece[0].number):
        spans, samples = zip(*group, strict=True)
        assert np.array_equal(np.concatenate(samples), audio[spans[-1].first : spans[-1].stop])
        closed.append(spans[-1])
    return closed


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(st.sampled_from([0.1, 0.3, 0.55, 1, 4, 35]), max_size=8),
    st.lists(st.integers(0, 40 * RATE), max_size=30),
    st.booleans(),
    st.sampled_from([0, ENDPOINT, 2 * RATE]),
)
def test_any_split_gives_the_same_segments_and_they_hold_all_speech(seconds, cuts, vad, endpoint):
    audio = talk(*seconds)
    spans = segment(audio, cuts, vad, endpoint)
    assert spans == segment(audio, (), vad, endpoint)
    assert [span.number for span in spans] == list(range(len(spans)))
    covered = np.zeros(len(audio), int)
    for span in spans:
        assert span.reason and 0 < span.stop - span.first <= LONGEST
        covered[span.first : span.stop] += 1
    assert covered.max(initial=0) <= 1
    assert (covered[audio > 0] == 1).all()


def test_a_pause_ends_a_segment_only_if_it_is_long_enough():
    first, second = segment(talk(2, 1, 0.4, 1, 3, 1))
    assert (first.reason, second.reason) == ("endpoint", "end")
    assert abs(first.first - (2 * RATE - LEAD_IN)) <= WINDOW
    assert abs(first.stop - (4.4 * RATE + LEAD_OUT)) <= WINDOW


@pytest.mark.parametrize("vad", [True, False])
def test_a_segment_knows_where_its_speech_is(vad):
    [span] = segment(talk(1, 1, 0.1, 0.5, 0.4, 2, 0.2), vad=vad)
    bounds = [(span.first + bound) / RATE for each in span.speech for bound in each[:2]]
    assert bounds == pytest.approx([1, 2.6, 3, 5], abs=WINDOW / RATE)


def test_a_long_turn_is_cut_in_a_short_pause():
    first, _ = segment(talk(0, 23, 0.3, 20))
    assert first.reason == "length"
    assert 23 * RATE < first.stop <= 23.3 * RATE


def test_a_turn_without_any_pause_is_cut_where_it_is_quietest():
    audio = np.linspace(0.5, 1, 40 * RATE, dtype=np.float32)
    audio[28 * RATE : 28 * RATE + 2 * WINDOW] = 0.2
    assert 28 * RATE < segment(audio)[0].stop <= 28 * RATE + 2 * WINDOW


def test_the_resume_point_follows_silence_and_waits_for_an_open_segment():
    segmenter = Segmenter(Loudness(), ENDPOINT, LONGEST, Resume(1000 * RATE, 7))
    assert segmenter.push(silence(60)) == []
    point = segmenter.resume
    assert point == Resume(1060 * RATE - LEAD_IN, 7)
    segmenter.push(talk(0, 5))
    assert segmenter.resume == point


def test_the_endpoint_comes_exactly_when_it_was_announced():
    segmenter = Segmenter(Loudness(), ENDPOINT, LONGEST, Resume())
    segmenter.push(talk(0, 1, 0.123))
    almost = np.zeros(segmenter.samples_to_endpoint - 1, np.float32)
    assert [span.reason for span, _ in segmenter.push(almost)] == [None]
    assert [span.reason for span, _ in segmenter.push(almost[:1])] == ["endpoint"]
