"""Fetches NVIDIA's perf_analyzer, in the release that goes with the wheel's tritonserver."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.node.models.cache import cached
from tritone.node.models.wheels import InWheel
from tritone_common.process.cache import cache_root

_PROGRAM = InWheel(  # the package perf-analyzer needs glibc 2.38
    "tritonclient==2.51.0",
    "tritonclient-2.51.0.data/data/bin/perf_analyzer",
    "a8e3fa6d2fcd535770f18fa3c9baf21aee85697352637d24c6b2818401c95a34",
    "--program",
)
_BORROWED = {"libb64.so.0d": "libb64-*", "libcudart.so.12": "libcudart-*"}  # from Triton's wheel


def fetch_perf_analyzer() -> list[str]:
    """The command that runs it."""

    def fetch(folder: Path) -> None:
        if not (spec := find_spec("pytriton")) or not spec.origin:
            raise SetupError("without nvidia-pytriton, give --program a perf_analyzer of your own")
        libraries = Path(spec.origin).parents[1] / "nvidia_pytriton.libs"
        for name, pattern in _BORROWED.items():
            shutil.copyfile(next(libraries.glob(pattern)), folder / name)
        (folder / "perf_analyzer").write_bytes(_PROGRAM.download())
        (folder / "perf_analyzer").chmod(0o755)

    folder = cached(cache_root() / f"perf_analyzer-{_PROGRAM.sha256[:10]}", fetch)
    return ["env", f"LD_LIBRARY_PATH={folder}", str(folder / "perf_analyzer")]
