"""No checkpoint runs on a short window that has not been checked for it."""

import json
import logging
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from scripts import build_whisper
from tests.support.audio import CLIP_TEXT, plain, read, utterances
from tests.support.driver import Driver, prepare
from tests.support.engine import load
from tests.support.servers import TINY
from tritone.bench.scoring import error_rate
from tritone.engine.errors import SetupError
from tritone.engine.families import Family
from tritone.engine.families.whisper import tail
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.types import Build

pytestmark = pytest.mark.models


@pytest.fixture
def checkpoint(tmp_path):
    build_whisper.build(tmp_path / "checkpoint")
    (tmp_path / "prepared").mkdir()
    return tmp_path / "checkpoint"


def prepared(checkpoint):
    return prepare(Family("whisper"), checkpoint, checkpoint.with_name("prepared"))


def test_the_sinks_of_a_trained_model_are_found():
    assert {1498, 1499, 1312, 732} < set(load(TINY).model.segment_decoder.spec.tail.sinks[:32])


def test_a_tail_that_misses_the_padding_fails_its_check(monkeypatch):
    segment_decoder, made = load(TINY).model.segment_decoder, tail.Tail
    monkeypatch.setattr(tail, "Tail", lambda *_: made([], [], kept=0, pooled=1))
    networks = segment_decoder.encoder.network, segment_decoder.decoder
    assert tail.choose_tail(segment_decoder.spec, *networks, lambda frames: np.zeros(1500)) is None


def test_without_a_tail_the_full_window_is_used_and_said_to_be(checkpoint, monkeypatch):
    monkeypatch.setattr(tail, "_MOST_DISAGREEMENT", -1)
    driver = Driver(Family("whisper"), prepared(checkpoint))
    assert driver.model.segment_decoder.encoder.tail is None
    assert "full 30 s window" in driver.traits.caveat


@pytest.mark.parametrize("passes", [True, False])
def test_a_folder_of_format_1_is_checked_when_it_is_loaded(tmp_path, monkeypatch, caplog, passes):
    shutil.copytree(load(TINY).folder, tmp_path, dirs_exist_ok=True, copy_function=os.symlink)
    spec = Spec.read(tmp_path)
    (tmp_path / "whisper.json").unlink()
    replace(spec, tail=None).write(tmp_path)
    if not passes:
        monkeypatch.setattr(tail, "_MOST_DISAGREEMENT", 0)
    with caplog.at_level(logging.WARNING):
        driver = Driver(Family("whisper"), tmp_path)
    assert (driver.model.segment_decoder.encoder.tail is not None) == passes
    assert ("full 30 s window" in caplog.text) != passes
    assert plain(driver.text(driver.alone(read()))) == plain(CLIP_TEXT)


@pytest.mark.parametrize(
    ("generation", "language"),
    [
        ({"language": "german"}, "de"),
        ({"language": "<|de|>", "forced_decoder_ids": [[1, "en"]]}, "de"),
        ({"forced_decoder_ids": [[1, "de"], [2, "transcribe"]]}, "de"),
        ({"forced_decoder_ids": [[1, None], [2, "transcribe"]]}, None),
    ],
)
def test_a_fine_tune_has_the_language_of_its_generation_config(checkpoint, generation, language):
    added = json.loads((checkpoint / "tokenizer.json").read_text())["added_tokens"]
    ids = {each["content"].strip("<|>"): each["id"] for each in added}
    forced = [[place, ids.get(name)] for place, name in generation.get("forced_decoder_ids", ())]
    config = generation | {"forced_decoder_ids": forced}
    (checkpoint / "generation_config.json").write_text(json.dumps(config))
    assert Family("whisper").description.traits(prepared(checkpoint)).language == language


def test_a_fine_tune_for_a_language_that_it_lacks_is_refused(checkpoint):
    (checkpoint / "generation_config.json").write_text('{"language": "klingon"}')
    with pytest.raises(SetupError, match="names 'klingon'"):
        prepared(checkpoint)


@pytest.mark.skipif(not os.environ.get("TRITONE_TEST_HUB"), reason="set TRITONE_TEST_HUB=1: 1.6 GB")
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("folder", "stride", "points"), [("en", 10, 1), ("zh", 1, 2)])
def test_turbo_reads_as_well_as_with_the_full_window(speech, folder, stride, points):
    clips, references = zip(*list(utterances(speech / folder))[::stride], strict=True)

    def errors(build):
        turbo = load("openai/whisper-large-v3-turbo", build)
        assert (turbo.model.segment_decoder.encoder.tail is None) == build.full_window
        finals = list(map(turbo.read, clips))
        assert {final.language for final in finals} == {folder}
        return error_rate(references, list(map(turbo.text, finals)), folder)

    assert errors(Build()).percent <= errors(Build(full_window=True)).percent + points
