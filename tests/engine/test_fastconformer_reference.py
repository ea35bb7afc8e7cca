"""Trained FastConformers. These download gigabytes, so they are opt-in."""

import os
import subprocess

import numpy as np
import pytest

from tests.engine.test_fastconformer import frames_of, placed, read_once
from tests.support.audio import CLIP_TEXT, RATE, plain, read, utterances
from tests.support.driver import Driver
from tritone.engine.audio.filterbank import standardized

pytestmark = [pytest.mark.models, pytest.mark.timeout(3600)]

PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"
PYTHON = os.environ.get("TRITONE_TEST_TORCH_PYTHON")


@pytest.mark.skipif(not PYTHON, reason="set TRITONE_TEST_TORCH_PYTHON to compare with transformers")
def test_features_tokens_and_frames_equal_those_of_transformers(speech, tmp_path):
    audio = {
        f"{folder}{index}": samples
        for folder, stride in {"en": 12, "other": 4}.items()
        for index, (samples, _) in enumerate(utterances(speech / folder))
        if index % stride == 0 and len(samples) < 30 * RATE
    }
    np.savez(tmp_path / "audio.npz", **audio)
    script = [PYTHON, "scripts/fastconformer_reference.py", PARAKEET]
    subprocess.run([*script, tmp_path / "audio.npz", tmp_path / "reference.npz"], check=True)
    reference, parakeet = np.load(tmp_path / "reference.npz"), Driver.of(PARAKEET, "fp32")
    errors, count = [], 0
    for key, samples in audio.items():
        features = standardized(frames_of(parakeet, samples))
        errors.append(np.abs(features - reference[f"{key}-features"]).max())
        assert placed(read_once(parakeet, samples)) == reference[f"{key}-tokens"].tolist(), key
        count += len(reference[f"{key}-tokens"])
    print(f"{len(audio)} utterances, {count} equal tokens, features within {max(errors):.1e}")
    assert max(errors) < 2e-3  # its FFT is in float32, which shows in nearly empty bins


@pytest.mark.skipif("TRITONE_TEST_HUB" not in os.environ, reason="set TRITONE_TEST_HUB to download")
@pytest.mark.parametrize(
    "name",
    [
        "nvidia/parakeet-ctc-0.6b",
        "nvidia/parakeet-rnnt-0.6b",
        "nvidia/nemotron-speech-streaming-en-0.6b",
        "nvidia/nemotron-3.5-asr-streaming-0.6b",
    ],
)
def test_a_trained_model_reads_the_clip(name):
    driver = Driver.of(name, "int8")
    words, expected = plain(driver.text(driver.alone(read()))), plain(CLIP_TEXT)
    assert words[-1] == expected[-1]
    assert len(set(expected) - set(words)) <= 2
