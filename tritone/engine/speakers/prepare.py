"""Checks a speaker model in sherpa-onnx's format, and copies it for serving."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import onnx

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.errors import SetupError
from tritone.engine.onnx_tools.published import load_graph, metadata_of
from tritone.engine.runtime import Runtime
from tritone.engine.speakers.embedder import Embedder
from tritone.engine.speakers.spec import GRAPH, SPEC, Framework, Spec

_FRAMING_MS = {"window_size_ms": 25, "window_stride_ms": 10}


def choose_file(names: Sequence[str], source: str) -> str:
    graphs = [name for name in names if name.endswith(".onnx")]
    whole = [name for name in graphs if not name.endswith(".int8.onnx")] or graphs
    if not whole:
        raise SetupError(f"{source} holds no .onnx file: give a speaker model of sherpa-onnx's")
    if len(whole) > 1:
        raise SetupError(f"{source} holds {len(whole)} models: name one, as in {source}/{whole[0]}")
    return whole[0]


def prepare(published: Path, target: Path) -> None:
    model = load_graph(published)
    metadata = metadata_of(model)
    # WeSpeaker's own exports have no metadata.
    is_wespeaker = [each.name for each in model.graph.input] == ["feats"]
    framework = metadata.get("framework", "wespeaker" if is_wespeaker else None)
    if framework not in get_args(Framework):
        raise SetupError(
            "it is no speaker model of sherpa-onnx's: the `framework` in its metadata must be "
            "3d-speaker (such as CAM++), wespeaker or nemo (such as TitaNet)"
        )
    if (rate := metadata.get("sample_rate", str(SAMPLE_RATE))) != str(SAMPLE_RATE):
        raise SetupError(f"it was trained on audio of {rate} Hz, not {SAMPLE_RATE}")
    for name, usual in _FRAMING_MS.items():  # NeMo's exports record them; SpeakerNet has 20 ms
        if float(given := metadata.get(name, usual)) != usual:
            raise SetupError(f"its {name} is {given}, and only {usual} is supported")
    spec = msgspec.convert(
        {"framework": framework, "bins": int(metadata.get("feat_dim", 80))}, Spec
    )
    onnx.save(model, target / GRAPH)
    (target / SPEC).write_bytes(msgspec.json.encode(spec))
    noise = np.random.default_rng(0).normal(size=(100, spec.bins)).astype(np.float32)
    Embedder(target, Runtime()).embed(noise)
