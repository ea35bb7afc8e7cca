"""Whisper against `transformers`. Opt in by naming a Python that has torch and transformers."""

import os
import subprocess

import numpy as np
import pytest

from tests.support.audio import RATE, utterances
from tests.support.engine import load
from tritone.engine.families.interface import Step
from tritone.engine.families.whisper.encoder import log_mel
from tritone.engine.types import Build
from tritone_common.protocol.options import Options

pytestmark = pytest.mark.models

MODEL = "openai/whisper-base"
PYTHON = os.environ.get("TRITONE_TEST_TORCH_PYTHON")


@pytest.mark.skipif(not PYTHON, reason="set TRITONE_TEST_TORCH_PYTHON to compare with transformers")
@pytest.mark.timeout(1200)
def test_features_tokens_and_times_agree_with_transformers(speech, tmp_path):
    audio = {
        f"{folder}{index}": samples
        for folder, stride in {"en": 8, "zh": 5, "other": 4}.items()
        for index, (samples, _) in enumerate(utterances(speech / folder))
        if index % stride == 0 and 2.5 * RATE < len(samples) < 29 * RATE
    }
    np.savez(tmp_path / "audio.npz", **audio)
    script = [PYTHON, "scripts/whisper_reference.py", MODEL]
    subprocess.run([*script, tmp_path / "audio.npz", tmp_path / "reference.npz"], check=True)
    reference = np.load(tmp_path / "reference.npz")

    whisper = load(MODEL, Build("fp32", full_window=True))
    feature_errors, time_errors = [], []
    for key, samples in audio.items():
        features = log_mel(whisper.frames(samples), 3000)
        feature_errors.append(np.abs(features - reference[f"{key}-features"]).max())
        # Told of no speech, it reads the audio once and leaves the times as they were aligned.
        state = whisper.model.open(Options(vad=False))
        tokens = whisper.model.advance([Step(state, whisper.frames(samples), True)])[0].tokens
        assert [token.id for token in tokens] == reference[f"{key}-tokens"].tolist(), key
        # transformers gives each token the time at which the next one starts.
        time_errors += list(np.abs([token.end for token in tokens] - reference[f"{key}-times"]))
    print(f"{len(audio)} utterances, {len(time_errors)} equal tokens")
    print(f"largest feature difference {max(feature_errors):.1e}")
    print(f"time difference: median and p95 {np.percentile(time_errors, [50, 95])} s")
    assert max(feature_errors) < 1e-3
    assert np.percentile(time_errors, 90) < 0.1
