"""`tritone-client` declares just what its code imports, and agrees with `tritone`."""

import sys
import tomllib
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement

from tritone_client import Client, Microphone, TritoneError

ROOT = Path(__file__).parents[2]
OURS = ("tritone_client", "tritone_common")
WHOLE, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT, ROOT / "client")
)


def libraries(graph):
    reached = graph.find_upstream_modules("tritone_client")
    return {name.partition(".")[0] for name in reached} - {*OURS, *sys.stdlib_module_names}


def test_it_imports_only_what_it_declares():
    graph = grimp.build_graph(*OURS, include_external_packages=True, cache_dir=None)
    for module in graph.modules - {*OURS}:  # importing a module runs its package too
        if "." in module:
            graph.add_import(importer=module, imported=module.rpartition(".")[0])
    declared = {Requirement(each).name.replace("-", "_") for each in CLIENT["dependencies"]}
    assert libraries(graph) == declared | {"sounddevice", "grpc", "tritonclient"}
    graph.remove_module("tritone_client._direct")
    assert libraries(graph) <= declared | {"sounddevice"}


def test_the_whole_has_its_version_and_all_that_it_needs():
    assert CLIENT["version"] == WHOLE["version"]
    for needs in (CLIENT["dependencies"], *CLIENT["optional-dependencies"].values()):
        assert set(needs) <= set(WHOLE["dependencies"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    monkeypatch.setitem(sys.modules, "tritone_client._direct", None)
    with pytest.raises(TritoneError, match=r"tritone-client\[microphone\]"):
        Microphone()
    with pytest.raises(TritoneError, match=r"tritone-client\[grpc\]"):
        Client("grpc://127.0.0.1:1").transcribe([b""])
