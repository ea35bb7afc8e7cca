"""A model that cannot be served is named for what it is, before its weights are fetched."""

import json
import shutil
from hashlib import sha1, sha256
from pathlib import Path
from types import SimpleNamespace

import httpx
import huggingface_hub as hub
import pytest
from huggingface_hub import errors

from tests.support.servers import MODELS
from tritone.engine.errors import SetupError
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone.node.models.sources import Folder, HubRepository

TRANSDUCER = ["encoder.int8.onnx", "decoder.int8.onnx", "joiner.int8.onnx", "tokens.txt"]


@pytest.mark.parametrize(
    ("names", "kind", "cause"),
    [
        (TRANSDUCER, None, "export from NeMo.*nvidia/parakeet"),
        (["model.onnx", "tokens.txt"], None, "export from NeMo"),
        (["encoder-model.onnx", "vocab.txt"], "nemo-conformer-tdt", "export from NeMo"),
        (["parakeet.nemo"], None, "NeMo archive"),
        (["preprocess.onnx", "cached_decode.int8.onnx"], None, "Moonshine"),
        (["base-encoder.onnx", "base-tokens.txt"], None, "export of Whisper.*openai/whisper"),
        (["model_quant.onnx", "am.mvn", "tokens.json"], None, "FunASR's own format"),
        (["model.bin", "vocabulary.txt"], "", "CTranslate2"),
        (["ggml-base.bin"], None, "whisper.cpp"),
        (["pytorch_model.bin"], "whisper", "pickled"),
        (["onnx/encoder_model.onnx"], "whisper", "an ONNX export.*openai/whisper"),
        (["model.safetensors", "tokenizer.json"], "wav2vec2", "of the type 'wav2vec2'"),
    ],
)
def test_a_foreign_model_is_named_from_its_small_files(tmp_path, monkeypatch, names, kind, cause):
    for path in (tmp_path / name for name in names):
        path.parent.mkdir(exist_ok=True)
        path.write_text("<unk> 0\n▁t 1\n<blk> 2\n")
    if kind is not None:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    fetched, fetch = set(), Folder.fetch
    monkeypatch.setattr(Folder, "fetch", lambda self, name: fetched.add(name) or fetch(self, name))
    with pytest.raises(SetupError, match=cause):
        prepare_model(str(tmp_path), Build())
    assert fetched <= {"config.json", "tokens.txt"}


@pytest.mark.parametrize(
    ("kind", "status", "advice"),
    [
        (errors.RevisionNotFoundError, 404, "no revision 'v9'"),
        (errors.RepositoryNotFoundError, 401, "check its name"),
        (errors.GatedRepoError, 401, "accept its licence"),
        (errors.HfHubHTTPError, 429, "too many requests"),
    ],
)
def test_the_hubs_refusals_are_told_apart(monkeypatch, kind, status, advice):
    def refuse(*arguments, **options):
        request = httpx.Request("GET", "http://hub.test")
        raise kind("refused", response=httpx.Response(status, request=request))

    monkeypatch.setattr(hub, "model_info", refuse)
    with pytest.raises(SetupError, match=advice):
        HubRepository("someone/model", "v9").list_files()


def test_an_earlier_download_is_found_offline_with_its_subfolders(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--someone--model", "0" * 40
    shutil.copytree(MODELS / "zipformer", repository / "snapshots" / commit / "exp")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "model_info", lambda *_, **__: Path("/nonexistent").read_text())
    source = HubRepository("someone/model", None)
    assert "exp/tokens.txt" in source.list_files()
    assert source.fetch("exp/tokens.txt").is_file()


class Hub:
    """Serves the tests' Zipformer into a cache that is laid out as the hub's client does it."""

    def __init__(self, folder):
        self.root, self.is_up, self.downloads_left = folder / "models--someone--model", True, 99
        self.files = {path.name: path.read_bytes() for path in (MODELS / "zipformer").iterdir()}
        for each in ("refs", "blobs", f"snapshots/{'0' * 40}"):
            (self.root / each).mkdir(parents=True)
        (self.root / "refs/main").write_text("0" * 40)

    def model_info(self, *_, **__):
        if not self.is_up:
            raise ConnectionError("it is down")
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=name) for name in self.files])

    def hf_hub_download(self, repository, name, revision, force_download=False):
        data, link = self.files[name], self.root / "snapshots" / ("0" * 40) / name
        as_git = sha1(b"blob %d\0" % len(data) + data)
        blob = self.root / "blobs" / (sha256(data) if "onnx" in name else as_git).hexdigest()
        if force_download or not link.exists():
            if not self.downloads_left:
                raise KeyboardInterrupt
            self.downloads_left -= 1
            blob.write_bytes(data)
            link.unlink(missing_ok=True)
            link.symlink_to(blob)
        return str(link)


@pytest.fixture
def own_hub(tmp_path, monkeypatch):
    own = Hub(tmp_path / "hub")
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in ("model_info", "hf_hub_download"):
        monkeypatch.setattr(hub, name, getattr(own, name))
    return own


@pytest.mark.parametrize("keeps_listing", [True, False])
def test_an_unfinished_download_is_named_without_the_hub_and_finished_with_it(
    own_hub, tmp_path, keeps_listing
):
    own_hub.downloads_left = 2
    with pytest.raises(KeyboardInterrupt):
        prepare_model("someone/model", Build("fp32"))
    if not keeps_listing:
        shutil.rmtree(tmp_path / "cache")
    own_hub.is_up, own_hub.downloads_left = False, 99
    with pytest.raises(SetupError, match=r"^cannot reach .* download may be unfinished") as raised:
        prepare_model("someone/model", Build("fp32"))
    assert ("is missing or damaged" in str(raised.value)) == keeps_listing
    own_hub.is_up = True
    assert prepare_model("someone/model", Build("fp32")).traits.chunks


@pytest.mark.parametrize("name", ["tokens.txt", "joiner-random.onnx"])
def test_a_damaged_download_is_fetched_again(own_hub, name):
    source = HubRepository("someone/model", None)
    source.fetch(name).write_bytes(own_hub.files[name][:-1])
    for _ in range(2):
        assert source.fetch(name).read_bytes() == own_hub.files[name]
    assert own_hub.downloads_left == 97
