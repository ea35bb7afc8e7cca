"""Where a model's files come from: a folder, or a repository on the Hugging Face hub."""

import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from tritone.engine.errors import SetupError

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
_HUB_TIMEOUT_SECONDS = 20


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
            return sorted(path.name for path in self._path.iterdir() if path.is_file())
        except OSError as error:
            raise SetupError(f"cannot read {self._path}: {error.strerror}") from None

    def fetch(self, names: Sequence[str]) -> list[Path]:
        return [self._path / name for name in names]


class HubRepository:
    def __init__(self, repository: str, revision: str | None) -> None:
        self.name, self._revision = repository, revision
        self.identity = f"{repository}@{revision}"
        self._downloaded: Folder | None = None

    def list_files(self) -> list[str]:
        try:
            info = hub.model_info(self.name, revision=self._revision, timeout=_HUB_TIMEOUT_SECONDS)
        except Exception as error:  # the hub's client passes on its HTTP library's errors
            self._downloaded = self._earlier_download()
            if not self._downloaded:
                raise self._explain(error) from None
            return self._downloaded.list_files()
        return sorted(sibling.rfilename for sibling in info.siblings or [])

    def fetch(self, names: Sequence[str]) -> list[Path]:
        if self._downloaded:
            return self._downloaded.fetch(names)
        try:
            return [Path(hub.hf_hub_download(self.name, n, revision=self._revision)) for n in names]
        except Exception as error:
            raise self._explain(error) from None

    def _earlier_download(self) -> Folder | None:
        config = (
            hub.try_to_load_from_cache(self.name, name, revision=self._revision)
            for name in ("config.json", "tokens.txt", "model.onnx")
        )
        return next((Folder(Path(path).parent) for path in config if isinstance(path, str)), None)

    def _explain(self, error: Exception) -> SetupError:
        if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code < 500:
            return SetupError(
                f"{self.name} is not a folder, and the Hugging Face hub does not serve it "
                f"(HTTP {error.response.status_code}; a private model needs HF_TOKEN)"
            )
        cause = str(error).partition("\n")[0] or type(error).__name__
        return SetupError(
            f"cannot reach the Hugging Face hub for {self.name} ({cause}): "
            "check the network, or give a folder that holds the model"
        )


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
