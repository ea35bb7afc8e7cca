"""Tells a FastConformer from its files."""

from collections.abc import Sequence

from tritone.engine.families import hub_format
from tritone.engine.families.interface import Fetch
from tritone.engine.types import Build

CARD = "README.md"  # it lists the model's languages
PROCESSOR = "processor_config.json"
WHOLE = ("parakeet_tdt", "parakeet_rnnt", "parakeet_ctc")
STREAMING = ("nemotron_asr_streaming", "nemotron3_5_asr")


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return hub_format.choose(names, ["tokenizer.json", PROCESSOR, CARD])


def recognises(chosen: Sequence[str], fetch: Fetch) -> bool:
    return hub_format.model_type(fetch) in WHOLE + STREAMING
