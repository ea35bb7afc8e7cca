"""Each thing that can stop a start is explained in one line."""

import json
import platform
import shutil
import socket
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.servers import MODELS, free_ports, run_tritone
from tritone.cli.node import choose_ports, node
from tritone.engine.errors import SetupError
from tritone.node.process import launch
from tritone.node.process.hardware import check_platform
from tritone.node.process.launch import Launcher

ANY_PORTS = ["--port=0", "--http-port=0", "--grpc-port=0", "--metrics-port=0"]


def failure(*flags, env=None):
    finished = run_tritone("serve", *ANY_PORTS, *flags, env=env)
    assert finished.returncode == 1
    [line] = finished.stderr.splitlines()
    return line


@pytest.mark.parametrize(("flag", "cause"), [("--port", "is taken"), ("--grpc-port", "in use")])
def test_a_taken_port(flag, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = failure(f"{flag}={port}")
    assert str(port) in line and flag in line and cause in line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], None),
        (["--triton-http"], 8000),
        (["--http-port=9"], 9),
        (["--http-port=9", "--no-triton-http"], None),
    ],
)
def test_tritons_http_port_is_closed_unless_asked_for(monkeypatch, arguments, expected):
    monkeypatch.setattr(launch, "claim_ports", lambda ports: ports)
    flags = node.make_context("node", arguments).params
    assert choose_ports(flags, "127.0.0.1").http_port == expected


def test_an_unreachable_hub(tmp_path):
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}", "HF_HOME": str(tmp_path)}
    line = failure(env=env | {"TRITONE_CACHE": str(tmp_path)})
    assert "cannot reach the Hugging Face hub for openai/whisper-base" in line


def test_a_folder_that_is_missing_or_holds_no_model(tmp_path):
    assert "neither a folder nor a hub id" in failure("--model", tmp_path / "missing")
    assert "holds no model that Tritone knows" in failure("--model", tmp_path)


def test_damaged_weights(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "whisper"}))
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    finished = run_tritone("repository", tmp_path / "out", "--model", tmp_path)
    assert finished.stderr.startswith(f"Error: cannot prepare {tmp_path.name}: SafetensorError")
    assert len(finished.stderr.splitlines()) == 1


def test_a_gpu_that_is_not_there_is_never_replaced_by_the_cpu():
    line = failure("--device=cuda:63", "--model", MODELS / "zipformer")
    assert "--device cuda:63 cannot be used" in line


def test_a_full_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "copy", lambda *_: Path("/dev/full").write_text("a"))
    with pytest.raises(SetupError, match=r"temporary folder \(TMPDIR moves it\).*No space"):
        Launcher(tmp_path)


def test_a_python_without_libpython(monkeypatch, tmp_path):
    original = sysconfig.get_config_var
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(
        sysconfig, "get_config_var", lambda name: "" if name == "LIBDIR" else original(name)
    )
    with pytest.raises(SetupError, match=r"^Triton needs libpython3\.\d+\.so\.1\.0, .*install it"):
        Launcher(tmp_path)


@pytest.mark.parametrize(
    ("module", "name", "value", "cause"),
    [
        (platform, "machine", lambda: "aarch64", "needs x86-64 Linux, not aarch64 Linux"),
        (platform, "libc_ver", lambda: ("glibc", "2.31"), "needs glibc 2.35 or newer"),
        (platform, "libc_ver", lambda: ("", ""), "not another C library"),
        (sys, "version_info", (3, 13, 0), "needs Python 3.11 or 3.12"),
    ],
)
def test_an_unsupported_platform(monkeypatch, module, name, value, cause):
    with monkeypatch.context() as patch, pytest.raises(SetupError, match=cause):
        patch.setattr(module, name, value)
        check_platform()


def test_a_tritonserver_that_is_missing_or_has_no_python_backend(tmp_path):
    with pytest.raises(SetupError, match="is not a program"):
        Launcher(tmp_path, tmp_path / "tritonserver")
    with pytest.raises(SetupError, match="has no Python backend"):
        Launcher(tmp_path, shutil.which("sh"))
