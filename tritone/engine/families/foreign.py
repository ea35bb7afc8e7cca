"""Names the kinds of model that no family reads, from their small files, and the way forward."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from tritone.engine.errors import SetupError
from tritone.engine.families import hub_format
from tritone.engine.families.funasr.detect import choose_graphs
from tritone.engine.families.interface import Fetch
from tritone.engine.onnx_tools.published import published_metadata
from tritone.engine.text.symbols import read_symbols

_OTHERS = "docs/guides/choosing-a-model.md lists the models that can be served"
_WHISPER = "give the original with its model.safetensors, such as openai/whisper-base"
_NEMO = "give the original with its model.safetensors, such as nvidia/parakeet-tdt-0.6b-v3"
NEMO_EXPORT = f"is an ONNX export from NeMo: {_NEMO}"

# By a file that gives each away. The first that matches counts.
_KINDS = {
    r"(un)?cached_decode.*\.onnx|streaming_config\.json|.*\.ort": f"is Moonshine: {_OTHERS}",
    r".+-tokens\.txt": f"is sherpa-onnx's export of Whisper: {_WHISPER}",
    r"decoder_joint-model.*\.onnx|nemo\d+\.onnx": NEMO_EXPORT,
    r"am\.mvn": "is in FunASR's own format: give sherpa-onnx's export, with its tokens.txt",
    r"vocabulary\.(txt|json)": f"is in CTranslate2's format, for faster-whisper: {_WHISPER}",
    r"ggml-.*\.bin|.*\.gguf": f"is in GGML's format, as for whisper.cpp: {_WHISPER}",
    r".*\.nemo": f"is a NeMo archive: {_NEMO}",
    r"pytorch_model.*\.bin": "has only PyTorch's pickled weights: "
    "load it in transformers and save it again, which writes model.safetensors",
}
_READ_FROM_SAFETENSORS = ("whisper", "parakeet_", "nemotron")


def refuse_nemo_export(model: str, names: Sequence[str], fetch: Fetch) -> None:
    """Its files are named as those that we read, and take gigabytes. But its blank comes last."""
    if "tokens.txt" in names and not hub_format.choose(names, []):
        symbols = read_symbols(fetch("tokens.txt"))
        if len(symbols) > 1 and symbols[-1] == "<blk>":
            raise SetupError(f"{model} {NEMO_EXPORT}")


def explain(model: str, names: Sequence[str], fetch: Fetch) -> SetupError:
    """For files that no family has recognised."""
    kind = ""
    with suppress(SetupError):
        kind = hub_format.model_type(fetch) if hub_format.CONFIG in names else ""
    if kind.startswith("nemo-"):
        return SetupError(f"{model} {NEMO_EXPORT}")
    if kind and not kind.startswith(_READ_FROM_SAFETENSORS):
        return SetupError(f"{model} is of the type {kind[:40]!r}: {_OTHERS}")
    for pattern, cause in _KINDS.items():
        if any(re.fullmatch(pattern, PurePosixPath(name).name) for name in names):
            return SetupError(f"{model} {cause}")
    if kind and any(name.endswith(".onnx") for name in names):
        return SetupError(f"{model} is an ONNX export: {_WHISPER if kind == 'whisper' else _NEMO}")
    if graphs := choose_graphs(names, ["model"]):  # the families have fetched it already
        kind = published_metadata(fetch(graphs[0])).get("model_type", "unnamed")
        return SetupError(f"{model} is of the type {kind[:40]!r}: {_OTHERS}")
    return SetupError(
        f"{model} holds no model that Tritone knows: Whisper, Parakeet and Nemotron need "
        "config.json and model.safetensors, the others sherpa-onnx's .onnx files and tokens.txt"
    )
