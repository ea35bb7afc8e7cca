"""Second readings and joined turns, with a model that only repeats what its frames spell."""

import json
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE, read, silence
from tests.support.engine import Pipeline, load
from tests.support.servers import TINY
from tritone.engine.audio.earlier_speech import EarlierSpeech
from tritone.engine.audio.joiner import Joiner
from tritone.engine.audio.span import Span
from tritone.engine.audio.stretches import Stretch
from tritone.engine.families import context
from tritone.engine.families.interface import Step
from tritone.engine.families.joined_turns import Turn, share_out
from tritone.engine.families.whole_segments import WholeSegments
from tritone.engine.stages.requests import Chunk
from tritone.engine.types import Hypothesis, Switch, Token
from tritone_common.protocol.options import Options

WORDS = ["", " one", " two", " Juan", " yeah", "."]
ONE, TWO, JUAN, YEAH, STOP = range(1, 6)


class Levels:
    """A filterbank whose one bin is the audio itself."""

    lead = trail = padding = 0
    mirror = "constant"

    def with_trail(self, samples):
        return samples

    def compute(self, samples):
        return samples[::160, None]


class Parrot(WholeSegments):
    """A run of frames of the value n is word n. "one" alone is misheard, and doubted."""

    def __init__(self, behind_others=-0.01):
        super().__init__(Levels(), self)
        self.behind_others, self.lengths = behind_others, []

    def pieces(self, tokens):
        return [WORDS[each.id].encode() for each in tokens]

    def begin(self, options):
        return None

    def decode(self, segments):
        self.lengths += [len(each.frames) for each in segments]
        return [Hypothesis(list(self._spoken(each.frames[:, 0]))) for each in segments]

    def _spoken(self, values):
        first, is_alone = 0, set(values) == {0, ONE}
        for value, run in groupby(values.astype(int)):
            stop = first + len(list(run))
            if value:
                logprob = self.behind_others if value == ONE else -0.01
                word, logprob = (JUAN, -1.0) if is_alone else (value, logprob)
                yield Token(word, first / 100, stop / 100, logprob)
            first = stop


def turn(state, word, clarity=5.0, **fields):
    frames = np.repeat(np.float32([0, word, 0]), [40, 60, 50])[:, None]
    return Step(state, frames, True, speech=(Stretch(6400, 16_000, clarity),), **fields)


def earlier(word):
    return np.repeat(np.float32([0, word]), [1600, 8000])


def heard(model, *steps):
    return [
        [(WORDS[t.id], round(t.start, 2)) for t in each.tokens] for each in model.advance(steps)
    ]


def test_a_doubtful_turn_is_read_behind_earlier_speech_whose_words_do_not_come_again():
    model = Parrot()
    state = model.open(Options())
    assert heard(model, turn(state, ONE)) == [[(" Juan", 0.4)]]
    assert heard(model, turn(state, ONE, earlier=earlier(TWO))) == [[(" one", 0.4)]]


@pytest.mark.parametrize(("logprob", "kept"), [(-1.5, [(" Juan", 0.4)]), (-3.0, [])])
def test_a_wild_guess_that_a_second_reading_does_not_hear_is_a_noise(logprob, kept):
    model = Parrot()
    model.decode = lambda segments: [Hypothesis([Token(JUAN, 0.4, 1.0, logprob)])] * len(segments)
    model.decode_again = lambda segments, firsts: [Hypothesis()] * len(segments)
    assert heard(model, turn(model.open(Options()), ONE, earlier=earlier(TWO))) == [kept]


@pytest.mark.parametrize(
    ("before", "alone", "behind", "echoes"),
    [
        ("four four", "Four.", "four, four", True),
        ("2 1", "0", "2-1-0", True),
        ("my card", "is new", "card is new", True),
        ("four", "for", "four", False),
        ("four", "", "four", False),
        ("four", "four", "four five", False),
        ("你好", "好", "好好", True),
    ],
)
def test_a_second_reading_may_not_just_add_words_of_the_context(before, alone, behind, echoes):
    readings = (context.words([each.encode()]) for each in (f"{before} {behind}", alone, behind))
    assert context.echoes(*readings) == echoes


@pytest.mark.parametrize(
    ("alone", "behind", "has_grown"),
    [
        ("Two", "two, three", True),
        ("", "4, 4.", True),
        ("", "Thank you.", False),
        ("B OR", "4", False),
        ("Zero.", "2-1-0-7-2-1-0", True),
        ("Seven.", "71.", True),
        ("Twelve", "12", False),
        ("Hundred", "100.", False),
    ],
)
def test_a_brief_turn_gains_no_words_by_a_second_reading(alone, behind, has_grown):
    readings = (context.words([each.encode()]) for each in (alone, behind))
    assert context.has_grown(*readings) == has_grown


