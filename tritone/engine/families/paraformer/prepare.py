"""Builds the folder that is served from a non-streaming Paraformer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.prepare import (
    keep_best,
    read_graph,
    write_description,
    write_graph,
)
from tritone.engine.families.paraformer.traits import END, GRAPH
from tritone.engine.onnx_tools.published import metadata_of
from tritone.engine.text.symbols import read_symbols
from tritone.engine.types import Build


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    graph, symbols = files
    model = read_graph(graph, build)
    if len(model.graph.input) != 2:
        raise SetupError(f"{graph} is a Paraformer with hotword inputs, which is not supported")
    if END not in read_symbols(symbols):
        raise SetupError(f"{symbols} lacks {END}, so it is not a Paraformer's")
    write_description(metadata_of(model), symbols, target)
    keep_best(model)
    write_graph(model, target / GRAPH, build, report)
