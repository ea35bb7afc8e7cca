"""OpenAI's Whisper, of any size, from the safetensors of a Hugging Face model."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from tritone.engine.families.seam import Build, Traits
from tritone.engine.families.whisper import graphs
from tritone.engine.families.whisper.checkpoint import Checkpoint, choose_files, recognises
from tritone.engine.families.whisper.model import Whisper
from tritone.engine.families.whisper.spec import (
    DECODER,
    ENCODER,
    MEMORY,
    PIECES,
    POSITION_SECONDS,
    TOKENIZER,
    WINDOW_POSITIONS,
    Spec,
)
from tritone.engine.filterbank import whisper_filterbank
from tritone.engine.graph import save
from tritone.engine.quantize import quantize_rows
from tritone.engine.runtime import Runtime

__all__ = ["choose_files", "load", "prepare", "recognises", "traits", "vocabulary"]


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    checkpoint = Checkpoint(files)
    spec = checkpoint.spec(build)
    for name, write in {
        ENCODER: graphs.encoder,
        MEMORY: graphs.memory,
        DECODER: graphs.decoder,
    }.items():
        report(f"building {name}")
        model = write(checkpoint, spec)
        if build.precision == "int8":
            # The layers that read the spectrum and name the language are narrow and stay in floats.
            quantize_rows(
                model,
                lambda weight: min(weight.shape) >= spec.width,
                weight_bits=8,
                alone=name != DECODER,
            )
        save(model, target / name)
    checkpoint.tokenizer.save(str(target / TOKENIZER), pretty=False)
    (target / PIECES).write_text(json.dumps([piece.hex() for piece in checkpoint.pieces]))
    spec.write(target)


def traits(folder: Path) -> Traits:
    spec = Spec.read(folder)
    return Traits(
        filterbank=whisper_filterbank(spec.mel_bins),
        longest_segment_seconds=WINDOW_POSITIONS * POSITION_SECONDS,
        languages=frozenset(spec.languages or ["en"]),
        honours=frozenset({"hotwords", "beam_size"}),
        punctuates=True,
    )


class _Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._pieces = list(map(bytes.fromhex, json.loads((folder / PIECES).read_text())))

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        return [self._pieces[token] for token in ids]


def vocabulary(folder: Path) -> _Vocabulary:
    return _Vocabulary(folder)


def load(folder: Path, runtime: Runtime) -> Whisper:
    return Whisper(folder, runtime)
