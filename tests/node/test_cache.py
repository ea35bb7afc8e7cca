import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from tests.support.servers import MODELS
from tritone.engine.errors import SetupError
from tritone.engine.types import Build
from tritone.node.models import prepare
from tritone.node.models.cache import cached, mark_in_use, versioned
from tritone.node.models.prepare import prepare_model
from tritone.node.models.wheels import InWheel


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


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("victim", ["model/weights", ".model.checksums"])
def test_a_damaged_entry_is_made_again_and_a_whole_one_is_not(damage, victim, capsys):
    builds = []

    def build(folder):
        builds.append((folder / "weights").write_text("whole"))

    for _ in range(2):
        entry = cached(versioned("model"), build)
    DAMAGE[damage](entry.parent / victim)
    assert (cached(entry, build) / "weights").read_text() == "whole"
    assert len(builds) == 2
    assert capsys.readouterr().err == f"{entry} is damaged, so it is made again\n"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_from_a_wheel_is_fetched_again(damage, monkeypatch):
    monkeypatch.setattr(InWheel, "download", lambda self: b"graph")
    monkeypatch.setattr(prepare, "SILERO", InWheel("a", "b", sha256(b"graph").hexdigest(), "c"))
    DAMAGE[damage](prepare.fetch_vad())
    assert prepare.fetch_vad().read_bytes() == b"graph"


def test_a_damaged_entry_that_cannot_be_replaced_is_named():
    def full_disk(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    entry = cached(versioned("model"), lambda folder: (folder / "weights").touch())
    (entry / "weights").unlink()
    with pytest.raises(SetupError, match=f"cannot replace the damaged {entry}"):
        cached(entry, full_disk)
