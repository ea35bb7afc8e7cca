"""A node that is drained answers what it had accepted, and one that is killed leaves nothing."""

import asyncio
import contextlib
import shutil
import socket
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.e2e.calls import call, samples_of, until
from tests.support.audio import CLIP_TEXT, plain, read
from tests.support.servers import MODELS, Node, Serve
from tests.support.triton import infer
from tritone.node.process.launch import Launcher

SPEECH = read()


def still_running(processes):
    def is_running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_running, processes))


def recordings_accepted(node):
    """Not the supervisor's probes, each of which has passed the live ensemble just before."""
    samples = samples_of(f"http://{node.metrics}")  # one scrape, since requests move on
    passed, queued = "nv_inference_request_success_total", "nv_inference_pending_request_count"
    counts = Counter({(each.name, each.labels.get("model")): each.value for each in samples})
    accepted = counts[passed, "offline_features"] + counts[queued, "offline_features"]
    return accepted - counts[passed, "asr_features"]


async def test_a_drain_answers_the_offline_calls_that_it_had_accepted():
    with Node("--drain-seconds=60", "--max-batch-size=1") as node:
        asking = (node.grpc, "offline_asr", np.tile(SPEECH, 4))
        calls = asyncio.gather(*(asyncio.to_thread(infer, *asking) for _ in range(4)))
        await until(lambda: recordings_accepted(node) >= 4)
        node.process.terminate()
        assert not calls.done()
        assert [plain(text) for [text], _ in await calls] == [plain(CLIP_TEXT) * 4] * 4
        assert node.process.wait(20) == 0


@pytest.fixture
def installed_triton(tmp_path):
    """The wheel's server, laid out as in NVIDIA's images, and the variables that it needs."""
    environment = Launcher(tmp_path).environment
    wheel = Path(find_spec("pytriton").origin).parent / "tritonserver"
    shutil.copytree(wheel / "bin", tmp_path / "bin")
    libraries = f"{wheel / 'lib'}:{environment['LD_LIBRARY_PATH']}"
    return tmp_path / "bin/tritonserver", {"LD_LIBRARY_PATH": libraries}


async def test_another_triton_runs_without_http_or_gpus_and_ends_with_a_killed_node(
    installed_triton,
):
    binary, env = installed_triton
    flags = ["--model", MODELS / "zipformer", "--tritonserver", binary, "--no-triton-http"]
    with Serve(*flags, env=env) as server:
        processes = server.tree
        [triton] = [each for each in processes if each.exe() == str(binary)]
        assert triton.environ()["CUDA_VISIBLE_DEVICES"] == ""
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(server.http.split(":"))

        async with contextlib.AsyncExitStack() as stack:
            callers = [await stack.enter_async_context(call(server)) for _ in range(3)]
            talk = asyncio.gather(*(each.say(np.tile(SPEECH, 50)) for each in callers))
            await callers[0].next("final")
            server.process.kill()
            await talk
        await until(lambda: not still_running(processes), seconds=10)
