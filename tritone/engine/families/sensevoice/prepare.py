"""Builds the folder that is served from a SenseVoice model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.prepare import (
    keep_best,
    read_graph,
    write_description,
    write_graph,
)
from tritone.engine.families.sensevoice.traits import GRAPH
from tritone.engine.onnx_tools.published import metadata_of
from tritone.engine.types import Build


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    graph, symbols = files
    model = read_graph(graph, build)
    metadata = metadata_of(model)
    if len(model.graph.input) != 4 or not {"lang_auto", "with_itn", "without_itn"} <= set(metadata):
        raise SetupError(f"{graph} is a SenseVoice without tags (Nano), which is not supported")
    write_description(metadata, symbols, target)
    keep_best(model)
    write_graph(model, target / GRAPH, build, report)
