"""The first release, taken from git's history, to measure and test today's code against."""

import io
import subprocess
import sysconfig
import tarfile
import venv
from pathlib import Path

from perf.support.processes import ROOT

RELEASE = "99fed86"


def unpack_release(folder: Path) -> list[Path]:
    """Return the folders to import from. Raises CalledProcessError without that history."""
    command = ["git", "archive", RELEASE, "tritone", "gateway", "client", "model_repository"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return [folder, folder / "gateway", folder / "client"]


def install_release(folder: Path) -> Path:
    """Return a Python that has that release, and this environment's libraries."""
    environment = folder / "environment"
    venv.create(environment, symlinks=True)  # Triton's stubs ignore PYTHONPATH
    paths = [*unpack_release(folder / "source"), sysconfig.get_path("platlib")]
    [packages] = environment.glob("lib/python*/site-packages")
    (packages / "released.pth").write_text("".join(f"{path}\n" for path in paths))
    return environment / "bin/python"
