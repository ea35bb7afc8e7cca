"""Tells a streaming Paraformer from its files."""

from collections.abc import Sequence

from tritone.engine.families.funasr.detect import choose_graphs
from tritone.engine.families.interface import Fetch
from tritone.engine.onnx_tools.published import published_metadata
from tritone.engine.types import Build


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    if any(name.startswith("joiner") for name in names):
        return []
    return choose_graphs(names, ["encoder", "decoder"])


def recognises(chosen: Sequence[str], fetch: Fetch) -> bool:
    metadata = published_metadata(fetch(chosen[0]))
    return {"encoder_output_size", "decoder_num_blocks"} <= set(metadata)
