"""Reads a graph as someone else has published it."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from tritone.engine.errors import SetupError


def load_graph(path: Path, with_external_weights: bool = True) -> onnx.ModelProto:
    try:
        return onnx.load(path, load_external_data=with_external_weights)
    except DecodeError:
        raise SetupError(f"{path} is not a whole ONNX file") from None


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def published_metadata(path: Path) -> dict[str, str]:
    return metadata_of(load_graph(path, with_external_weights=False))
