"""A folder written by `tritone repository`, in a tritonserver that Tritone did not start."""

import os
import subprocess
from contextlib import contextmanager

import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.support.audio import CLIP_TEXT, plain, read
from tests.support.servers import MODELS, TINY, free_ports, run_tritone, wait_until
from tests.support.triton import infer
from tritone.node.launch import Launcher, scratch_folder
from tritone.node.settings import Ports


@contextmanager
def stock_triton(repository):
    """Yields the process and its address. It has no model cache and no hub."""
    ports = Ports("127.0.0.1", *free_ports(3))
    with scratch_folder() as scratch:
        launcher = Launcher(scratch)
        nothing = {
            "TRITONE_CACHE": "/nonexistent",
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": "/nonexistent",
        }
        triton = subprocess.Popen(
            launcher.command(repository, ports),
            env=os.environ | launcher.environment | nothing,
            start_new_session=True,
        )
        try:
            yield triton, ports.local(ports.grpc_port)
        finally:
            launcher.kill(triton)


def is_ready(address):
    try:
        with tritonclient.grpc.InferenceServerClient(address) as client:
            return client.is_server_ready()
    except InferenceServerException:
        return False


def test_a_moved_repository_serves_both_of_its_models(tmp_path):
    flags = [
        "--model",
        MODELS / "zipformer",
        "--final-model",
        TINY,
        "--device=cpu",
        "--instances=1",
    ]
    assert run_tritone("repository", tmp_path / "written", *flags).returncode == 0
    repository = (tmp_path / "written").rename(tmp_path / "moved")
    assert not any(path.is_symlink() for path in repository.rglob("*"))
    with stock_triton(repository) as (_, address):
        wait_until(lambda: is_ready(address), 120, "Triton")
        assert plain(infer(address, "offline_asr", read())[0][0]) == plain(CLIP_TEXT)
        sequence = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
        [text], result = infer(address, "streaming_asr", read(), **sequence)
        assert text and result["node"]["final_model"] == TINY


def test_a_repository_of_a_later_format_is_refused_with_advice(tmp_path, capfd):
    flags = ["--model", MODELS / "zipformer", "--device=cpu", "--instances=1"]
    assert run_tritone("repository", tmp_path, *flags).returncode == 0
    config = tmp_path / "asr_features/config.pbtxt"
    config.write_text(config.read_text().replace('string_value: "1"', 'string_value: "99"'))
    with stock_triton(tmp_path) as (triton, _):
        assert triton.wait(120) != 0
    assert "reads repositories of format 1, not 99: upgrade it" in "".join(capfd.readouterr())


def test_a_folder_that_holds_something_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    finished = run_tritone("repository", tmp_path, "--model", MODELS / "zipformer")
    assert "already exists" in finished.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
