"""Reads a model as `transformers` stores it: JSON files beside safetensors weights."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches numpy bfloat16, in which some weights are stored.
import numpy as np
from safetensors import safe_open

from tritone.engine.audio import Floats
from tritone.engine.errors import SetupError
from tritone.engine.families.interface import Fetch

CONFIG = "config.json"

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


def choose(names: Sequence[str], small_files: Sequence[str]) -> list[str]:
    """The configuration, those of `small_files` that are there, and the weights; or nothing."""
    weights = list(filter(_WEIGHTS.fullmatch, names))
    if not weights or CONFIG not in names:
        return []
    return [name for name in [CONFIG, *small_files, *weights] if name in names]


def model_type(fetch: Fetch) -> str:
    return str(read_json(fetch(CONFIG)).get("model_type", ""))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise SetupError(f"{path.name} is not a JSON object: {error}") from None


class HubModel:
    """Gives each weight by its name, in fp32."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = {path.name: path for path in files}
        self.config = self.json(CONFIG)
        self._shards: dict[str, Path] = {}
        for path in (path for path in files if _WEIGHTS.fullmatch(path.name)):
            with safe_open(path, "np") as shard:
                self._shards |= {name.removeprefix("model."): path for name in shard.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self._shards

    def __getitem__(self, name: str) -> Floats:
        if name not in self:
            raise SetupError(f"the weights lack {name}")
        # Opened each time, or all that has been read would stay in memory.
        with safe_open(self._shards[name], "np") as shard:
            key = name if name in shard.keys() else f"model.{name}"  # noqa: SIM118
            return np.asarray(shard.get_tensor(key), np.float32)

    def json(self, name: str) -> dict[str, Any]:
        """Empty if the model came without that file."""
        return read_json(self.files[name]) if name in self.files else {}
