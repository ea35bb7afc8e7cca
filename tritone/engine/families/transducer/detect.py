"""Chooses one of icefall's models among the variants in a folder: a transducer, or one for CTC."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from tritone.engine.families.interface import Fetch
from tritone.engine.onnx_tools.published import published_metadata
from tritone.engine.types import Build

_GRAPH = re.compile(r"(?:.*[-_.])?(encoder|decoder|joiner)(?![a-z]).*\.onnx")
_CTC_GRAPH = re.compile(r"(ctc|model)(?![a-z]).*\.onnx")
_CTC_TYPES = ("zipformer2", "zipformer2_ctc")  # the first streams
# Most models are published with these, which balance delay, accuracy and cost.
_USUAL_CHUNK, _USUAL_LEFT_CONTEXT = 16, 128


def choose(names: Sequence[str]) -> dict[str, str]:
    """The file for each part, or nothing. A CTC model is all encoder."""
    graphs: dict[str, list[str]] = {"encoder": [], "decoder": [], "joiner": []}
    whole = []
    for name in sorted(names):
        base = PurePosixPath(name).name
        if "fp16" in base or base[0] == ".":
            continue
        if match := _GRAPH.fullmatch(base):
            graphs[match[1]].append(name)
        elif _CTC_GRAPH.fullmatch(base):
            whole.append(name)
    if not all(graphs.values()):
        has_tokens = any(PurePosixPath(name).name == "tokens.txt" for name in names)
        if not (whole and has_tokens):
            return {}
        graphs = {"encoder": whole}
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


def recognises(chosen: Sequence[str], fetch: Fetch) -> bool:
    parts = choose(chosen)
    if "joiner" in parts:
        return True
    return published_metadata(fetch(parts["encoder"])).get("model_type") in _CTC_TYPES
