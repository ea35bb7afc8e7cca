"""Loads a FastConformer of either kind."""

from pathlib import Path
from typing import Any

from tritone.engine.families.fastconformer.decoding import PackedDecoder
from tritone.engine.families.fastconformer.nemotron import Nemotron
from tritone.engine.families.fastconformer.padded import PaddedDecoder
from tritone.engine.families.fastconformer.parakeet import Parakeet
from tritone.engine.families.fastconformer.spec import Padded, Spec
from tritone.engine.families.interface import Model
from tritone.engine.runtime import Runtime


def load(folder: Path, runtime: Runtime) -> Model[Any]:
    spec = Spec.read(folder)
    if spec.chunk:
        return Nemotron(folder, spec, runtime)
    if layout := Padded.read(folder):
        return Parakeet(PaddedDecoder(folder, spec, runtime, layout), spec)
    return Parakeet(PackedDecoder(folder, spec, runtime), spec)
