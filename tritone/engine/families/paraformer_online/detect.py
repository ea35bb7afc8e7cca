"""Tells a streaming Paraformer from its files."""

from collections.abc import Sequence
from pathlib import Path

from tritone.engine.families.funasr.detect import choose_graphs, published_metadata
from tritone.engine.types import Build


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    if any(name.startswith("joiner") for name in names):
        return []
    return choose_graphs(names, ["encoder", "decoder"])


def recognises(files: Sequence[Path]) -> bool:
    metadata = published_metadata(files[0])
    return {"encoder_output_size", "decoder_num_blocks"} <= set(metadata)
