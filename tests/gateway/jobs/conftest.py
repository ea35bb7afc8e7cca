import pytest

from tests.support.fake_node import FakeNode
from tests.support.jobs import (
    in_letters,
)
from tritone_gateway.jobs import transcription, workplace


@pytest.fixture
def node():
    (made := FakeNode(max_streams=16)).events = in_letters
    return made


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for module in (workplace, transcription):
        monkeypatch.setattr(module, "TICK_S", 0.05)
        monkeypatch.setattr(module, "RETRY_S", 0.1)
    return tmp_path / "store"


@pytest.fixture
def keys(tmp_path):
    (file := tmp_path / "keys").write_text("one key-1 1\ntwo key-2\nsuspended key-3 0")
    return {"api_keys_file": file}
