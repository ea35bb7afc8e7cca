"""Tells a Whisper model from its files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tritone.engine.errors import SetupError
from tritone.engine.types import Build

WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_CONFIGS = ["config.json", "generation_config.json"]
SPLIT_TOKENIZER = ["vocab.json", "merges.txt", "added_tokens.json"]


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    weights = [name for name in names if WEIGHTS.fullmatch(name)]
    if not weights or "config.json" not in names:
        return []
    tokenizer = ["tokenizer.json"] if "tokenizer.json" in names else SPLIT_TOKENIZER
    return [name for name in [*_CONFIGS, *tokenizer, *weights] if name in names]


def recognises(files: Sequence[Path]) -> bool:
    config = next(path for path in files if path.name == "config.json")
    return bool(read_json(config).get("model_type") == "whisper")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise SetupError(f"{path.name} is not a JSON object: {error}") from None
