"""deploy/monitoring against a real Prometheus that scrapes a real gateway."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import yaml
from websockets.sync.client import connect

from tests.support.audio import pcm16, read
from tests.support.servers import Gateway, free_ports, wait_until

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
[RULES] = [
    each["rules"] for each in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
]


def test_each_alert_is_tested_both_silent_and_firing():
    tests = yaml.safe_load((MONITORING / "alerts.test.yaml").read_text())["tests"]
    cases = {(c["alertname"], "exp_alerts" in c) for each in tests for c in each["alert_rule_test"]}
    assert cases == {(rule["alert"], fires) for rule in RULES for fires in (False, True)}


def test_compose_mounts_files_that_exist():
    services = yaml.safe_load((MONITORING.parent / "compose.yaml").read_text())["services"]
    mounts = [each.split(":")[0] for service in services.values() for each in service["volumes"]]
    files = [MONITORING.parent / each for each in mounts if each.startswith(".")]
    assert files and all(map(Path.exists, files))


@contextmanager
def prometheus(gateway, folder):
    """With the Compose profile's configuration, but quicker. Yields a function that asks it."""
    config = (MONITORING / "prometheus.yaml").read_text().replace("15s", "1s")
    target = gateway.url.removeprefix("http://")
    (folder / "prometheus.yaml").write_text(config.replace("tritone:6006", target))
    shutil.copy(MONITORING / "alerts.yaml", folder)
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def ask(query):
        with suppress(httpx.TransportError):
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": query})
            if answer.status_code != 503:  # it is starting
                results = answer.raise_for_status().json()["data"]["result"]
                return [each["metric"] for each in results if each["value"][1] != "NaN"]
        return []

    flags = [f"--web.listen-address={address}", "--storage.tsdb.path=data", "--log.level=warn"]
    command = ["prometheus", "--config.file=prometheus.yaml", *flags]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield ask
        finally:
            process.terminate()


def speak(gateway):
    audio = pcm16(read())
    with connect(f"{gateway.ws_url}/v1/stream?language=en&api_key=key") as stream:
        for first in range(0, len(audio), 3200):
            stream.send(audio[first : first + 3200])
            time.sleep(0.1)
        stream.send('{"type": "end"}')
        assert json.loads(list(stream)[-1])["type"] == "done"


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus on PATH")
def test_every_query_of_the_dashboard_and_every_metric_of_the_alerts_has_data(server, tmp_path):
    queries = {
        target["expr"].replace("$job", "tritone").replace("$__rate_interval", "10m")
        for panel in PANELS
        for target in panel.get("targets", ())
    }
    rules = " ".join(rule["expr"] for rule in RULES)
    queries |= set(re.findall(r"tritone_\w+(?:{[^~}]*})?", rules))
    flags = [f"--triton={server.grpc}", "--api-key=key", f"--jobs-dir={tmp_path / 'jobs'}"]
    with Gateway(*flags) as gateway, prometheus(gateway, tmp_path) as ask:
        wait_until(lambda: ask("up == 1"), 60, "a scrape")
        for _ in range(6):  # a rate needs a second event, and a busy node skips partials
            speak(gateway)
            time.sleep(2)
            if not (empty := {each for each in queries if not ask(each)}):
                break
        assert not empty
        assert ask("tritone_build_info")[0]["version"] == version("tritone")
        assert ask('ALERTS{alertstate="firing"}') == []
