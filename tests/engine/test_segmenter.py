import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE, silence
from tritone.engine.audio.segmenter import LEAD_IN, LEAD_OUT, Segmenter
from tritone.engine.audio.vad import WINDOW
from tritone_common.errors import TritoneError
from tritone_common.options import Resume

ENDPOINT, LONGEST = RATE // 2, 30 * RATE


class Loudness:
    """Takes whatever is loud for speech, so that a test can say where the speech is."""

    state = np.zeros(0, np.float32)

    def speech_probabilities(self, windows):
        return (np.abs(windows).max(axis=1) > 0.1).astype(float).tolist()


class Fading:
    """Like Silero, it remembers what it has heard."""

    state = np.zeros(1, np.float32)

    def speech_probabilities(self, windows):
        heard = []
        for level in np.abs(windows).mean(axis=1):
            self.state = self.state * np.float32(0.97) + level / 60
            heard.append(float(min(level + self.state[0], 1)))
        return heard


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
    assert (point.sample, point.segment) == (1060 * RATE - LEAD_IN, 7)
    segmenter.push(talk(0, 5))
    assert segmenter.resume == point


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([0.02, 0.1, 0.3, 0.55, 1, 4, 31]), min_size=4, max_size=9),
    st.dictionaries(st.floats(0, 1), st.sampled_from(["", "finalize", "fail"]), max_size=12),
    st.sampled_from([None, 0, ENDPOINT, 2 * RATE]),
)
def test_a_stream_that_is_taken_over_is_cut_as_if_it_were_not(seconds, events, endpoint):
    audio = talk(*seconds)
    steps = [(int(at * len(audio)), event) for at, event in sorted(events.items())]

    def closed(fails):
        segmenter, spans, fed = Segmenter(Fading(), endpoint, LONGEST, Resume()), [], []

        def feed(stop, close):
            pieces = segmenter.push(audio[segmenter.received : stop], close)
            spans.extend(span for span, _ in pieces if span.reason)

        for stop, event in [*steps, (len(audio), "end")]:
            fed.append((stop, event if event in ("finalize", "end") else None))
            feed(*fed[-1])
            if fails and event == "fail":
                point = segmenter.resume
                segmenter = Segmenter(Fading(), endpoint, LONGEST, point)
                for each in (each for each in fed if each[0] > point.sample):
                    feed(*each)
        return spans

    assert closed(fails=True) == closed(fails=False)


@pytest.mark.parametrize("values", [[0], [-1, 0], [1e9, 0], [0, np.nan]])
def test_a_checkpoint_that_no_segmenter_gave_is_refused(values):
    with pytest.raises(TritoneError, match="resume must be"):
        Segmenter(Fading(), ENDPOINT, LONGEST, Resume(vad=np.float32(values).tobytes()))


def test_the_endpoint_comes_exactly_when_it_was_announced():
    segmenter = Segmenter(Loudness(), ENDPOINT, LONGEST, Resume())
    segmenter.push(talk(0, 1, 0.123))
    almost = np.zeros(segmenter.samples_to_endpoint - 1, np.float32)
    assert [span.reason for span, _ in segmenter.push(almost)] == [None]
    assert [span.reason for span, _ in segmenter.push(almost[:1])] == ["endpoint"]
