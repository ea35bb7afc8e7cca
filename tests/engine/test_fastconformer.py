"""Parakeet and Nemotron on seeded tiny models, against what `transformers` made of them."""

import json
import os
import shutil
import subprocess
import sys
from difflib import SequenceMatcher
from functools import cache

import numpy as np
import pytest

from tests.support.audio import RATE, read
from tests.support.driver import MODELS, Driver, parse
from tritone.engine.audio.filterbank import FrameStream, standardized
from tritone.engine.audio.stretches import Stretch
from tritone.engine.decoding.scripts import scripts_in
from tritone.engine.errors import SetupError
from tritone.engine.families.fastconformer.decoding import Excerpt
from tritone.engine.families.fastconformer.gaps import trimmed
from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.spec import FRAME_SECONDS, Spec
from tritone.engine.families.interface import Step
from tritone.engine.families.noise import is_noise
from tritone.engine.types import Token
from tritone_common.protocol.languages import LANGUAGE_NAMES

pytestmark = pytest.mark.models

WHOLE = ["parakeet-tdt", "parakeet-rnnt", "parakeet-ctc"]
STREAMING = ["nemotron", "nemotron-3.5"]
CLIP = read()


@cache
def load(name, precision="fp32"):
    return Driver.of(MODELS / name, precision)


def reference(name):
    return json.loads((MODELS / name / "reference.json").read_bytes())


def frames_of(driver, audio):
    return FrameStream(driver.traits.filterbank).push(audio, last=True)


def read_once(driver, audio, **options):
    """With no trimming, and no second reading of what had no words."""
    if driver.traits.chunks:
        return driver.together([audio], parse(options), packet=3001)[0].tokens
    decoder, frames = driver.model.decoder, frames_of(driver, audio)
    return decoder.decode([Excerpt(frames, 0, len(frames), decoder.search.open(parse(options)))])[0]


def placed(tokens):
    return [[token.id, round(token.start / FRAME_SECONDS)] for token in tokens]


