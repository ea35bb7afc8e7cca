"""Where a model's files come from: a folder, or a repository on the Hugging Face hub."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from tritone.engine.errors import SetupError
from tritone_common.process.cache import cache_root

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
_HUB_TIMEOUT_SECONDS = 20
_HUB_REFUSALS = {
    401: "check its name; a private model needs HF_TOKEN",
    403: "accept its licence on its page, and set HF_TOKEN",
    404: "check its name and revision; a private model needs HF_TOKEN",
    429: "too many requests came from this address; wait, or set HF_TOKEN",
}
# icefall keeps its graphs in exp/, and its tokens in data/lang_bpe_500/ or the like.
_BELOW_THE_TOP = [
    f"{folders}/{name}"
    for folders in ("*", "*/*")
    for name in ("*.onnx", "tokens.txt", "bpe.model")
]


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.name = self._path.name

    @property
    def identity(self) -> str:
        """Changes whenever the model may have."""
        stats = [(name, (self._path / name).stat()) for name in self.list_files()]
        return f"{self._path} {[(name, each.st_size, each.st_mtime_ns) for name, each in stats]}"

    def list_files(self) -> list[str]:
        try:
            below = (each for pattern in _BELOW_THE_TOP for each in self._path.glob(pattern))
            paths = (each for each in chain(self._path.iterdir(), below) if each.is_file())
            names = (each.relative_to(self._path).as_posix() for each in paths)
            listed = sorted(name for name in names if "/" not in name or name[0] != ".")
        except OSError as error:
            raise SetupError(f"cannot read {self._path}: {error.strerror}") from None
        # A folder of several models is no model, and their files must not be mixed.
        with_graphs = {Path(name).parent for name in listed if name.endswith(".onnx")}
        is_collection = sum(f"{folder}/tokens.txt" in listed for folder in with_graphs) > 1
        return [name for name in listed if not (is_collection and "/" in name)]

    def fetch(self, name: str) -> Path:
        return self._path / name

    def explaining(self) -> AbstractContextManager[None]:
        return nullcontext()


class HubRepository:
    def __init__(self, repository: str, revision: str | None) -> None:
        self.name, self._revision = repository, revision
        self.identity = f"{repository}@{revision}"
        self._downloaded: Folder | None = None  # used while the hub cannot be asked
        self._why_offline: SetupError | None = None
        # The hub's last list of files. A download that was cut short cannot tell what it lacks.
        self._listing = cache_root() / "listings" / f"{quote(self.identity, safe='')}.json"

    def list_files(self) -> list[str]:
        try:
            info = hub.model_info(self.name, revision=self._revision, timeout=_HUB_TIMEOUT_SECONDS)
        except Exception as error:  # the hub's client passes on its HTTP library's errors
            self._downloaded = self._earlier_download()
            if not self._downloaded:
                raise self._explain(error) from None
            self._why_offline = self._explain(error)
            with suppress(OSError, ValueError):
                return list(json.loads(self._listing.read_bytes()))
            return self._downloaded.list_files()
        names = sorted(sibling.rfilename for sibling in info.siblings or [])
        with suppress(OSError):
            self._listing.parent.mkdir(parents=True, exist_ok=True)
            self._listing.write_text(json.dumps(names))
        return names

    def fetch(self, name: str) -> Path:
        if self._downloaded:
            if not (path := self._downloaded.fetch(name)).exists() or _is_damaged(path):
                raise SetupError(f"its {name} is missing or damaged")
            return path
        try:
            path = Path(hub.hf_hub_download(self.name, name, revision=self._revision))
            if _is_damaged(path):
                print(f"{path} is damaged, so it is fetched again", file=sys.stderr, flush=True)
                hub.hf_hub_download(self.name, name, revision=self._revision, force_download=True)
        except Exception as error:
            raise self._explain(error) from None
        return path

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Without the hub, a failure may only mean that an earlier download did not finish."""
        try:
            yield
        except SetupError as error:
            if not self._why_offline:
                raise
            earlier = f"The earlier download may be unfinished ({error})"
            raise SetupError(f"{self._why_offline}. {earlier}") from None

    def _earlier_download(self) -> Folder | None:
        with suppress(hub_errors.CacheNotFound):
            for repository in hub.scan_cache_dir(hub.constants.HF_HUB_CACHE).repos:
                for each in repository.revisions if repository.repo_id == self.name else ():
                    if (self._revision or "main") in {*each.refs, each.commit_hash}:
                        return Folder(each.snapshot_path)
        return None

    def _explain(self, error: Exception) -> SetupError:
        if isinstance(error, hub_errors.RevisionNotFoundError):
            return SetupError(f"{self.name} has no revision {self._revision!r} on the hub")
        if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code < 500:
            status = error.response.status_code
            advice = _HUB_REFUSALS.get(
                403 if isinstance(error, hub_errors.GatedRepoError) else status, "check its name"
            )
            return SetupError(
                f"{self.name} is not a folder, and the Hugging Face hub does not serve it "
                f"(HTTP {status}): {advice}"
            )
        cause = str(error).partition("\n")[0] or type(error).__name__
        return SetupError(
            f"cannot reach the Hugging Face hub for {self.name} ({cause}): "
            "check the network, or give a folder that holds the model"
        )


def _is_damaged(download: Path) -> bool:
    """The hub's cache links each file to one that is named by its SHA-256, or by its git id."""
    expected = download.readlink().name if download.is_symlink() else ""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", expected):
        return False
    as_git = hashlib.sha1(b"blob %d\0" % download.stat().st_size, usedforsecurity=False)
    with download.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256" if len(expected) == 64 else lambda: as_git)
    return digest.hexdigest() != expected


Source = Folder | HubRepository


def find_source(model: str) -> Source:
    path = Path(model).expanduser()
    if path.is_dir():
        return Folder(path)
    if path.exists():
        raise SetupError(f"{model} is a file: give the folder that holds the model")
    if match := _HUB_ID.fullmatch(model):
        return HubRepository(match[1], match[2])
    raise SetupError(f"{model} is neither a folder nor a hub id such as openai/whisper-base")
