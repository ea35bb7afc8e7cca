"""What this machine can run, and how much of it."""

import ctypes
import gc
import math
import os
import platform
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tritone.engine.errors import SetupError

_OLDEST_GLIBC = (2, 35)
_NEWEST_PYTHON = (3, 12)  # Triton's Python backend needs numpy 1

# In a process of its own, so that no CUDA context stays behind.
_TRY_GPU = """
import sys
from tritone.engine.onnx_tools.gpu_check import try_gpu
for gpu in sys.argv[1:]:
    try_gpu(int(gpu))
"""


def check_platform() -> None:
    """Say why a node cannot run here, if it cannot. Call it before importing the engine."""
    elsewhere = "the client and `tritone gateway` do run here"
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        raise SetupError(f"a node needs x86-64 Linux, not {machine} {system}; {elsewhere}")
    library, release = platform.libc_ver()
    if library != "glibc" or tuple(map(int, release.split(".")[:2])) < _OLDEST_GLIBC:
        found = f"{library} {release}".strip() or "another C library"
        raise SetupError(f"a node needs glibc 2.35 or newer, not {found}; {elsewhere}")
    if sys.version_info[:2] > _NEWEST_PYTHON:
        raise SetupError(
            f"a node needs Python 3.11 or 3.12, not {platform.python_version()} "
            f"(`make install` gets one); {elsewhere}"
        )
    if not find_spec("onnxruntime"):
        raise SetupError("ONNX Runtime is missing: install tritone again with its dependencies")


def count_cores() -> int:
    """The cores that this process may use, within a container's quota too."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


def return_free_memory() -> None:
    """glibc would keep what preparing a model has needed for a moment."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def choose_gpus(device: str, runs_here: bool) -> tuple[list[int], str]:
    """The GPUs that `--device` stands for, and that choice in words."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+(?:,\d+)*))?", device)):
        raise SetupError(f"--device takes auto, cpu, cuda or cuda:N,..., not {device!r}")
    if device == "cpu":
        return [], "the CPU"
    gpus = sorted(set(map(int, (match[1] or "0").split(","))))
    # A repository for a GPU may well be written on a machine without one.
    obstacle = _obstacle(gpus) if runs_here or device == "auto" else None
    if obstacle and device == "auto":
        return [], f"the CPU ({obstacle})"
    if obstacle:
        raise SetupError(f"--device {device} cannot be used: {obstacle}")
    return gpus, f"GPU {', '.join(map(str, gpus))}"


def _obstacle(gpus: list[int]) -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver found"
    count = ctypes.c_int(0)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return "no GPU found"
    if max(gpus) >= count.value:
        return f"the GPUs here are numbered 0 to {count.value - 1}"
    command = [sys.executable, "-c", _TRY_GPU, *map(str, gpus)]
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    if tried.returncode:
        cause = tried.stderr.strip().rpartition("\n")[2][-300:]
        return (
            f"ONNX Runtime cannot use the GPU; it needs tritone[cuda] and a CUDA 13 driver: {cause}"
        )
    return None
