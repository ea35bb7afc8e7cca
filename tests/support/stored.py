"""Serves a written repository in a tritonserver that Tritone did not start."""

import os
import subprocess
from contextlib import contextmanager

import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.support.audio import RATE, read
from tests.support.servers import free_ports, wait_until
from tests.support.triton import infer
from tritone.node.process.launch import Launcher, scratch_folder
from tritone.node.settings import Ports


@contextmanager
def stock_triton(repository):
    """Yields the process and its address. It has no model cache and no hub."""
    ports = Ports("127.0.0.1", *free_ports(3))
    with scratch_folder() as scratch:
        launcher = Launcher(scratch)
        nothing = {
            "TRITONE_CACHE": "/nonexistent",
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": "/nonexistent",
        }
        triton = subprocess.Popen(
            launcher.command(repository, ports),
            env=os.environ | launcher.environment | nothing,
            start_new_session=True,
        )
        try:
            yield triton, ports.local(ports.grpc_port)
        finally:
            launcher.kill(triton)


def hear(address, seconds=3.5, extras=()):
    """What each ensemble and extra model makes of the start of the clip, once Triton is ready."""
    wait_until(lambda: _is_ready(address), 120, "Triton")
    audio = read()[: int(seconds * RATE)]
    sequence = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
    return {
        "streaming_asr": infer(address, "streaming_asr", audio, **sequence)[0][0],
        "offline_asr": infer(address, "offline_asr", audio)[0][0],
        **{
            name: infer(address, "offline_asr", audio, parameters={"model": name})[0][0]
            for name in extras
        },
    }


def _is_ready(address):
    try:
        with tritonclient.grpc.InferenceServerClient(address) as client:
            return client.is_server_ready()
    except InferenceServerException:
        return False
