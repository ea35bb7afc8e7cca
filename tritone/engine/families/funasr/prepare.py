"""The steps of preparation that FunASR's families share."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from tritone.engine.errors import SetupError
from tritone.engine.families.funasr.front_end import (
    METADATA,
    SYMBOLS,
    FrontEnd,
    Metadata,
)
from tritone.engine.onnx_tools.builder import save
from tritone.engine.onnx_tools.editor import GraphEditor
from tritone.engine.onnx_tools.gpu_rewrites import avoid_cudnn, longest_from_shapes
from tritone.engine.onnx_tools.matmul_rewrites import plain_products, widen_convolutions
from tritone.engine.onnx_tools.published import load_graph
from tritone.engine.onnx_tools.quantize import quantize_rows
from tritone.engine.text.symbols import read_symbols
from tritone.engine.types import Build

_NARROWEST_QUANTIZED = 8  # a product with fewer columns gains nothing, and steers the token count


def read_graph(path: Path, build: Build) -> onnx.ModelProto:
    """With fp32 weights, and in the form that runs best."""
    graph = GraphEditor(load_graph(path))
    plain_products(graph)
    if build.for_gpu:
        avoid_cudnn(graph)
        longest_from_shapes(graph)
    else:
        widen_convolutions(graph)
    return graph.finish()


def write_description(metadata: Metadata, symbols: Path, target: Path) -> None:
    """Check and keep what the stages need to know of a model besides its graphs."""
    try:
        FrontEnd.of(metadata)
        expected = int(metadata["vocab_size"])
    except KeyError as error:
        raise SetupError(f"the model's metadata lacks {error}: is it sherpa-onnx's?") from None
    except ValueError as error:
        raise SetupError(f"the model's metadata is unusable: {error}") from None
    if (count := len(read_symbols(symbols))) < expected:
        raise SetupError(f"{symbols} has {count} symbols, but the model has {expected}")
    (target / METADATA).write_text(json.dumps(metadata), "utf-8")
    shutil.copyfile(symbols, target / SYMBOLS)


def keep_best(model: onnx.ModelProto) -> None:
    """Replace the first output, the logits, by the best ids and their log-probabilities.

    Both are [batch, positions, 1], so that a vocabulary's worth of scores never leaves the device.
    """
    logits, *others = model.graph.output
    model.graph.node.extend(
        [
            helper.make_node("ArgMax", [logits.name], ["best/ids"], axis=2),
            helper.make_node("LogSoftmax", [logits.name], ["best/all"], axis=2),
            helper.make_node("GatherElements", ["best/all", "best/ids"], ["best/logprobs"], axis=2),
        ]
    )
    del model.graph.output[:]
    model.graph.output.extend(
        [
            helper.make_tensor_value_info("best/ids", TensorProto.INT64, None),
            helper.make_tensor_value_info("best/logprobs", TensorProto.FLOAT, None),
            *others,
        ]
    )


def write_graph(
    model: onnx.ModelProto, path: Path, build: Build, report: Callable[[str], None]
) -> None:
    if build.precision == "int8":
        report(f"Quantizing {path.name}")
        quantize_rows(model, lambda weight: weight.shape[1] >= _NARROWEST_QUANTIZED)
    elif build.precision == "fp16":
        report(f"Keeping {path.name} in fp32: this family has no fp16 form")
    save(model, path)
