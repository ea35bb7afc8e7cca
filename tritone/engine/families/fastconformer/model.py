"""Loads a FastConformer of either kind."""

from pathlib import Path
from typing import Any

from tritone.engine.families.fastconformer.nemotron import Nemotron
from tritone.engine.families.fastconformer.parakeet import Parakeet
from tritone.engine.families.fastconformer.spec import Spec
from tritone.engine.families.interface import Model
from tritone.engine.runtime import Runtime


def load(folder: Path, runtime: Runtime) -> Model[Any]:
    spec = Spec.read(folder)
    return Nemotron(folder, spec, runtime) if spec.chunk else Parakeet(folder, spec, runtime)
