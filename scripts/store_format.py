"""Stores repositories of every family as a fixture, with what their release made of the clip.

python -m scripts.store_format FORMAT PYTHON [NAME...]

PYTHON has the release that is to write and serve them. NAME picks those that the format changed.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scripts import build_whisper
from tests.support.speakers import write_speaker_model

ROOT = Path(__file__).parent.parent

_MODELS = ROOT / "tests/models"
_HEAR = """
import json, pathlib, sys
from tests.support.stored import hear, stock_triton
with stock_triton(pathlib.Path(sys.argv[1])) as (_, address):
    pathlib.Path(sys.argv[2]).write_text(json.dumps(hear(address, extras=sys.argv[3:])))
"""


def loudness_detector() -> onnx.ModelProto:
    """Silero's weights by name and shape, set so that whatever is loud counts as speech."""
    shapes = {"stft.forward_basis_buffer": (258, 1, 256), "output.weight": (1, 128, 1)}
    shapes |= {"inputs": (1, 512, 128), "recurrent": (1, 512, 128)}
    widths = [129, 128, 64, 64, 128]
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for index in range(4):
        kernel = np.zeros((widths[index + 1], widths[index], 3), np.float32)
        kernel[0, : 1 if index else None, 1] = 1
        weights[f"encoder.{index}.weight"] = kernel
        weights[f"encoder.{index}.bias"] = np.zeros(len(kernel), np.float32)
    weights["stft.forward_basis_buffer"][:128, 0, ::2] = np.eye(128)
    weights["inputs"][0, 384, 0] = 4  # ONNX orders the gates input, output, forget, cell
    weights["gates"] = np.repeat(np.array([[9, 9, -9, 0, 0, 0, 0, 0]], np.float32), 128, axis=1)
    weights["output.weight"][0, 0] = 20
    weights["output.bias"] = np.array([-10], np.float32)
    lstm = helper.make_node("LSTM", ["x", "inputs", "recurrent", "gates"], ["y"])
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    return helper.make_model(helper.make_graph([lstm], "loudness", [], [], tensors))


def main(format: str, python: str, *names: str) -> None:
    target = ROOT / "tests/formats" / format
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch, heard = Path(name), {}
        build_whisper.build(scratch / "whisper")
        onnx.save(loudness_detector(), scratch / "vad.onnx")
        for helpers in ("tests", "examples"):
            (scratch / helpers).symlink_to(ROOT / helpers)
        repositories = {
            "zipformer-whisper": [_MODELS / "zipformer", scratch / "whisper"],
            "fastconformers": [
                _MODELS / each for each in ("nemotron-3.5", "parakeet-tdt", "parakeet-ctc")
            ],
            "paraformers": [_MODELS / "paraformer-online", _MODELS / "paraformer-timestamps"],
            "sensevoice-zipformer": [_MODELS / "sensevoice", _MODELS / "zipformer-offline"],
            "padded-masking": [_MODELS / "parakeet-tdt", _MODELS / "parakeet-ctc"],
            "padded-zipformer-whisper": [_MODELS / "zipformer", scratch / "whisper"],
            "padded-funasr": [
                _MODELS / each
                for each in ("paraformer-online", "paraformer-timestamps", "sensevoice")
            ],
            "speakers": [_MODELS / "parakeet-tdt", _MODELS / "parakeet-tdt"],
        }
        for name in names or repositories:
            first, final, *extras = repositories[name]
            folder = scratch / "repositories" / name
            flags = [f"--model={first}", f"--final-model={final}", "--alias=sensevoice"]
            flags += [f"--extra-model={each.name}={each}" for each in extras]
            flags += [f"--punctuation-model={_MODELS / 'punctuation'}"]
            flags += [f"--vad-model={scratch / 'vad.onnx'}", "--device=cpu", "--instances=1"]
            flags += ["--stage-instances=2"] * (int(format) >= 5)
            if name.startswith("padded-"):  # a GPU's graphs, which the CPU can run too
                flags += ["--fixed-shapes", "--precision=fp32"]
            if name == "padded-masking":
                flags += ["--redact=numbers"]
            if name == "speakers":
                flags += [f"--speaker-model={write_speaker_model(scratch / 'voices.onnx')}"]
            # Away from this checkout, or its code would be imported instead of the release's.
            write = [python, "-m", "tritone", "repository", str(folder), *flags]
            subprocess.run(write, cwd=scratch, check=True)
            hear = [python, "-Bc", _HEAR, str(folder), "heard", *(each.name for each in extras)]
            subprocess.run(hear, cwd=scratch, check=True)
            heard[name] = json.loads((scratch / "heard").read_text())
        with tarfile.open(target / "repositories.tar.xz", "w:xz", preset=9) as archive:
            archive.add(scratch / "repositories", ".", filter=_without_caches)
    (target / "heard.json").write_text(json.dumps(heard, indent=1, ensure_ascii=False) + "\n")


def _without_caches(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if "__pycache__" in member.name else member


if __name__ == "__main__":
    main(*sys.argv[1:])
