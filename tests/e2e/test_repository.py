"""A folder written by `tritone repository`, in a tritonserver that Tritone did not start."""

import json
import tarfile
from pathlib import Path

import httpx
import onnx
import psutil
import pytest

from tests.support.audio import CLIP_TEXT, plain, read
from tests.support.servers import MODELS, TINY, Command, free_ports, run_tritone
from tests.support.stored import hear, stock_triton
from tests.support.triton import infer
from tritone.engine.families import FAMILIES, FAMILY_FILE
from tritone.engine.families.fastconformer.spec import ENCODER
from tritone.node.layout import FORMAT, MODEL

FORMATS = Path(__file__).parent.parent / "formats"
STORED = [
    (format, name, heard)
    for format in range(1, FORMAT + 1)
    for name, heard in json.loads((FORMATS / f"{format}/heard.json").read_bytes()).items()
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each format's repositories, as scripts/store_format.py had its release write them."""
    folder = tmp_path_factory.mktemp("formats")
    for format in range(1, FORMAT + 1):
        with tarfile.open(FORMATS / f"{format}/repositories.tar.xz") as archive:
            archive.extractall(folder / str(format))
    return folder


def test_every_family_has_been_stored(stored):
    assert {path.read_text() for path in stored.rglob(FAMILY_FILE)} == set(FAMILIES)


@pytest.mark.parametrize(("format", "name", "then"), STORED, ids=[f"{a}-{b}" for a, b, _ in STORED])
def test_a_stored_repository_says_what_its_release_said(stored, format, name, then):
    with stock_triton(stored / str(format) / name) as (_, address):
        now = hear(address, extras=then.keys() - {"streaming_asr", "offline_asr"})
        if name == "speakers":
            _, result = infer(address, "offline_asr", read(), parameters={"speakers": True})
            assert result["events"][0]["speaker"] == 0
    # Formats 1 and 2 were heard by releases that left a punctuated Zipformer's text in capitals.
    assert now == {name: t.capitalize() if t.isupper() else t for name, t in then.items()}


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
        assert plain(hear(address, seconds=8)["offline_asr"]) == plain(CLIP_TEXT)
        sequence = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
        [text], result = infer(address, "streaming_asr", read(), **sequence)
        assert text and result["node"]["final_model"] == TINY


@pytest.mark.thorough
def test_a_repository_of_a_later_format_is_refused_with_advice(tmp_path, capfd):
    flags = ["--model", MODELS / "zipformer", "--device=cpu", "--instances=1"]
    assert run_tritone("repository", tmp_path, *flags).returncode == 0
    config = tmp_path / "asr_features/config.pbtxt"
    config.write_text(config.read_text().replace(f'string_value: "{FORMAT}"', 'string_value: "99"'))
    with stock_triton(tmp_path) as (triton, _):
        assert triton.wait(120) != 0
    assert f"up to format {FORMAT}, not 99: upgrade it" in "".join(capfd.readouterr())


def test_a_repository_for_a_gpu_is_written_without_one(tmp_path):
    flags = ["--model", MODELS / "parakeet-tdt", "--device=cuda"]
    assert run_tritone("repository", tmp_path, *flags).returncode == 0
    assert "KIND_GPU" in (tmp_path / "asr_recognizer/config.pbtxt").read_text()
    model = tmp_path / "asr_recognizer/1" / MODEL
    graph = onnx.load(model / ENCODER, load_external_data=False).graph
    assert [each.name for each in graph.input] == ["features", "segments"]  # padded rows
    assert onnx.TensorProto.FLOAT16 in {each.data_type for each in graph.initializer}


def test_a_folder_that_holds_something_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    finished = run_tritone("repository", tmp_path, "--model", MODELS / "zipformer")
    assert "already exists" in finished.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.thorough
def test_one_command_serves_a_stored_repository_and_passes_flags_on(stored, monkeypatch):
    format, name, then = STORED[0]
    monkeypatch.chdir(stored / str(format))
    [http] = free_ports(1)
    ports = [f"--http-port={http}", "--grpc-port=0", "--metrics-port=0"]
    with Command("tritonserver", name, *ports, "--", "--id=mine") as triton:
        assert hear(triton.ready_on)["offline_asr"] == then["offline_asr"]
        assert httpx.get(f"http://127.0.0.1:{http}/v2").json()["name"] == "mine"
        tree = triton.tree
    assert triton.process.returncode == 0
    assert not psutil.wait_procs(tree, 30)[1]


@pytest.mark.thorough
def test_that_command_says_why_triton_does_not_start(stored, tmp_path):
    ports = ["--grpc-port=0", "--metrics-port=0"]
    empty = run_tritone("tritonserver", tmp_path, *ports)
    assert empty.returncode == 1 and "holds no models" in empty.stderr
    format, name, _ = STORED[0]
    mistaken = run_tritone("tritonserver", stored / str(format) / name, *ports, "--", "--no-such")
    assert mistaken.returncode == 1 and "--no-such" in mistaken.stderr
