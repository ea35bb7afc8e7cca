"""The model cache. An entry appears whole or not at all, and a damaged one is made again."""

import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import tritone.engine
from tritone.engine.errors import SetupError
from tritone_common.process.cache import cache_root

_UNUSED_SECONDS = 30 * 86_400
_PREPARING_CODE = ("families", "onnx_tools", "runtime", "speakers")


def versioned(name: str) -> Path:
    """The place of an entry that only this version of Tritone can be trusted to read."""
    return cache_root() / "models" / _version() / name


def cached(
    entry: Path, build: Callable[[Path], None], is_whole: Callable[[Path], bool] | None = None
) -> Path:
    """Return the entry, having `build` fill a folder first if it is missing or damaged.

    Without `is_whole`, its files are compared with the checksums that they had when it was built.
    """
    check = partial(_passes, is_whole or _matches_checksums, entry)
    try:
        if not check():
            _build(entry, build, check)
            _prune_other_versions()
    except OSError as error:
        task = f"replace the damaged {entry} in" if os.path.lexists(entry) else "fill"
        raise SetupError(
            f"cannot {task} the model cache (TRITONE_CACHE moves it): {error}"
        ) from None
    mark_in_use()
    return entry


def mark_in_use() -> None:
    """Keep other versions from pruning this one's entries, which a restart reads again."""
    with suppress(OSError):  # the cache may be read-only
        os.utime(versioned(""))


def _build(entry: Path, build: Callable[[Path], None], is_whole: Callable[[], bool]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    unfinished = _beside(entry, "unfinished")
    with _beside(entry, "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_whole():  # another process built it meanwhile
            return
        if entry.exists():
            print(f"{entry} is damaged, so it is made again", file=sys.stderr, flush=True)
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            build(unfinished)
            sums = {path.name: _checksum(path) for path in unfinished.iterdir()}
            _beside(entry, "checksums").write_text(json.dumps(sums))
            if entry.is_dir():
                shutil.rmtree(entry)
            entry.unlink(missing_ok=True)
            unfinished.rename(entry)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


def _passes(is_whole: Callable[[Path], bool], entry: Path) -> bool:
    try:
        return entry.is_dir() and is_whole(entry)
    except (OSError, ValueError):
        return False


def _matches_checksums(entry: Path) -> bool:
    sums = dict(json.loads(_beside(entry, "checksums").read_bytes()))
    return all(_checksum(entry / name) == expected for name, expected in sums.items())


def _checksum(path: Path) -> int:
    """A CRC, since it is taken at every start and guards only against accidents."""
    crc = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            crc = zlib.crc32(data, crc)
    return crc


def _beside(entry: Path, kind: str) -> Path:
    """Not inside it, since all its files go into a repository."""
    return entry.with_name(f".{entry.name}.{kind}")


def _prune_other_versions() -> None:
    for folder in (cache_root() / "models").glob("*"):
        if folder.name != _version() and folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _version() -> str:
    """Two checkouts can share a version number, so the source that prepares models counts too."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    engine = Path(tritone.engine.__file__).parent
    for folder in _PREPARING_CODE:
        for path in sorted((engine / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{version('tritone')}-{digest.hexdigest()[:10]}"
