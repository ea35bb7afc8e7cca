"""Every family on a real GPU, with and without CUDA graphs, against the CPU in fp32.

`make perf-gpu` runs this. Its rehearsal sets TRITONE_TEST_GPU_ON_CPU, to run the GPU's graphs here.
"""

import difflib
import os
from dataclasses import replace
from functools import cache

import pytest

from tests.engine.test_families import SAMPLES
from tests.support.audio import RATE, read
from tests.support.driver import SMALL, Driver
from tritone.engine.families import Family
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone.node.process.hardware import choose_gpus

REHEARSES = bool(os.environ.get("TRITONE_TEST_GPU_ON_CPU"))
GPUS, CHOICE = choose_gpus("cpu" if REHEARSES else "auto", runs_here=True)
LARGE = ["nvidia/parakeet-tdt-0.6b-v3", "openai/whisper-large-v3-turbo"]
MODELS = [*SAMPLES, *(LARGE if os.environ.get("TRITONE_TEST_HUB") and GPUS else [])]
CLIP = read()
CLIPS = [CLIP, CLIP[: 3 * RATE], CLIP[4 * RATE :], CLIP[RATE : 6 * RATE]]

pytestmark = pytest.mark.skipif(
    not (GPUS or REHEARSES), reason=f"needs a GPU, and this runs on {CHOICE}"
)


@cache
def cpu_tokens(model):
    cpu = Driver.of(model)
    return [token.id for clip in CLIPS for token in cpu.alone(clip).tokens]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("fixed_shapes", [False, True] if GPUS else [True])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: str(model).split("/")[-1])
def test_a_batch_on_the_gpu_gives_the_cpus_tokens(model, precision, fixed_shapes):
    folder = prepare_model(str(model), Build(precision, for_gpu=True)).folder
    runtime = replace(SMALL, gpu=GPUS[0] if GPUS else None, fixed_shapes=fixed_shapes)
    gpu, expected = Driver(Family.of(folder), folder, runtime), cpu_tokens(model)
    assert expected
    # A recurrent decoder with random weights never recovers from one close call.
    in_fp16 = 0.7 if SAMPLES.get(model) == "fastconformer" else 0.9
    least_likeness = 1 if precision == "fp32" else in_fp16
    for _ in range(2):  # the second time in slots that have been used, and from captured graphs
        finals = gpu.together(CLIPS, packet=RATE // 2)
        tokens = [token.id for final in finals for token in final.tokens]
        assert difflib.SequenceMatcher(None, tokens, expected, False).ratio() >= least_likeness
