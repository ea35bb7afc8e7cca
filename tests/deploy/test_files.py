"""deploy/ agrees with the program that it starts. deploy/validate checks its syntax."""

import re
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from tritone.cli import main
from tritone.node import layout
from tritone.node.process import supervisor
from tritone_gateway.page import rnnoise
from tritone_gateway.service import AFTER_GRACE_S

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def command(name):
    return main.get_command(click.Context(main), name)


def parse(name, *arguments):
    return command(name).make_context(name, list(arguments)).params


def manifest(file, kind):
    documents = yaml.safe_load_all((DEPLOY / "kubernetes" / f"{file}.yaml").read_text())
    return next(each for each in documents if each["kind"] == kind)


def pod(file):
    """The pod's spec, its container and the flags that the real command makes of its arguments."""
    spec = manifest(file, "Deployment")["spec"]["template"]["spec"]
    [container] = spec["containers"]
    return spec, container, parse(*container["args"])


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ("Dockerfile*", "serve"),
        ("compose*.yaml", "serve"),
        ("kubernetes/gateway.yaml", "gateway"),
        ("kubernetes/jobs/*.yaml", "gateway"),
        ("kubernetes/kustomization.yaml", "node"),
        ("kubernetes/node.yaml", "node"),
        ("kubernetes/cpu/*.yaml", "node"),
    ],
)
def test_every_variable_is_read_by_its_command(files, name):
    text = "".join(path.read_text() for path in DEPLOY.glob(files))
    used = set(re.findall(r"TRITONE_\w+", text))
    assert used
    assert used <= {flag.envvar for flag in command(name).params}


@pytest.mark.parametrize("file", ["Dockerfile", "Dockerfile.gpu"])
def test_an_image_holds_the_rnnoise_that_the_gateway_accepts(file):
    text = (DEPLOY / file).read_text()
    assert f" {rnnoise.PACKAGE})" in text
    assert f"{rnnoise.SHA256}  {rnnoise.MEMBER}" in text


def test_nothing_opens_a_door_for_the_operator():
    text = "".join(path.read_text() for path in DEPLOY.glob("Dockerfile*"))
    assert not re.search(r"^ENV .*(ALLOW_ANONYMOUS|HTTP)", text, re.MULTILINE)
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["tritone"]
    assert service["environment"]["TRITONE_ALLOW_ANONYMOUS"] is None
    assert not pod("gateway")[2]["allow_anonymous"]
    assert not (pod("node")[2]["triton_http"] or pod("node")[2]["http_port"])


def test_gateways_and_probes_call_the_port_that_nodes_serve():
    _, container, node = pod("node")
    service = manifest("node", "Service")
    assert service["spec"]["clusterIP"] == "None"
    assert pod("gateway")[2]["triton"] == (f"{service['metadata']['name']}:{node['grpc_port']}",)
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        flags = parse(*container[probe]["exec"]["command"][1:])
        assert flags["triton"] == f"127.0.0.1:{node['grpc_port']}"
        assert flags["timeout"] < container[probe]["timeoutSeconds"]


def test_nothing_is_killed_before_it_has_drained():
    spec, container, flags = pod("gateway")
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert spec["terminationGracePeriodSeconds"] > pause + flags["drain_seconds"] + AFTER_GRACE_S
    spec, _, flags = pod("node")
    assert spec["terminationGracePeriodSeconds"] > flags["drain_seconds"] + supervisor._STOP_SECONDS
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["tritone"]
    drain = service["environment"]["TRITONE_DRAIN_SECONDS"] + AFTER_GRACE_S
    assert int(service["stop_grace_period"].removesuffix("s")) > drain + supervisor._STOP_SECONDS


def test_a_drain_outlasts_a_call_of_an_hour():
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["tritone"]
    assert service["environment"]["TRITONE_DRAIN_SECONDS"] >= 3_600
    assert pod("gateway")[2]["drain_seconds"] >= 3_600
    spec, container, flags = pod("node")
    assert flags["drain_seconds"] >= 3_600
    start = container["startupProbe"]["failureThreshold"] * 10
    deadline = manifest("node", "Deployment")["spec"]["progressDeadlineSeconds"]
    assert deadline > spec["terminationGracePeriodSeconds"] + start


def test_nodes_scale_on_a_metric_that_they_export():
    [metric] = manifest("node", "HorizontalPodAutoscaler")["spec"]["metrics"]
    assert metric["pods"]["metric"]["name"] == layout.STREAMS_METRIC


def test_the_build_context_holds_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [project["project"]["readme"], *wheel["packages"], *wheel.get("force-include", ())]
    allowed = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {path.split("/")[0] for path in needed} <= set(allowed)
