"""The model cache. An entry appears whole or not at all, and can be deleted at any time."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import tritone.engine
from tritone.engine.errors import SetupError
from tritone_common.cache import cache_root

_UNUSED_SECONDS = 30 * 86_400
_PREPARING_CODE = ("families", "onnx_tools", "runtime", "speakers")


def versioned(name: str) -> Path:
    """The place of an entry that only this version of Tritone can be trusted to read."""
    return cache_root() / "models" / _version() / name


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """Return the entry, having `build` fill a folder first if it is missing."""
    try:
        if not entry.exists():
            _build(entry, build)
            _prune_other_versions()
    except OSError as error:
        raise SetupError(f"cannot fill the model cache (TRITONE_CACHE moves it): {error}") from None
    mark_in_use()
    return entry


def mark_in_use() -> None:
    """Keep other versions from pruning this one's entries, which a restart reads again."""
    with suppress(OSError):  # the cache may be read-only
        os.utime(versioned(""))


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    unfinished = entry.with_name(f".{entry.name}.unfinished")
    with entry.with_name(f".{entry.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if entry.exists():  # another process built it meanwhile
            return
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            build(unfinished)
            unfinished.rename(entry)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


def _prune_other_versions() -> None:
    for folder in (cache_root() / "models").glob("*"):
        if folder.name != _version() and folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _version() -> str:
    """Two checkouts can share a version number, so the source that prepares models counts too."""
    digest = hashlib.sha256()
    engine = Path(tritone.engine.__file__).parent
    for folder in _PREPARING_CODE:
        for path in sorted((engine / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{version('tritone')}-{digest.hexdigest()[:10]}"
