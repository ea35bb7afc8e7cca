"""The images that .ci/images has built, run by buildah on this machine's loopback."""

import json
import os
import signal
import subprocess
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml
from websockets.sync.client import connect

from tests.support.audio import CLIP, CLIP_TEXT, pcm16, plain, read
from tests.support.servers import TINY, Command, WithGateway, free_ports, wait_until

pytestmark = pytest.mark.skipif(
    not os.environ.get("TRITONE_TEST_IMAGES"), reason="needs the images: run .ci/images"
)

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "deploy/compose.yaml").read_text())
KEY = "a-key"


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


class Container(WithGateway, Command):
    """Within `with`, it runs what `docker run` would."""

    def __init__(self, image, **flags):
        super().__init__()
        self._name = buildah("from", "--pull-never", f"localhost/{image}")
        config = json.loads(buildah("inspect", "--type=image", image))["OCIv1"]["config"]
        [self.port] = free_ports(1)
        flags = {"port": self.port, "host": "127.0.0.1", "api_key": KEY} | flags
        given = {f"TRITONE_{name.upper()}": value for name, value in flags.items() if value}
        self._variables = given | {k: v for k, v in os.environ.items() if k.startswith("HF_HUB_")}
        self.arguments = self._line(*config["Entrypoint"], *config["Cmd"])

    def run(self, *command):
        line = self._line(*command) if command else self.arguments
        return subprocess.run(line, capture_output=True, text=True, timeout=120)

    def is_healthy(self):
        _, *check = COMPOSE["services"]["tritone"]["healthcheck"]["test"]
        return not self.run(*(each.replace("6006", str(self.port)) for each in check)).returncode

    @property
    def processes(self):
        """Those inside it, the first one first."""
        [first] = [each for each in self.tree if each.name() == "tini"]
        return [first, *first.children(recursive=True)]

    def _line(self, *command):
        variables = [f"--env={name}={value}" for name, value in self._variables.items()]
        return ["buildah", "run", "--cap-drop=ALL", *variables, self._name, "--", *command]


@pytest.fixture(scope="module")
def served():
    """With an empty cache, so it fetches and prepares its model as a user's first start does."""
    [grpc] = free_ports(1)
    flags = {"model": TINY, "instances": 1, "grpc_port": grpc, "metrics_port": "0"}
    with Container("tritone", **flags, drain_seconds=120) as container:
        container.grpc = f"127.0.0.1:{grpc}"
        yield container


def check_life(container):
    """As its own user, it asks for the key, is healthy, and lets a stream outlast SIGTERM."""
    assert {(each.uids().real, each.gids().real) for each in container.processes} == {(1000, 1000)}
    assert httpx.get(f"{container.url}/v1/models").status_code == 401
    assert container.is_healthy()
    audio = pcm16(read())
    with connect(f"{container.ws_url}/v1/stream?language=en&api_key={KEY}") as stream:
        stream.send(audio[:32_000])
        assert json.loads(stream.recv(60))["type"] == "ready"
        container.processes[0].send_signal(signal.SIGTERM)
        wait_until(lambda: '"draining"' in container.log, 30, "the drain")
        assert not container.is_healthy()
        stream.send(audio[32_000:])
        stream.send('{"type": "end"}')
        events = [json.loads(frame) for frame in stream]
    assert events[-1]["type"] == "done"
    assert plain(" ".join(e["text"] for e in events if e["type"] == "final")) == plain(CLIP_TEXT)
    assert container.process.wait(60) == 0


def test_an_image_does_not_start_without_a_key():
    refused = Container("tritone-gateway", host=None, api_key=None).run()
    assert refused.returncode and "no key is set" in refused.stderr


def test_only_the_servers_image_holds_triton_and_onnx_runtime():
    for image, holds in (("tritone", True), ("tritone-gateway", False)):
        listed = Container(image).run("pip", "list").stdout
        assert ("nvidia-pytriton" in listed, "onnxruntime" in listed) == (holds, holds)


def test_the_gateways_image(served):
    flags = {"triton": served.grpc, "drain_seconds": 120, "jobs_dir": "/var/lib/tritone/jobs"}
    with Container("tritone-gateway", **flags) as gateway:
        jobs, key = f"{gateway.url}/v1/jobs", {"api_key": KEY}
        id = httpx.post(jobs, params=key, content=CLIP.read_bytes(), timeout=60).json()["id"]
        fetch = partial(httpx.get, f"{jobs}/{id}/transcript", params=key, timeout=60)
        wait_until(lambda: fetch().is_success, 60, "the job")
        assert plain(fetch().json()["text"]) == plain(CLIP_TEXT)
        check_life(gateway)


def test_the_servers_image(served):
    check_life(served)
