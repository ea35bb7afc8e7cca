"""The installed package works on its own, far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.audio import CLIP, CLIP_TEXT, plain
from tests.support.servers import TINY

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not os.environ.get("TRITONE_TEST_SLOW"), reason="set TRITONE_TEST_SLOW=1")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_environment_transcribes_a_file(source, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    requirement = f"git+file://{ROOT}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # from the sdist
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", requirement)
    printed = run("env/bin/tritone", "transcribe", "--model", TINY, "--device=cpu", CLIP).stdout
    assert plain(printed) == plain(CLIP_TEXT)
