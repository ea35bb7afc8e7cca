"""What every model family must do. A new family adds its sample to SAMPLES."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import CLIP_SENTENCES, RATE, plain, read, silence
from tests.support.driver import DEFAULTS, MAX_STREAMS, Driver
from tests.support.servers import MODELS, TINY
from tritone.engine.families import FAMILIES, FAMILY_FILE
from tritone.engine.families.interface import Step
from tritone_common.protocol.options import Options

pytestmark = pytest.mark.models

SAMPLES = {
    TINY: "whisper",
    MODELS / "zipformer": "transducer",
    MODELS / "zipformer-offline": "transducer",
    MODELS / "paraformer": "paraformer",
    MODELS / "paraformer-timestamps": "paraformer",
    MODELS / "paraformer-online": "paraformer-online",
    MODELS / "sensevoice": "sensevoice",
    MODELS / "parakeet-tdt": "fastconformer",
    MODELS / "parakeet-ctc": "fastconformer",
    MODELS / "nemotron-3.5": "fastconformer",
}
CASES = [(sample, precision) for sample in SAMPLES for precision in ("int8", "fp32")]
CASES.remove((TINY, "fp32"))  # it would take as long as all the others

CLIP = read()
LOUD = np.flatnonzero(np.abs(CLIP) > 0.02)
SPEECH = CLIP[LOUD[0] : LOUD[-1]]  # cut right behind its last word
SHORT = SPEECH[-2 * RATE :]


@pytest.fixture(
    scope="module", params=CASES, ids=lambda case: f"{case[0]}-{case[1]}".split("/")[-1]
)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def driver(case):
    return Driver.of(*case)


@pytest.fixture(scope="module")
def expected(driver):
    """The final of SHORT, from a model that has heard nothing else."""
    final = driver.alone(SHORT)
    assert final.tokens
    return final


def test_every_family_has_a_sample():
    assert set(SAMPLES.values()) == set(FAMILIES)


def test_the_family_is_told_from_the_files(case, driver):
    assert (driver.folder / FAMILY_FILE).read_text() == SAMPLES[case[0]]


def test_the_text_depends_on_the_audio(driver, expected):
    assert driver.text(driver.alone(SPEECH[: 2 * RATE])) not in ("", driver.text(expected))


@settings(derandomize=True, deadline=None, max_examples=5)
@given(cuts=st.lists(st.integers(0, len(SHORT)), min_size=1, max_size=3), partial=st.booleans())
def test_any_split_gives_the_same_final(driver, expected, cuts, partial):
    state = driver.model.open(DEFAULTS)
    steps = driver.steps(state, SHORT, sorted(cuts), partial)
    answers = [driver.model.advance([step])[0] for step in steps]
    driver.model.close(state)
    assert answers[-1] == expected
    assert all((answer is not None) == partial for answer in answers[:-1])


def test_packets_of_20_ms_give_the_same_final(driver, expected):
    assert driver.together([SHORT], packet=RATE // 50) == [expected]


def test_segments_of_one_stream_start_afresh_even_within_one_call(driver, expected):
    state = driver.model.open(DEFAULTS)
    steps = driver.steps(state, SPEECH[:RATE]) + driver.steps(state, SHORT, [9_000, 20_000])
    answers = driver.model.advance(steps)
    driver.model.close(state)
    assert answers[1:] == [None, None, expected]


def test_batched_equals_alone(driver, expected):
    clips = [SPEECH[start:][:length] for start, length in [(0, 45_000), (9_000, 32_000)]]
    clips += [SPEECH[20_000:21_000], SPEECH[30_000:47_000] * 0.1]
    alone = [*map(driver.alone, clips), expected]
    assert driver.together([*clips, SHORT]) == alone
    assert driver.together([*clips, SHORT], packet=7_000) == alone


def test_the_last_word_arrives(case, driver):
    if case[0] == TINY:
        assert plain(driver.text(driver.alone(SPEECH)))[-1] == plain(CLIP_SENTENCES[-1])[-1]
        return
    # Random weights have no words, but the last 50 ms must be heard wherever in a chunk they fall.
    for stop in range(20_700, 30_700, 700):
        final = driver.alone(SPEECH[:stop])
        endings = np.random.default_rng(0).normal(0, np.linspace(0.9, 0.1, 12)[:, None], (12, 800))
        changed = (np.append(SPEECH[: stop - 800], end.astype(np.float32)) for end in endings)
        assert any(driver.alone(clip) != final for clip in changed)


def test_segments_of_next_to_no_audio_are_answered(driver):
    clips = [SHORT[:length] for length in (1, 399, 400, 1_000)]
    assert all(isinstance(driver.text(final), str) for final in driver.together(clips))
    state = driver.model.open(DEFAULTS)
    nothing = np.zeros((0, driver.traits.filterbank.bins), np.float32)
    [final] = driver.model.advance([Step(state, nothing, last=True)])
    driver.model.close(state)
    assert not final.tokens


def test_tokens_come_in_order_with_sound_times_and_scores(driver, expected):
    starts = [token.start for token in expected.tokens if token.start is not None]
    assert starts == sorted(starts)
    assert all(
        0 <= start <= (len(SHORT) + driver.traits.filterbank.padding) / RATE for start in starts
    )
    assert all(token.end is None or token.end >= token.start for token in expected.tokens)
    assert all(token.logprob is None or token.logprob <= 0 for token in expected.tokens)


def test_state_is_freed(driver, expected):
    def abandon_streams():
        states = [driver.model.open(Options(partials=False)) for _ in range(MAX_STREAMS)]
        audio = np.concatenate([SPEECH[:RATE], silence(0.1)])
        driver.model.advance([driver.steps(state, audio, [RATE])[0] for state in states])
        for state in states:
            driver.model.close(state)
        return [weakref.ref(state) for state in states]

    tracemalloc.start()
    try:
        held = []
        for _ in range(4):  # more streams than there are slots
            states = abandon_streams()
            gc.collect(1)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert not any(state() for state in states)
    assert held[-1] - held[1] < 32_000  # the frames of one stream
    assert driver.alone(SHORT) == expected
