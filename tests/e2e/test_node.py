"""A node's life: starting with no network, recovering, draining, and leaving nothing behind."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.calls import metric
from tests.support.audio import CLIP_TEXT, plain, read, silence
from tests.support.servers import MODELS, Node, free_ports, run_tritone, wait_until
from tests.support.triton import infer

CLIP = read()


def shared_memory(node):
    option = next(each for each in node.tree[1].cmdline() if "shm-region-prefix-name" in each)
    return lambda: list(Path("/dev/shm").glob(option.rpartition("=")[2] + "*"))


def running(processes):
    return [each for each in processes if each.is_running() and each.status() != "zombie"]


def refuses_streams(node):
    try:
        flags = {"sequence_id": 2, "sequence_start": True, "sequence_end": True}
        infer(node.grpc, "streaming_asr", silence(0.1), **flags)
    except InferenceServerException as error:
        return "shutting_down" in str(error)
    return False


def test_it_starts_without_a_network_and_drains_without_a_trace(server):
    nowhere = f"http://127.0.0.1:{free_ports(1)[0]}"  # `server` has warmed the cache
    env = {"HF_ENDPOINT": nowhere, "PIP_INDEX_URL": nowhere, "HF_HOME": "/nonexistent"}
    # So much that the recognizer is still reading long after the first stage has passed it on.
    speech = np.concatenate([silence(1), CLIP] * 9)
    with Node("--drain-seconds=60", env=env) as node, ThreadPoolExecutor() as caller:
        processes, regions = node.tree, shared_memory(node)
        assert regions()
        send = partial(infer, node.grpc, "streaming_asr", speech, sequence_id=1)
        first = caller.submit(send, sequence_start=True)
        triton = SimpleNamespace(url=f"http://{node.metrics}")
        wait_until(lambda: metric(triton, "tritone_node_admitted_streams") == 1, 30, "the stream")
        node.process.send_signal(signal.SIGINT)
        first.result()
        wait_until(lambda: refuses_streams(node), 10, "the drain")
        assert run_tritone("probe", "--triton", node.grpc).returncode == 1
        [text], _ = send(sequence_end=True)
        assert plain(text) == plain(CLIP_TEXT) * 18
        assert node.process.wait(30) == 0
    assert (running(processes), regions()) == ([], [])


def test_it_recovers_from_a_dead_stub_and_triton_dies_with_it():
    with Node("--model", MODELS / "zipformer") as node:
        expected = infer(node.grpc, "offline_asr", CLIP)
        [stub] = node.stubs("offline_detokenizer")
        shutil.rmtree(scratch := Path(node.tree[1].cwd()))  # as a cleaner of /tmp might
        stub.kill()
        wait_until(lambda: "Restarting Triton" in node.log, 10, "the restart")
        wait_until(
            lambda: not run_tritone("probe", "--triton", node.grpc).returncode, 60, "a probe"
        )
        assert infer(node.grpc, "offline_asr", CLIP) == expected

        processes, regions = node.tree, shared_memory(node)
        node.process.kill()
        node.process.wait()
        psutil.wait_procs(processes, timeout=0)
        wait_until(lambda: not running(processes), 20, "Triton and its stubs to exit")
    with pytest.raises(AssertionError, match="holds no model"), Node("--model", MODELS):
        pass
    assert not scratch.exists()
    assert regions() == []  # even a start that fails sweeps up after a killed node
