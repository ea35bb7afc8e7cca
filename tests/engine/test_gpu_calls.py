"""Counts what ONNX Runtime's CUDA provider asks of a GPU, with stand-ins for its libraries."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest

from scripts import build_whisper
from tests.engine.test_families import SAMPLES
from tests.support.cuda import libraries, probes, twins
from tests.support.servers import MODELS
from tritone.engine.families import FAMILIES
from tritone.engine.runtime.fixed import CACHED_SHAPES
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model

pytestmark = [pytest.mark.models, pytest.mark.thorough]

MOST_WAITS = 5
FOR_GPU = Build("fp16", for_gpu=True)
# ONNX Runtime keeps the arithmetic of shapes on the CPU, where it costs no wait.
SHAPE_ARITHMETIC = {"Add", "Cast", "Concat", "Div", "Equal", "Gather", "Mul", "Neg", "Range"}
SHAPE_ARITHMETIC |= {"Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze", "Where"}
ENCODERS = {  # each model's, by the name of its trace
    "whisper": "stored",
    "zipformer": "encoder",
    "zipformer-offline": "encoder",
    "paraformer": "model",
    "paraformer-online": "encoder",
    "sensevoice": "model",
    "parakeet-tdt": "encoder",
    "parakeet-ctc": "encoder",
    "nemotron-3.5": "encoder",
}
CAPTURED = ["whisper", "zipformer", "paraformer-online", "parakeet-tdt", "nemotron-3.5"]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return libraries.build(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def on_gpu(stand_ins):
    """Calls a function in a process that takes the stand-ins for a GPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_LIBRARY_PATH", str(stand_ins))
            process.submit(twins.install).result()
        yield lambda *call: process.submit(*call).result()


@pytest.fixture(scope="module")
def serve(on_gpu, tmp_path_factory):
    build_whisper.build(whisper := tmp_path_factory.mktemp("whisper"))

    def serve(name, build=FOR_GPU, **settings):
        folder = prepare_model(str(whisper if name == "whisper" else MODELS / name), build).folder
        return on_gpu(probes.serve, folder, replace(probes.GPU, **settings))

    return serve


def faults(name, loads):
    found = set()
    for network, trace in loads["first met"].items():
        # The Zipformer's tiny decoder is meant for the CPU, when its search is there too.
        is_meant = name.startswith("zipformer") and network == "decoder"
        most_downloads = trace.outputs * (not trace.is_bound)
        leaves = any(run.downloads > most_downloads for run in trace.runs)
        if leaves or (trace.on_cpu - SHAPE_ARITHMETIC and not is_meant):
            found.add("falls to the CPU")
        if any(run.plans for run in trace.runs):
            found.add("plans after warm-up")
    one, four = (loads[size][ENCODERS[name]].calls for size in ("one", "four"))
    if len(four) > len(one) or max(call.waits for call in four) > MOST_WAITS:
        found.add("waits for each segment")
    return found


def test_every_family_is_counted():
    assert {"whisper", *(SAMPLES.get(MODELS / name) for name in ENCODERS)} >= set(FAMILIES)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_batch_stays_on_the_gpu_with_few_waits_and_no_plans(serve, name):
    loads = serve(name, max_batch_size=4 if name == "zipformer-offline" else 8)  # which is slow
    assert not faults(name, loads), loads
    assert not any(run.captures for trace in loads["first met"].values() for run in trace.runs)


@pytest.mark.parametrize("name", CAPTURED)
def test_fixed_shapes_replays_each_network_from_a_sound_capture(serve, name):
    loads = serve(name, fixed_shapes=True)
    assert not faults(name, loads), loads
    assert not any(run.illegal for trace in loads["first met"].values() for run in trace.runs)
    bound = [trace for trace in loads["four"].values() if trace.is_bound]
    assert {(run.captures, run.replays) for trace in bound for run in trace.runs} == {(0, 1)}


@pytest.mark.parametrize(
    ("fault", "name", "build", "settings"),
    [
        ("falls to the CPU", "sensevoice", Build("int8", for_gpu=True), {}),
        ("falls to the CPU", "parakeet-ctc", FOR_GPU, {"gpu": None, "fixed_shapes": True}),
        ("plans after warm-up", "sensevoice", Build("fp16"), {}),
        ("waits for each segment", "parakeet-ctc", FOR_GPU, {"max_batch_size": 1}),
    ],
)
def test_each_fault_is_seen(serve, fault, name, build, settings):
    assert fault in faults(name, serve(name, build, **settings))


@pytest.mark.parametrize("shapes", [CACHED_SHAPES, CACHED_SHAPES + 1])
def test_no_graph_is_replayed_once_a_plan_may_have_been_destroyed(on_gpu, shapes):
    making, again = on_gpu(probes.convolve_in_many_shapes, shapes)
    assert making.captures == CACHED_SHAPES
    assert (again.plans, again.replays) == ((0, 1) if shapes == CACHED_SHAPES else (1, 0))


@pytest.mark.parametrize("has_cudnn", [True, False])
def test_a_gpu_is_chosen_only_if_it_can_convolve(stand_ins, tmp_path, has_cudnn):
    for library in stand_ins.glob("lib*"):
        if has_cudnn or library.name not in libraries.CUDNN:
            (tmp_path / library.name).symlink_to(library)
    choose = "from tritone.node.process.hardware import *; print(choose_gpus('auto', True)[1])"
    said = subprocess.check_output(
        [sys.executable, "-c", choose], env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    ).decode()
    assert said == "GPU 0\n" if has_cudnn else said.startswith("the CPU (") and "cuDNN" in said
