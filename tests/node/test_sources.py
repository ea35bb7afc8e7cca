"""A model that cannot be served is named for what it is, before its weights are fetched."""

import json
import shutil
from pathlib import Path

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
