import json
import socket

import pytest
from click.testing import CliRunner

from tests.e2e.calls import samples_of
from tests.support.audio import CLIP, CLIP_TEXT
from tests.support.servers import run_tritone
from tritone.cli.bench import bench


@pytest.fixture
def manifest(tmp_path):
    entries = [{"audio_filepath": str(CLIP), "text": CLIP_TEXT}] * 2
    (tmp_path / "manifest.jsonl").write_text("\n".join(map(json.dumps, entries)))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(bench, list(map(str, arguments)), catch_exceptions=False)


def test_it_reports_errors_speed_and_latency(server, manifest):
    outputs = ["--json", manifest / "r.json", "--plot", manifest / "r.png"]
    lenient = ["--bound=60", "--partial-bound=60"]
    result = run(manifest, "--server", server.url, "--streams=1", "--seconds=1", *lenient, *outputs)
    assert result.exit_code == 0, result.output
    assert "WER" in result.stdout
    assert "Streams held: 1 " in result.stdout
    report = json.loads((manifest / "r.json").read_text())
    assert report["files"]["error_rates"]["en"]["length"] == 34
    assert report["files"]["error_rates"]["en"]["percent"] < 20
    assert "synthetic voice" in report["files"]["transcripts"][1]["text"]
    [trial] = report["live"]["trials"]
    assert trial["error_rates"]["en"]["percent"] < 20
    assert (
        trial["final"]["p50"] > report["live"]["endpoint_ms"] / 1000 - 0.1
    )  # that wait is included
    assert trial["first_partial"]["p50"] > 0
    assert (manifest / "r.png").read_bytes().startswith(b"\x89PNG")


def test_the_servers_objection_is_one_line(server, manifest):
    result = run(manifest, "--server", server.url, "--language=no such tag")
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert "language" in line


def test_an_absent_server_is_one_line(manifest):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run(manifest, "--server", f"127.0.0.1:{closed.getsockname()[1]}")
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert "no connection to 127.0.0.1" in line


def test_perf_analyzer_measures_both_ensembles_and_leaves_no_sequence_open(server):
    flags = ["--triton", server.grpc, "--concurrency=2", "--window=2", "--language=en", "--json"]
    result = run_tritone("perf-analyzer", CLIP, *flags)
    assert result.returncode == 0, result.stderr
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert [row["ensemble"] for row in rows] == ["streaming_asr", "offline_asr"]
    for row in rows:
        assert row["audio_seconds_per_second"] > 0
        assert 0 < row["p50_ms"] <= row["p95_ms"]
    samples = samples_of(f"http://{server.metrics}")
    assert (
        sum(each.value for each in samples if each.name == "tritone_node_streams") <= 1
    )  # a probe


@pytest.mark.parametrize("ensemble", ["streaming_asr", "offline_asr"])
def test_perf_analyzer_gives_no_figure_for_refused_requests(server, ensemble):
    flags = ["--triton", server.grpc, f"--ensemble={ensemble}", "--window=1", "--json"]
    result = run_tritone("perf-analyzer", CLIP, *flags, "--language=no such tag")
    assert (result.returncode, result.stdout) == (1, "")
    assert "invalid_argument" in result.stderr


def test_a_folder_of_calls_is_played_by_channel(server, tmp_path):
    (tmp_path / "call.ogg").symlink_to(CLIP.with_name("call.ogg"))
    flags = ["--split-channels", "--streams=2", "--seconds=8", "--json", tmp_path / "r.json"]
    result = run(tmp_path, "--server", server.url, "--language=en", *flags)
    assert result.exit_code == 0, result.output
    [trial] = json.loads((tmp_path / "r.json").read_text())["live"]["trials"]
    assert (trial["streams"], trial["failures"], trial["error_rates"]) == (2, {}, {})
    assert trial["final"]["count"] >= 4  # both sides speak on both lines


def test_a_call_in_one_channel_is_refused(server, manifest):
    result = run(manifest, "--server", server.url, "--split-channels", "--streams=1")
    assert result.exit_code == 1
    assert "hello.flac is not a call in two channels" in result.stderr
