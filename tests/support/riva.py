"""NVIDIA's client for Riva, unchanged.

It asks for an older `websockets` than the gateway's, which only its Realtime part uses. So it
cannot be among our dependencies, and is installed beside the models without its own.
"""

import functools
import importlib
import subprocess
import sys

from filelock import FileLock

from tritone_common.process.cache import cache_root

WHEEL = "nvidia-riva-client==2.28.0"


@functools.cache
def riva_client():
    folder = cache_root() / "tests" / WHEEL.replace("==", "-")
    with FileLock(f"{folder}.lock"):
        if not (folder / "riva").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--only-binary=:all:", "--target", folder, WHEEL], check=True)
    sys.path.append(str(folder))
    return importlib.import_module("riva.client")


def request(**fields):
    """One of a stream."""
    return riva_client().proto.riva_asr_pb2.StreamingRecognizeRequest(**fields)


def opening(interim_results=False, **config):
    """The first request of a stream of 16-bit samples at 16 kHz."""
    config = {"encoding": "LINEAR_PCM", "sample_rate_hertz": 16_000} | config
    return request(streaming_config={"config": config, "interim_results": interim_results})


def results_in(responses):
    return [result for response in responses for result in response.results]


def transcripts(results):
    return [result.alternatives[0].transcript for result in results]
