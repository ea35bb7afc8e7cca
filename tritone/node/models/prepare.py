"""Fetches models and prepares them for serving, once, in the cache."""

import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from tritone.engine.audio.vad import WINDOW, Silero, Vad
from tritone.engine.errors import SetupError
from tritone.engine.families import FAMILIES, FAMILY_FILE, Family
from tritone.engine.families.interface import Traits
from tritone.engine.onnx_tools import silero as silero
from tritone.engine.text import punctuation
from tritone.engine.types import Build
from tritone.node.models.cache import cache_root, cached, versioned
from tritone.node.models.sources import Source, find_source

# Silero's makers publish the graph in a wheel that depends on PyTorch, so it is not installed.
_SILERO_WHEEL = "silero-vad==6.3"
_SILERO_MEMBER = "silero_vad/data/silero_vad_16k_sequence.onnx"
_SILERO_SHA256 = "b8918bcf4e9e13870dd43a6eda22ab4faaa0afcb22b9c7cd6bc85900d30cffca"
_VAD = "vad.onnx"


@dataclass(frozen=True)
class Prepared:
    name: str
    folder: Path

    @property
    def traits(self) -> Traits:
        return Family.of(self.folder).description.traits(self.folder)

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())


def prepare_model(model: str, build: Build) -> Prepared:
    source = find_source(model)

    def prepare(target: Path) -> None:
        names = source.list_files()
        for name in FAMILIES:
            family = Family(name)
            files = source.fetch(family.detection.choose_files(names, build))
            with _reading(source):
                if files and family.detection.recognises(files):
                    with _progress(f"Preparing {source.name} ({build.precision})") as report:
                        family.preparation.prepare(files, target, build, report)
                    (target / FAMILY_FILE).write_text(name)
                    return
        raise SetupError(
            f"{model} holds no model that Tritone knows: Whisper needs config.json and "
            "model.safetensors, the others sherpa-onnx's .onnx files and tokens.txt"
        )

    return Prepared(source.name, cached(_entry(source, build), prepare))


def prepare_punctuation(model: str, build: Build) -> Path:
    source = find_source(model)

    def prepare(target: Path) -> None:
        files = source.fetch(punctuation.choose_files(source.list_files(), build))
        with _reading(source), _progress(f"Preparing {source.name}") as report:
            punctuation.prepare(files, target, build, report)

    return cached(_entry(source, build, "punctuation"), prepare)


def prepare_vad(local: Path | None) -> Path:
    published = local or fetch_vad()

    def prepare(target: Path) -> None:
        try:
            onnx.save(silero.rebuild(onnx.load(published)), target / _VAD)
            Vad(Silero(target / _VAD)).speech_probabilities(np.zeros((1, WINDOW), np.float32))
        except Exception as error:
            if not local or isinstance(error, OSError):
                raise
            wanted = Path(_SILERO_MEMBER).name
            raise SetupError(f"--vad-model cannot be used: it is not Silero's {wanted}") from None

    digest = hashlib.sha256(published.read_bytes()).hexdigest()
    return cached(versioned(f"silero-{digest[:10]}"), prepare) / _VAD


def fetch_vad() -> Path:
    """Silero's graph as its makers publish it."""
    return cached(cache_root() / f"silero-{_SILERO_SHA256[:10]}", _fetch_silero) / _VAD


def _fetch_silero(target: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads, _progress("Fetching Silero") as report:
        report(_SILERO_WHEEL)
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        pip += ["--retries=1", "--dest", downloads, _SILERO_WHEEL]
        if subprocess.run(pip, capture_output=True, check=False).returncode:
            raise SetupError(
                f"pip cannot download {_SILERO_WHEEL}: check the network, "
                f"or give --vad-model a copy of its {Path(_SILERO_MEMBER).name}"
            )
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            graph = wheel.read(_SILERO_MEMBER) if _SILERO_MEMBER in wheel.namelist() else b""
    if hashlib.sha256(graph).hexdigest() != _SILERO_SHA256:
        raise SetupError(f"the package index served a {_SILERO_WHEEL} with the wrong contents")
    (target / _VAD).write_bytes(graph)


def _entry(source: Source, build: Build, kind: str = "") -> Path:
    digest = hashlib.sha256(f"{source.identity} {build} {kind}".encode()).hexdigest()
    readable = re.sub(r"[^\w.-]", "-", source.name)[:80]
    return versioned(f"{readable}-{build.precision}-{digest[:10]}")


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """A damaged file fails in whichever library opens it, with an error of that library's own."""
    try:
        yield
    except Exception as error:
        cause = _first_line(error)
        if not isinstance(error, SetupError):
            cause = f"{type(error).__name__}: {cause}"
        raise SetupError(f"cannot prepare {source.name}: {cause}") from error


@contextmanager
def _progress(title: str) -> Iterator[Callable[[str], None]]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda step: print(f"{title}: {step}", file=sys.stderr, flush=True)
        return
    text = TextColumn("{task.description}", markup=False)
    with Progress(
        SpinnerColumn(), text, TimeElapsedColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task(title)
        yield lambda step: bar.update(task, description=f"{title}: {step}")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
