"""Builds the folder that is served from a FastConformer checkpoint."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from tritone.engine.families.fastconformer.prepare import transducer
from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.prepare.encoders import (
    PaddedEncoder,
    StreamingEncoder,
    WholeEncoder,
)
from tritone.engine.families.fastconformer.spec import (
    DECODER,
    ENCODER,
    GREEDY_STEP,
    JOINER,
    TOKENIZER,
    Padded,
)
from tritone.engine.onnx_tools.builder import save
from tritone.engine.types import Build, Precision


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    checkpoint = Checkpoint(files)
    is_padded = build.for_gpu and not checkpoint.spec.chunk
    whole = PaddedEncoder if is_padded else WholeEncoder
    encoder = StreamingEncoder if checkpoint.spec.chunk else whole
    save(encoder(checkpoint, build.precision).build(report), target / ENCODER)
    if checkpoint.spec.state_width:
        report("building the decoder and the joiner")
        # They are small, and their state would gather the rounding errors of 16 bits.
        precision: Precision = "int8" if build.precision == "int8" else "fp32"
        save(transducer.decoder(checkpoint, precision), target / DECODER)
        save(transducer.joiner(checkpoint, precision), target / JOINER)
        if is_padded:
            save(transducer.greedy_step(checkpoint, precision), target / GREEDY_STEP)
    if is_padded:
        kernel = checkpoint["encoder.layers.0.conv.depthwise_conv.weight"]
        Padded(gap=kernel.shape[-1] // 2).write(target)
    shutil.copyfile(checkpoint.files[TOKENIZER], target / TOKENIZER)
    checkpoint.spec.write(target)