@pytest.mark.parametrize(("logprobs", "kept"), [((0, 0, -2, 0), 2), ((-2, -2, -0.1, 0), 4)])
def test_a_brief_turn_ends_before_a_guessed_word(logprobs, kept):
    tokens = [Token(index, logprob=each) for index, each in enumerate(logprobs)]
    pieces = [b" e", b"ight", b" two", b" three"]
    assert context.without_guessed_ending(tokens, pieces) == tokens[:kept]


def test_words_beside_a_turns_speech_are_dropped():
    times = {
        " 1": (0.1, 0.1),
        " t": (0.3, 0.4),
        "wo": (0.4, 0.6),
        ",": (0.8, 0.8),
        " 3": (0.8, 0.9),
    }
    tokens = [Token(index, start=a, end=b) for index, (a, b) in enumerate(times.values())]
    spoken = Turn(np.zeros((100, 80)), [Stretch(int(0.4 * RATE), int(0.75 * RATE), 5)])
    assert context.on_speech(tokens, [each.encode() for each in times], spoken) == tokens[1:4]


def test_a_sure_turn_is_read_once():
    model = Parrot()
    assert heard(model, turn(model.open(Options()), TWO, earlier=earlier(TWO))) == [[(" two", 0.4)]]
    assert model.lengths == [150]


def test_a_less_likely_second_reading_loses():
    model = Parrot(behind_others=-1.1)
    step = turn(model.open(Options()), ONE, earlier=earlier(TWO))
    assert heard(model, step) == [[(" Juan", 0.4)]]
    assert len(model.lengths) == 2


def test_a_final_that_is_read_ahead_has_the_same_context():
    model = Parrot()
    step = turn(model.open(Options()), ONE, earlier=earlier(TWO))
    ahead = replace(step, last=False, partial=True, closing_frames=step.frames[:0])
    assert heard(model, ahead) == [[(" one", 0.4)]]


@pytest.mark.parametrize("options", [Options(vad=False), Options(task="translate")])
def test_audio_that_is_no_turn_or_is_translated_gets_no_context(options):
    model = Parrot()
    assert heard(model, turn(model.open(options), ONE, earlier=earlier(TWO))) == [[(" Juan", 0.4)]]


def test_a_doubtful_first_partial_is_not_shown():
    model = Parrot()
    partials = [
        replace(turn(model.open(Options()), w), last=False, partial=True) for w in (ONE, TWO)
    ]
    assert heard(model, *partials) == [[], [(" two", 0.4)]]


def test_a_windows_turns_are_read_as_one_and_keep_their_own_times():
    model = Parrot()
    state, other = model.open(Options()), model.open(Options())
    steps = [turn(state, TWO, joins_next=True), turn(state, ONE), turn(other, TWO)]
    assert heard(model, *steps) == [[(" two", 0.4)], [(" one", 0.4)], [(" two", 0.4)]]
    assert model.lengths == [124 + 150, 150]


def test_a_faint_sound_in_a_window_gets_no_doubtful_word():
    model = Parrot(behind_others=-0.6)
    state = model.open(Options())
    steps = [turn(state, TWO, joins_next=True), turn(state, ONE, clarity=1.0)]
    assert heard(model, *steps) == [[(" two", 0.4)], []]


@pytest.mark.parametrize(
    ("timed", "expected"),
    [
        ([(ONE, 0.9), (STOP, 1.1), (TWO, 1.4)], [[ONE, STOP], [TWO]]),  # a late mark
        ([(ONE, 0.2), (STOP, 0.7), (TWO, 0.9), (YEAH, 1.4)], [[ONE, STOP], [TWO, YEAH]]),
        ([(ONE, 0.2), (STOP, 0.7), (TWO, 0.9), (STOP, 1.2)], [[ONE, STOP, TWO, STOP], []]),
        ([(ONE, 1.5)], [[], [ONE]]),
    ],
)
def test_words_near_a_join_go_with_their_sentence(timed, expected):
    tokens = [Token(word, start, start + 0.3) for word, start in timed]
    turns = [Turn(np.zeros((100, 1)), ())] * 2
    parts = share_out(Hypothesis(tokens), Parrot().pieces(tokens), turns)
    assert [[token.id for token in part.tokens] for part in parts] == expected


def test_numbers_that_run_together_go_back_to_their_turns():
    timed = [(" 7", 0.2), ("39", 0.5), ("-", 0.9), ("48", 1.3), ("26", 1.6), (".", 1.9), ("5", 2.4)]
    tokens = [Token(index, start, start + 0.1) for index, (_, start) in enumerate(timed)]
    pieces = [piece.encode() for piece, _ in timed]
    parts = share_out(Hypothesis(tokens), pieces, [Turn(np.zeros((100, 1)), ())] * 3)
    texts = [b"".join(pieces[each.id] for each in part.tokens) for part in parts]
    assert texts == [b" 739", b"4826.", b"5"]


