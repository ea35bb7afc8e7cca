"""Builds the stand-in CUDA libraries with gcc, loads them and reads their counts."""

import ctypes
import mmap
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_SOURCE = Path(__file__).with_name("stand_ins.c")
CUDNN = ["libcudnn.so.9", "libcudnn.so"]
LIBRARIES = ["libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13"]
LIBRARIES += ["libcurand.so.10", *CUDNN]
_FUNCTION = re.compile(rb"cu(?:da|blas|dnn|rand)?[A-Z]\w+(?=\0)")


class Counts(NamedTuple):
    waits: int = 0  # of the host for the device
    downloads: int = 0
    plans: int = 0  # of cuDNN: one for each convolution and shape
    dropped_plans: int = 0
    captures: int = 0
    replays: int = 0
    illegal: int = 0  # calls that would end a capture with an error
    bytes: int = 0  # taken from the device

    def __sub__(self, other):
        return Counts(*map(int.__sub__, self, other))


def build(folder):
    """Every library has every function, and all share the counts. Put them on LD_LIBRARY_PATH."""
    others = folder / "others.c"
    weak = "__attribute__((weak)) int {}(void) {{ return 0; }}\n"
    others.write_text("".join(map(weak.format, _functions_of_the_provider())))
    (folder / "state.c").write_text("long counts[8]; int capturing;")

    def gcc(*arguments):
        subprocess.run(["gcc", "-fPIC", *arguments], cwd=folder, check=True)

    gcc("-c", _SOURCE, others)
    gcc("-shared", "state.c", "-o", "libstate.so")
    for name in LIBRARIES:
        version = f"-Wl,-soname,{name},--default-symver"
        gcc("-shared", "stand_ins.o", "others.o", "-L.", "-lstate", version, "-o", name)
    return folder


def _functions_of_the_provider():
    """From its strings, since it looks cuDNN's up by name as it runs."""
    package = Path(find_spec("onnxruntime").origin).parent
    with (package / "capi/libonnxruntime_providers_cuda.so").open("rb") as file:
        provider = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    names = {name.decode() for name in _FUNCTION.findall(provider)}
    return sorted(prefix + name for name in names for prefix in ("", "__"))


def counts():
    state = ctypes.CDLL("libstate.so")
    return Counts(*(ctypes.c_long * len(Counts._fields)).in_dll(state, "counts"))
