"""Loads a transducer of either kind."""

from pathlib import Path
from typing import Any

from tritone.engine.families.interface import Model
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.offline import OfflineTransducer
from tritone.engine.families.transducer.streaming import StreamingTransducer
from tritone.engine.runtime import Runtime


def load(folder: Path, runtime: Runtime) -> Model[Any]:
    model = layout.Description.read(folder)
    return (StreamingTransducer if model.window else OfflineTransducer)(folder, model, runtime)
