"""Tells a SenseVoice model from its files."""

from collections.abc import Sequence

from tritone.engine.families.funasr.detect import choose_graphs
from tritone.engine.families.interface import Fetch
from tritone.engine.onnx_tools.published import published_metadata
from tritone.engine.types import Build


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return choose_graphs(names, ["model"])


def recognises(chosen: Sequence[str], fetch: Fetch) -> bool:
    return published_metadata(fetch(chosen[0])).get("model_type") == "sense_voice_ctc"
