"""OpenAI's Whisper, of any size, from the safetensors of a Hugging Face model."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tritone.engine.families.seam import Build, Traits
from tritone.engine.families.whisper import graphs
from tritone.engine.families.whisper.checkpoint import Checkpoint, choose_files, recognises
from tritone.engine.families.whisper.decoder import Decoder
from tritone.engine.families.whisper.model import Whisper
from tritone.engine.families.whisper.sinks import attention_received
from tritone.engine.families.whisper.spec import (
    DECODER,
    ENCODER,
    MEMORY,
    PIECES,
    POSITION_SECONDS,
    TOKENIZER,
    WINDOW_POSITIONS,
    Spec,
    read_pieces,
)
from tritone.engine.families.whisper.tail import choose_tail
from tritone.engine.filterbank import whisper_filterbank
from tritone.engine.graph import save
from tritone.engine.quantize import quantize_rows
from tritone.engine.runtime import Network, Runtime

__all__ = ["choose_files", "load", "prepare", "recognises", "traits", "vocabulary"]

_MOST_THREADS = 8
_SLOW = "the full 30 s window, as the short one failed its check"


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
        del model
    checkpoint.tokenizer.save(str(target / TOKENIZER), pretty=False)
    (target / PIECES).write_text(json.dumps([piece.hex() for piece in checkpoint.pieces]))
    if not build.full_window:
        report("checking the short window against the full one")
        runtime = Runtime(threads=min(len(os.sched_getaffinity(0)), _MOST_THREADS))
        networks = Network(runtime, target / ENCODER), Decoder(target, spec, runtime)
        tail = choose_tail(spec, *networks, partial(attention_received, checkpoint))
        spec = replace(spec, tail=tail, tail_failed=not tail, full_window=not tail)
    spec.write(target)


def traits(folder: Path) -> Traits:
    spec = Spec.read(folder)
    return Traits(
        filterbank=whisper_filterbank(spec.mel_bins),
        longest_segment_seconds=WINDOW_POSITIONS * POSITION_SECONDS,
        languages=frozenset(spec.languages or ["en"]),
        honours=frozenset({"hotwords", "beam_size"}),
        punctuates=True,
        language=spec.language,
        caveat=_SLOW if spec.tail_failed else None,
    )


class _Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._pieces = read_pieces(folder)

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        return [self._pieces[token] for token in ids]


def vocabulary(folder: Path) -> _Vocabulary:
    return _Vocabulary(folder)


def load(folder: Path, runtime: Runtime) -> Whisper:
    return Whisper(folder, runtime)