def test_each_turn_of_a_window_has_its_own_language():
    tokens = [Token(ONE, start, start + 0.1) for start in (0.2, 1.2, 1.7, 2.5)]
    whole = Hypothesis(tokens, "en", switches=[Switch(1, 0.9, "de"), Switch(2, 1.5, "es")])
    parts = share_out(whole, Parrot().pieces(tokens), [Turn(np.zeros((100, 1)), ())] * 3)
    assert [(each.language, list(each.switches)) for each in parts] == [
        ("en", []),
        ("de", [Switch(1, 0.5, "es")]),
        ("es", []),
    ]


def spans_of(turns):
    """From each turn's pause and length, in seconds."""
    stop = 0
    for number, (pause, length) in enumerate(turns):
        first, stop = stop + pause * RATE, stop + (pause + length) * RATE
        speech = (Stretch(RATE // 4, stop - first - RATE // 4, 5.0 * (pause != 3)),)
        yield Span(number, first, stop, first, stop, "endpoint", speech)


TURNS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), max_size=30)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(TURNS)
def test_windows_do_not_depend_on_when_their_turns_come(turns):
    pieces = [(span, np.zeros(1, np.float32)) for span in spans_of(turns)]
    joiner, one_by_one = Joiner(), []
    for piece in pieces:
        one_by_one += joiner.take([], piece[0].first) + joiner.take([piece], piece[0].stop)
    spans = [span for span, _ in one_by_one + joiner.take([], None)]
    assert spans == [span for span, _ in Joiner().take(pieces, None)]
    assert [span.number for span in spans] == list(range(len(turns)))
    length = 0
    for span in spans:
        length += span.stop - span.first
        assert length <= 30 * RATE
        length *= span.joins_next
    assert not length


@settings(max_examples=30, derandomize=True, deadline=None)
@given(TURNS)
def test_the_earlier_speech_is_the_audio_that_its_ranges_name(turns):
    kept = EarlierSpeech()
    for span in spans_of(turns):
        before = kept.ranges
        kept.add(span, np.arange(span.first, span.stop).astype(np.float32))
        named = [np.arange(*each).astype(np.float32) for each in kept.ranges]
        assert np.array_equal(kept.samples, np.concatenate([silence(0), *named]))
        assert len(kept.samples) <= 3 * RATE
        assert (kept.ranges == before) == (span.speech[0].clarity == 0)


def conversation():
    """Single words and half sentences, which Whisper tiny is unsure of."""
    clip, cuts = read(), [(0.2, 1.0), (1.9, 2.5), (4.0, 4.7), (4.7, 5.6), (2.3, 3.1), (5.9, 7.0)]
    turns = [np.pad(clip[int(a * RATE) : int(b * RATE)], (0, 2 * RATE)) for a, b in cuts]
    return np.concatenate([*turns[:3], silence(80), *turns[3:]])


@pytest.mark.models
@pytest.mark.parametrize("joins", [False, True])
def test_a_stream_that_is_resumed_with_its_earlier_speech_has_the_same_finals(joins):
    audio, pipeline = conversation(), Pipeline(load(TINY))
    options = {"language": "en", "partials": False, "recording": joins}

    def send(first, packet):
        for at in range(first, len(audio), packet):
            chunk = Chunk(audio[at : at + packet], {}, 1, False, at + packet >= len(audio))
            yield pipeline.result(chunk)

    pipeline.result(Chunk(silence(0), options, 1, end=False))
    results = list(send(0, 2 * RATE))
    finals = [event for result in results for event in result["events"]]
    assert len(finals) == 6 and any(each.get("joins_next") for each in finals) == joins
    point = next(each["resume"] for each in results if each["resume"]["segment"] == 3)
    speech = np.concatenate([audio[first:stop] for first, stop in point["earlier"]])
    pipeline.result(
        Chunk(speech, options | {"resume": json.dumps(point), "earlier": True}, 1, end=False)
    )
    again = [event for result in send(point["sample"], 3 * RATE) for event in result["events"]]
    assert again == finals[3:]


@pytest.mark.models
@pytest.mark.parametrize(
    "parameters",
    [
        {"resume": '{"sample": 900, "earlier": [[0, 500]]}', "earlier": True},
        {"resume": '{"earlier": [[50, 20]]}', "earlier": True},
        {"one_segment": True, "turns": "[[0, 30], [60, 90]]"},
    ],
)
def test_audio_that_is_not_what_its_ranges_name_is_refused(parameters):
    [reply] = Pipeline(load(TINY)).process(Chunk(np.zeros(100, np.float32), parameters))
    assert reply.error.startswith("invalid_argument: the audio must hold")
