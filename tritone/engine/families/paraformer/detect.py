"""Tells a non-streaming Paraformer from its files."""

from collections.abc import Sequence
from pathlib import Path

from tritone.engine.families.funasr.detect import choose_graphs, published_metadata
from tritone.engine.types import Build


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return choose_graphs(names, ["model"])


def recognises(files: Sequence[Path]) -> bool:
    return published_metadata(files[0]).get("model_type") == "paraformer"
