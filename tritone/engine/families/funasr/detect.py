"""Finds a FunASR model's files."""

from collections.abc import Sequence

from tritone.engine.families.funasr.front_end import SYMBOLS


def choose_graphs(names: Sequence[str], stems: Sequence[str]) -> list[str]:
    """The graphs, then the symbols. A folder's int8 graphs are taken only for want of others."""
    graphs = [f"{stem}.onnx" if f"{stem}.onnx" in names else f"{stem}.int8.onnx" for stem in stems]
    chosen = [*graphs, SYMBOLS]
    return chosen if set(chosen) <= set(names) else []
