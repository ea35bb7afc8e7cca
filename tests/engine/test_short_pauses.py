"""Parakeet reads a brief turn's final as soon as the pause holds its margin, and only once."""

import numpy as np
import pytest

from tests.support.audio import RATE, read, silence
from tests.support.driver import MODELS
from tests.support.engine import Pipeline, load
from tritone.engine.stages.requests import Chunk

pytestmark = pytest.mark.models

CLIP = read()
WORD, PHRASE = CLIP[: round(0.9 * RATE)], CLIP[round(0.9 * RATE) : round(2.6 * RATE)]
LONG = np.tile(PHRASE[RATE // 5 : -RATE // 5], 4)
PAUSE = silence(1.5)


@pytest.fixture(params=["parakeet-tdt", "parakeet-ctc"])
def hear(request, monkeypatch):
    """Sends what each result asks for. Gives the finals, and when final readings were made."""
    loaded, now, times = load(MODELS / request.param), [0], []
    decoder = loaded.model.decoder
    decode = decoder.decode

    def noted(excerpts):
        times.extend(now[0] / RATE for each in excerpts if each.final)
        return decode(excerpts)

    monkeypatch.setattr(decoder, "decode", noted)
    # Random weights are unsure of everything, and these looks are not remembered.
    monkeypatch.setattr(loaded.model._gaps, "complete", lambda whole, speech, tokens: tokens)
    monkeypatch.setattr(loaded.model, "_with_checked_ending", lambda segment, tokens: tokens)

    def hear(*parts, finalizes=False, **options):
        audio, pipeline, finals = np.concatenate(parts), Pipeline(loaded), []
        now[0], times[:] = 0, []
        start = {"language": "en", "finalize": finalizes, **options}
        result = pipeline.result(Chunk(audio[:0], start, stream=1, end=False))
        while now[0] < len(audio):
            samples = audio[now[0] :][: result["next_samples"]]
            now[0] += len(samples)
            pipeline.now += len(samples) / RATE
            result = pipeline.result(Chunk(samples, stream=1, start=False, end=False))
            finals += [each for each in result["events"] if each["type"] == "final"]
        return finals, list(times)

    return hear


def last_reading(finals, times):
    """Seconds after the last turn's speech."""
    return times[-1] - (finals[-1]["samples"][1] / RATE - 0.5)


@pytest.mark.parametrize("turns", [(WORD,), (WORD, PAUSE, PHRASE)])
def test_a_brief_turn_is_read_before_its_lead_out_is_over(hear, turns):
    expected, late = hear(*turns, PAUSE, partials=False)
    finals, times = hear(*turns, PAUSE)
    assert finals == expected and len(finals) == (len(turns) + 1) // 2
    assert last_reading(finals, times) < 0.45 < 0.6 <= last_reading(expected, late)


@pytest.mark.parametrize(
    ("turns", "options"),
    [((PHRASE,), {}), ((WORD, PAUSE, LONG), {}), ((WORD,), {"finalizes": True})],
    ids=["a first sentence", "a long turn", "a caller who finalizes"],
)
def test_no_reading_at_a_short_pause_holds_up_a_final_that_could_not_use_it(hear, turns, options):
    finals, times = hear(*turns, PAUSE, **options)
    stop = finals[-1]["samples"][1] / RATE - 0.5
    assert finals and not [each for each in times if 0.15 < each - stop < 0.45]


@pytest.mark.parametrize("seed", range(3))
def test_finals_are_the_same_whatever_was_read_in_the_pauses(hear, seed):
    random = np.random.default_rng(seed)
    parts = []
    for _ in range(6):
        first, length = (random.uniform([0, 0.3], [4, 1.5]) * RATE).astype(int)
        pause = random.normal(0, 1e-3, round(random.uniform(0.1, 0.9) * RATE))
        parts += [CLIP[first : first + length], pause.astype(np.float32)]
    finals, _ = hear(*parts, PAUSE)
    assert finals and finals == hear(*parts, PAUSE, partials=False)[0]
