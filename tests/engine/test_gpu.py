"""Every family on a real GPU, against the CPU in fp32."""

import difflib

import pytest

from tests.engine.test_families import SAMPLES
from tests.support.audio import RATE, read
from tests.support.driver import Driver
from tritone.engine.families import Family
from tritone.engine.runtime import Runtime
from tritone.node.process.hardware import choose_gpus

GPUS, CHOICE = choose_gpus("auto", runs_here=True)
CLIP = read()
CLIPS = [CLIP, CLIP[: 3 * RATE], CLIP[4 * RATE :], CLIP[RATE : 6 * RATE]]

pytestmark = pytest.mark.skipif(not GPUS, reason=f"needs a GPU, and this runs on {CHOICE}")


@pytest.mark.parametrize(("precision", "least_likeness"), [("fp32", 1.0), ("fp16", 0.9)])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: str(sample).split("/")[-1])
def test_a_batch_on_the_gpu_gives_the_cpus_tokens(sample, precision, least_likeness):
    cpu, gpu = Driver.of(sample), Driver.of(sample, precision, for_gpu=True)
    gpu.model = Family.of(gpu.folder).loading.load(gpu.folder, Runtime(gpu=GPUS[0], max_streams=4))
    expected = [token.id for clip in CLIPS for token in cpu.alone(clip).tokens]
    for _ in range(2):  # the second time in slots that have been used
        finals = gpu.together(CLIPS, packet=RATE // 2)
        tokens = [token.id for final in finals for token in final.tokens]
        assert difflib.SequenceMatcher(None, tokens, expected, False).ratio() >= least_likeness
