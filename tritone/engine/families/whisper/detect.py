"""Tells a Whisper model from its files."""

from collections.abc import Sequence

from tritone.engine.families import hub_format
from tritone.engine.families.interface import Fetch
from tritone.engine.types import Build

SPLIT_TOKENIZER = ["vocab.json", "merges.txt", "added_tokens.json"]


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    tokenizer = ["tokenizer.json"] if "tokenizer.json" in names else SPLIT_TOKENIZER
    return hub_format.choose(names, ["generation_config.json", *tokenizer])


def recognises(chosen: Sequence[str], fetch: Fetch) -> bool:
    return hub_format.model_type(fetch) == "whisper"
