"""The first release's gateway and client, taken from git's history, beside today's."""

import os
import re
import subprocess
import sys

import httpx
import numpy as np
import pytest
from perf.support.released import RELEASE, unpack_release

from tests.e2e.calls import finals_of, words
from tests.support.audio import CLIP, CLIP_TEXT, plain, read
from tests.support.servers import Gateway, run_tritone
from tritone_client import Client


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """An environment in which `python -m tritone` runs that release."""
    try:
        paths = os.pathsep.join(map(str, unpack_release(tmp_path_factory.mktemp("released"))))
    except subprocess.CalledProcessError:
        pytest.skip(f"needs commit {RELEASE} in the checkout's history")
    environment = {"PYTHONPATH": paths, "PYTHONSAFEPATH": "1"}
    assert "--language " not in run_tritone("gateway", "--help", env=environment).stdout
    return environment


@pytest.mark.parametrize("road", ["url", "grpc"])
def test_its_client_works_with_todays_server(server, released, road):
    url = server.url if road == "url" else f"grpc://{server.grpc}"
    result = run_tritone("transcribe", "--server", url, CLIP, env=released)
    assert plain(result.stdout) == plain(CLIP_TEXT), result.stderr


async def test_its_gateway_works_with_todays_node_and_client(server, released):
    with Gateway(f"--triton={server.grpc}", env=released) as gateway:
        for audio, speed in [(read(), 4), (np.tile(read(), 5), None)]:
            heard = await finals_of(gateway, audio, 0.1, speed)
            assert heard == await finals_of(server, audio)
        assert words(heard) == plain(CLIP_TEXT) * 5
        assert plain(Client(gateway.url).transcribe(CLIP).text) == plain(CLIP_TEXT)
        assert metric_names(gateway) <= metric_names(server)


def metric_names(server):
    page = httpx.get(f"{server.url}/metrics", trust_env=False).text
    return set(re.findall(r"^# TYPE (tritone_\w+)(?<!_created) ", page, re.M))


def test_its_flags_variables_and_public_names_remain(released):
    program = """
import tritone.cli, tritone_client
print(*tritone_client.__all__)
for name in tritone.cli.main.list_commands(None):
    for each in tritone.cli.main.get_command(None, name).params:
        words = filter(None, (*each.opts, *each.secondary_opts, each.envvar))
        print(*(f"{name}:{word}" for word in words))
"""
    then, now = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | each).split()
        for each in (released, {})
    )
    assert len(then) > 200
    assert set(then) - set(now) == set()
