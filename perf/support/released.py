"""The first release, taken from git's history, to measure and test today's code against."""

import io
import subprocess
import sysconfig
import tarfile
import venv
from pathlib import Path

from perf.support.processes import ROOT

RELEASE = "99fed86"


def install_release(folder: Path) -> Path:
    """Return a Python that has that release, and this environment's libraries.

    Raises CalledProcessError in a checkout without that history.
    """
    source, environment = folder / "source", folder / "environment"
    command = ["git", "archive", RELEASE, "tritone", "gateway", "client", "model_repository"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(source, filter="data")
    venv.create(environment, symlinks=True)  # Triton's stubs ignore PYTHONPATH
    paths = [source, source / "gateway", source / "client", sysconfig.get_path("platlib")]
    [packages] = environment.glob("lib/python*/site-packages")
    (packages / "released.pth").write_text("".join(f"{path}\n" for path in paths))
    return environment / "bin/python"
