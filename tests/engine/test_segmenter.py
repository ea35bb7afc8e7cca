import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE, silence
from tritone.engine.audio.segmenter import EARLY_LEAD_OUT, LEAD_IN, LEAD_OUT, Pauses, Segmenter
from tritone.engine.audio.vad import WINDOW
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.options import Resume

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


def finalized(audio, cuts=(), pauses=Pauses(closes_early=True), endpoint=2 * RATE):  # noqa: B008
    """All spans, and the changes that were heard."""
    segmenter = Segmenter(Loudness(), endpoint, LONGEST, Resume(), pauses)
    pieces = [each for part in np.split(audio, sorted(cuts)) for each in segmenter.push(part)]
    pieces += segmenter.push(audio[:0], "finalize")
    for _, group in itertools.groupby(pieces, key=lambda piece: piece[0].number):
        spans, samples = zip(*group, strict=True)
        assert np.array_equal(np.concatenate(samples), audio[spans[-1].first : spans[-1].stop])
    return [span for span, _ in pieces], segmenter.take_changes()


@pytest.mark.parametrize("pause", [0.13, 0.2, 0.45])
def test_a_finalize_anywhere_in_a_quiet_pause_closes_what_was_read_ahead(pause):
    audio = talk(1, 1, pause)
    spans, _ = finalized(audio, range(0, len(audio), 320))
    [ahead], closed = [span for span in spans if span.awaits], spans[-1]
    assert (ahead.awaits, closed.reason) == ("finalize", "finalize")
    assert ahead.stop == closed.stop == closed.speech_stop + EARLY_LEAD_OUT


def test_a_sound_that_the_detector_missed_is_kept_at_a_finalize():
    audio = np.append(talk(1, 1, 0.2), np.full(RATE // 10, 0.09, np.float32))
    assert finalized(audio)[0][-1].stop == len(audio)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([0.1, 0.25, 0.55, 1, 3, 33]), max_size=7),
    st.lists(st.integers(0, 12 * RATE), max_size=40),
    st.sampled_from([None, 1_600, 12_000]),
    st.sampled_from([None, lambda samples: samples.sum() % 2 < 1]),
)
def test_no_split_changes_what_pauses_do(seconds, cuts, eager, end_of_turn):
    audio, pauses = talk(*seconds), Pauses(True, eager, end_of_turn)
    (split, changes), (whole, same) = (finalized(audio, each, pauses) for each in (cuts, ()))
    assert [span for span in split if span.reason] == [span for span in whole if span.reason]
    kinds = [change.kind for change in changes if change.kind != "resumed"]
    assert kinds == ["started", "stopped"] * (len(kinds) // 2)
    assert [change for change in changes if change.kind != "resumed"] == same


def test_a_turn_starts_and_stops_once_however_long_it_is():
    _, changes = finalized(talk(1, 70, 3, 1, 0.5, 1))
    assert [round(change.sample / RATE) for change in changes] == [1, 71, 74, 76]


def test_the_turn_model_is_asked_once_in_each_pause():
    asked = []

    def is_over(samples):
        asked.append(len(samples) / RATE)
        return len(asked) == 2

    spans, _ = finalized(talk(1, 1, 1, 9, 1, 1, 3), pauses=Pauses(end_of_turn=is_over))
    assert asked == pytest.approx([1.62, 8, 1.62], abs=0.05)
    assert [round(span.speech_stop / RATE) for span in spans if span.reason] == [12, 14]


def test_an_eager_segment_is_the_final_one_unless_speech_resumes():
    audio = talk(1, 1, 0.4, 1, 3)
    spans, changes = finalized(audio, range(0, len(audio), 320), Pauses(eager=RATE // 5))
    first, second = (span for span in spans if span.is_eager)
    assert first.stop < second.stop == spans[-1].stop
    assert [change.kind for change in changes] == ["started", "resumed", "stopped"]


def test_a_turn_that_was_cut_for_its_length_stops_after_a_failover_too():
    audio, cut = talk(0, 22.4, 1.9, 1, 2), int(22.8 * RATE)
    before = Segmenter(Loudness(), int(0.8 * RATE), LONGEST, Resume())
    assert before.push(audio[:cut])[-1][0].reason == "length"
    after = Segmenter(Loudness(), int(0.8 * RATE), LONGEST, before.resume)
    after.push(audio[before.resume.sample :])
    assert [change.kind for change in after.take_changes()] == ["stopped", "started", "stopped"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([0.1, 0.55, 0.93, 3]), min_size=2, max_size=8),
    st.sampled_from([700, 8000, 8192]),
    st.booleans(),
)
def test_skipping_digital_silence_is_the_same_as_hearing_it(seconds, packet, fails_over):
    audio = talk(2, *seconds) * np.float32(0.6)
    expected = Segmenter(Fading(), ENDPOINT, LONGEST, Resume()).push(audio, "end")
    segmenter, pieces, skipped = Segmenter(Fading(), ENDPOINT, LONGEST, Resume()), [], 0
    for part in np.split(audio, range(packet, len(audio), packet)):
        if (step := segmenter.silence_step) and not part.any():
            whole, received = len(part) // step * step, segmenter.received
            point = segmenter.resume.later(whole)
            if fails_over:
                segmenter = Segmenter(Fading(), ENDPOINT, LONGEST, point)
                segmenter.push(audio[point.sample : received + whole])
            else:
                segmenter.skip(whole)
            part, skipped = part[whole:], skipped + whole
        pieces += segmenter.push(part)
    pieces += segmenter.push(audio[:0], "end")
    assert skipped > RATE // 2
    assert [span for span, _ in pieces if span.reason] == [span for span, _ in expected]


@pytest.mark.parametrize(
    ("audio", "samples"), [(talk(1, 1), WINDOW), (talk(2) + np.float32(1e-4), WINDOW), (talk(2), 7)]
)
def test_only_whole_windows_after_digital_silence_can_be_skipped(audio, samples):
    segmenter = Segmenter(Loudness(), ENDPOINT, LONGEST, Resume())
    segmenter.push(audio)
    with pytest.raises(TritoneError, match="silence_step"):
        segmenter.skip(samples)
