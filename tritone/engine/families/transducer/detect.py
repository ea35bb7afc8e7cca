"""Chooses one encoder, decoder and joiner among the variants that a model's folder holds."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from tritone.engine.types import Build

_GRAPH = re.compile(r"(?:.*[-_.])?(encoder|decoder|joiner)(?![a-z]).*\.onnx")
# Most models are published with these, which balance delay, accuracy and cost.
_USUAL_CHUNK, _USUAL_LEFT_CONTEXT = 16, 128


def choose(names: Sequence[str]) -> dict[str, str]:
    """The file for each part, or nothing unless all three networks are there."""
    graphs: dict[str, list[str]] = {"encoder": [], "decoder": [], "joiner": []}
    for name in sorted(names):
        base = PurePosixPath(name).name
        if (match := _GRAPH.fullmatch(base)) and "fp16" not in base and base[0] != ".":
            graphs[match[1]].append(name)
    if not all(graphs.values()):
        return {}
    encoder = min(graphs.pop("encoder"), key=_preference)
    chosen = {"encoder": encoder}
    for part, candidates in graphs.items():
        chosen[part] = _closest(candidates, encoder.replace("encoder", part))
    for base in ("tokens.txt", "bpe.model"):
        if candidates := [name for name in sorted(names) if PurePosixPath(name).name == base]:
            chosen[base] = _closest(candidates, str(PurePosixPath(encoder).with_name(base)))
    return chosen


def _preference(name: str) -> tuple[int, ...]:
    """fp32 comes before int8, since quantizing the weights a second time adds to their error."""

    def number(label: str, default: int = 0) -> int:
        match = re.search(rf"{label}[-_]([0-9]{{1,9}})", name)
        return int(match[1]) if match else default

    return (
        name.count("/"),
        "int8" in name,
        abs(number("chunk", _USUAL_CHUNK) - _USUAL_CHUNK),
        abs(number("left", _USUAL_LEFT_CONTEXT) - _USUAL_LEFT_CONTEXT),
        -number("epoch"),
        -number("iter"),
    )


def _closest(candidates: Sequence[str], wanted: str) -> str:
    def distance(name: str) -> tuple[float, ...]:
        likeness = SequenceMatcher(None, name.replace(".int8", ""), wanted.replace(".int8", ""))
        return (-likeness.ratio(), *_preference(name))

    return min(candidates, key=distance)


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return list(choose(names).values())


def recognises(files: Sequence[Path]) -> bool:
    return bool(choose([file.name for file in files]))
