"""The installed packages work on their own, far from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.audio import CLIP, CLIP_TEXT, plain
from tests.support.servers import TINY

ROOT = Path(__file__).parents[2]

CALLER = """
import sys, numpy, tritone_client
print(numpy.__version__)
print(tritone_client.Client(sys.argv[1]).transcribe(sys.argv[2], language="en").text)
direct = tritone_client.Client(sys.argv[3])
for needs_extra in tritone_client.Microphone, lambda: direct.transcribe(sys.argv[2]):
    try:
        needs_extra()
    except tritone_client.TritoneError as error:
        print(error, file=sys.stderr)
"""


@pytest.fixture
def run(tmp_path):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.mark.thorough
def test_the_client_alone_is_small_and_transcribes_a_file(server, run, tmp_path):
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", ROOT / "client")
    assert int(run("du", "-s", "--block-size=MB", "env").stdout.partition("MB")[0]) < 260
    result = run("env/bin/python", "-c", CALLER, server.url, CLIP, f"grpc://{server.grpc}")
    numpy, text = result.stdout.split("\n", 1)
    assert not numpy.startswith("1.")
    assert plain(text) == plain(CLIP_TEXT)
    assert "tritone-client[microphone]" in result.stderr
    assert "tritone-client[grpc]" in result.stderr


@pytest.mark.thorough
def test_wheels_built_from_the_sdists_hold_the_same_client(run, tmp_path):
    def client_in(pattern):
        with zipfile.ZipFile(next(tmp_path.glob(pattern))) as wheel:
            ours = (
                n for n in wheel.namelist() if n.startswith(("tritone_client/", "tritone_common/"))
            )
            return {name: wheel.read(name) for name in ours}

    for source in (ROOT, ROOT / "client"):
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir=.", source)
    alone = client_in("tritone_client-*.whl")
    assert alone.pop("tritone_client/LICENSE") == (ROOT / "LICENSE").read_bytes()
    assert "tritone_common/protocol/events.py" in alone
    assert alone == client_in("tritone-*.whl")


@pytest.mark.skipif(not os.environ.get("TRITONE_TEST_SLOW"), reason="set TRITONE_TEST_SLOW=1")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_environment_transcribes_a_file_and_measures_a_node(source, server, run, tmp_path):
    requirement = f"git+file://{ROOT}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # from the sdist
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", requirement)
    printed = run("env/bin/tritone", "transcribe", "--model", TINY, "--device=cpu", CLIP).stdout
    assert plain(printed) == plain(CLIP_TEXT)
    flags = ["--triton", server.grpc, "--window=2", "--concurrency=1", "--json"]
    rows = map(
        json.loads, run("env/bin/tritone", "perf-analyzer", CLIP, *flags).stdout.splitlines()
    )
    assert [row["audio_seconds_per_second"] > 0 for row in rows] == [True, True]
