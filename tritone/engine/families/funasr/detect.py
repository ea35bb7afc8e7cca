"""Finds a FunASR model's files, and reads what they say of themselves."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.front_end import SYMBOLS, Metadata


def choose_graphs(names: Sequence[str], stems: Sequence[str]) -> list[str]:
    """The graphs, then the symbols. A folder's int8 graphs are taken only for want of others."""
    graphs = [f"{stem}.onnx" if f"{stem}.onnx" in names else f"{stem}.int8.onnx" for stem in stems]
    chosen = [*graphs, SYMBOLS]
    return chosen if set(chosen) <= set(names) else []


def published_metadata(path: Path) -> Metadata:
    return metadata_of(load_graph(path))


def load_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except DecodeError:
        raise SetupError(f"{path} is not a whole ONNX file") from None


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}
