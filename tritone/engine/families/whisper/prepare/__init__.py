"""Builds the folder that is served from a Whisper checkpoint."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tritone.engine.families.whisper.decoder import Decoder
from tritone.engine.families.whisper.encoder import fetching
from tritone.engine.families.whisper.prepare import graphs
from tritone.engine.families.whisper.prepare.checkpoint import Checkpoint
from tritone.engine.families.whisper.prepare.sinks import attention_received
from tritone.engine.families.whisper.spec import DECODER, ENCODER, MEMORY, PIECES, TOKENIZER
from tritone.engine.families.whisper.tail import choose_tail
from tritone.engine.onnx_tools.builder import save
from tritone.engine.onnx_tools.quantize import quantize_rows
from tritone.engine.runtime import Network, Runtime
from tritone.engine.types import Build

_MOST_THREADS = 8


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
        networks = fetching(Network(runtime, target / ENCODER)), Decoder(target, spec, runtime)
        tail = choose_tail(spec, *networks, partial(attention_received, checkpoint))
        spec = replace(spec, tail=tail, tail_failed=not tail, full_window=not tail)
    spec.write(target)