@pytest.mark.parametrize("name", WHOLE + STREAMING)
def test_features_equal_those_of_transformers(name):
    frames = frames_of(load(name), CLIP)[: len(CLIP) // 160]
    features = standardized(frames) if name in WHOLE else frames
    np.testing.assert_allclose(features[::133, ::16], reference(name)["features"], atol=1e-3)


@pytest.mark.parametrize("name", WHOLE)
def test_parakeets_tokens_and_frames_equal_those_of_transformers(name):
    assert placed(read_once(load(name), CLIP)) == reference(name)["tokens"]["auto"]


@pytest.mark.parametrize(
    ("name", "language"),
    [("nemotron", "auto"), *(("nemotron-3.5", each) for each in ("auto", "en-US", "ru-RU"))],
)
def test_nemotrons_chunks_give_what_transformers_gives_for_the_whole(name, language):
    driver = load(name)
    spec = Spec.read(driver.folder)
    # We pad the last chunk, and `transformers` does not.
    stop = len(CLIP) // 1280 // spec.chunk * spec.chunk
    expected = [
        [token, frame]
        for token, frame in reference(name)["tokens"][language]
        if frame < stop and not spec.symbols[token].startswith("<")
    ]
    heard = placed(read_once(driver, CLIP, language=language))
    assert [each for each in heard if each[1] < stop] == expected
    # The 3.5 stand-in speaks to the end, so its caches have been filled and have moved on.
    assert expected[-1][1] > (2 * 28 if name == "nemotron-3.5" else spec.chunk)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
@pytest.mark.parametrize("name", ["parakeet-ctc", "nemotron"])
def test_other_precisions_stay_close(name, precision):
    exact, rough = (read_once(load(name, each), CLIP) for each in ("fp32", precision))
    likeness = SequenceMatcher(None, *([each.id for each in own] for own in (exact, rough)), False)
    assert likeness.ratio() > 0.6


@pytest.mark.parametrize("name", WHOLE + STREAMING)
def test_hotwords_act_in_partials(name):
    driver, texts = load(name), []
    for options in ({"beam_size": 4}, {"hotwords": [{"phrase": "Ned", "boost": 3}]}):
        state = driver.model.open(parse(options))
        [partial] = driver.model.advance(driver.steps(state, CLIP, [3 * RATE], partial=True)[:1])
        texts.append(driver.text(partial))
        driver.model.close(state)
    assert texts[1].count(" ne") > texts[0].count(" ne")  # random weights may not finish it


@pytest.mark.parametrize("search", [{}, {"beam_size": 3}])
@pytest.mark.parametrize(("language", "script"), [("en", "Latn"), ("ru", "Cyrl")])
def test_a_language_holds_parakeet_to_its_alphabet(language, script, search):
    driver = load("parakeet-tdt")
    # Hotwords in both alphabets tempt it to leave its own.
    search = search | {"hotwords": [{"phrase": each, "boost": 3} for each in ("ned", "жды")]}
    final = driver.alone(CLIP, parse({"language": language, **search}))
    assert (scripts_in(driver.text(final)), final.language) == ({script}, language)


@pytest.mark.parametrize("way", ["partial", "spare"])
def test_a_long_turn_is_read_in_bounded_windows_whose_text_does_not_depend_on_when(
    monkeypatch, way
):
    driver, turn = load("parakeet-ctc", "int8"), np.tile(CLIP[RATE:-RATE], 4)
    expected, decoder, lengths = driver.alone(turn, parse({"vad": False})), driver.model.decoder, []
    encode = decoder.encode
    monkeypatch.setattr(decoder, "encode", lambda f: lengths.append(sum(map(len, f))) or encode(f))
    state = driver.model.open(parse({"vad": False}))
    *early, last = driver.steps(state, turn, range(RATE, len(turn), RATE))
    for step in early:
        driver.model.advance([Step(state, step.frames, False, **{way: True})])
    lengths_before = len(lengths)
    assert driver.model.advance([last]) == [expected]
    assert max(lengths[:lengths_before]) <= 1_000 + 340  # a window, and the start of the next
    assert lengths[lengths_before] <= 1_000


def test_settings_that_the_graphs_do_not_follow_are_refused(tmp_path):
    folder = shutil.copytree(MODELS / "parakeet-tdt", tmp_path / "model")
    config = json.loads((folder / "config.json").read_bytes())
    config["encoder_config"]["subsampling_factor"] = 4
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(SetupError, match="subsampling_factor is 4, and only 8"):
        Driver.of(folder)


@pytest.mark.parametrize(
    ("text", "logprob", "clarity", "is_kept"),
    [
        ("Yeah.", -0.9, 2.0, False),
        ("Yes.", -0.1, 0.5, True),
        ("Two.", -1.4, 2.9, True),
        ("Oh.", -1.2, 3.3, True),  # the digit
        ("Uh, hmm.", -1.2, 3.3, False),
        ("Mm-hmm.", -0.5, 3.0, True),
        ("Um", -0.5, 5.0, True),
        ("Ham.", -1.2, 3.3, True),
    ],
)
def test_text_needs_clear_speech_or_a_sure_model(text, logprob, clarity, is_kept):
    pieces = [f" {word}".encode() for word in text.split()]
    tokens = [Token(index, logprob=logprob) for index in range(len(pieces))]
    assert is_noise(tokens, pieces, [Stretch(0, RATE, clarity)]) != is_kept


@pytest.mark.parametrize(("frames", "before", "after"), [(30, 8, 8), (200, 40, 50)])
def test_a_sentence_keeps_the_silence_around_it_and_a_single_word_does_not(frames, before, after):
    whole = Excerpt(np.zeros((frames + 200, 1)), 0, frames + 200, None)
    kept = trimmed(whole, [Stretch(100 * 160, (100 + frames) * 160, 9)])
    assert (kept.first, kept.stop) == (100 - before, 100 + frames + after)


@pytest.mark.parametrize(
    ("card", "more"), [(None, {}), (["el", "no", "zh"], {"el": 21}), ([*LANGUAGE_NAMES], {})]
)
def test_nemotron_offers_only_the_languages_that_it_was_trained_on(tmp_path, card, more):
    folder = shutil.copytree(MODELS / "nemotron-3.5", tmp_path / "model")
    table = {"auto": 101, "el": 21, "nb": 103, "nb-NO": 103, "no": 27, "no-NO": 27, "ta-IN": 39}
    table |= {"zh-CN": 4, "zh-TW": 5}
    (folder / "processor_config.json").write_text(json.dumps({"prompt_dictionary": table}))
    if card:
        (folder / "README.md").write_text(f"---\nlanguage: {json.dumps(card)}\n---\n")
    spec = Checkpoint(list(folder.iterdir())).spec
    assert spec.prompts == {"auto": 101, "no": 103, "no-NO": 103, "zh": 4, "zh-CN": 4} | more
    assert spec.languages == [*more, "no", "zh"]


PRINTS_POSITIONS = """
import hashlib, types, numpy as np
from tritone.engine.families.fastconformer.prepare.conformer import Conformer
weight = np.random.default_rng(0).normal(size=(1024, 1024)).astype(np.float32)
model = types.SimpleNamespace(width=1024, heads=8, weights={"a.relative_k_proj.weight": weight})
print(hashlib.sha256(Conformer.positions(model, "a", 376, 376).tobytes()).hexdigest())
"""


def test_the_prepared_weights_do_not_depend_on_the_number_of_cores():
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", PRINTS_POSITIONS], env=os.environ | {"OPENBLAS_NUM_THREADS": n}
        )
        for n in "12"
    )
    assert one == two
