import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.servers import MODELS
from tritone.engine.types import Build
from tritone.node.models.cache import cached, mark_in_use, versioned
from tritone.node.models.prepare import prepare_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path / "cache"))


def test_an_interrupted_build_leaves_no_entry():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(versioned("model"), interrupted)
    entry = cached(versioned("model"), lambda folder: (folder / "whole").touch())
    assert [path.name for path in entry.iterdir()] == ["whole"]


def test_starts_at_the_same_time_build_once():
    builds = []
    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(cached, versioned("model"), lambda _: (time.sleep(0.1), builds.append(1)))
    assert builds == [1]


def test_other_versions_are_dropped_only_when_long_unused():
    old, recent = (versioned("model").parent.with_name(name) for name in ("old", "recent"))
    old.mkdir(parents=True)
    recent.mkdir()
    os.utime(old, (0, 0))
    cached(versioned("model"), lambda folder: None)
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_version_in_use_outlasts_another_ones_pruning(monkeypatch):
    entry = cached(versioned("model"), lambda folder: None)
    os.utime(entry.parent, (0, 0))
    mark_in_use()
    monkeypatch.setattr("tritone.node.models.cache._version", lambda: "newer")
    cached(versioned("model"), lambda folder: None)
    assert entry.exists()


def test_a_changed_folder_is_prepared_again(tmp_path):
    folder = shutil.copytree(MODELS / "zipformer", tmp_path / "model")
    first, again = (prepare_model(str(folder), Build("fp32")) for _ in range(2))
    os.utime(folder / "tokens.txt")
    assert first == again != prepare_model(str(folder), Build("fp32"))
