"""Builds the folder that is served from a streaming Paraformer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.prepare import (
    keep_best,
    read_graph,
    write_description,
    write_graph,
)
from tritone.engine.families.paraformer_online.traits import (
    DECODER,
    DECODER_INPUTS,
    ENCODER,
)
from tritone.engine.onnx_tools.published import metadata_of
from tritone.engine.onnx_tools.state_pools import pool_states
from tritone.engine.types import Build


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    encoder, decoder = (read_graph(each, build) for each in files[:2])
    inputs = [tensor.name for tensor in decoder.graph.input]
    caches = inputs[len(DECODER_INPUTS) :]
    new_caches = [tensor.name for tensor in decoder.graph.output[2:]]
    if tuple(inputs[: len(DECODER_INPUTS)]) != DECODER_INPUTS or len(caches) != len(new_caches):
        raise SetupError(f"{files[1]} is not the decoder of a streaming Paraformer")
    # Any int8 operator that is left quantizes a whole batch with one scale.
    operators = {node.op_type for model in (encoder, decoder) for node in model.graph.node}
    mixing = {"mixes_batches": "1"} if "DynamicQuantizeLinear" in operators else {}
    write_description(metadata_of(encoder) | mixing, files[2], target)
    write_graph(encoder, target / ENCODER, build, report)
    del decoder.graph.output[1]  # its own choice of ids
    keep_best(decoder)
    pool_states(decoder, dict(zip(caches, new_caches, strict=True)))
    write_graph(decoder, target / DECODER, build, report)
