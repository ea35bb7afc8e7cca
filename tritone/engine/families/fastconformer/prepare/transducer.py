"""The graphs of the decoder and the joiner.

A stream's state is one row: the decoder's output, then each LSTM layer's output and cell.
"""

import numpy as np
import onnx

from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.prepare.layers import Layers
from tritone.engine.types import Precision


def decoder(weights: Checkpoint, precision: Precision) -> onnx.ModelProto:
    graph = Layers(weights, precision)
    tokens = graph.input("token", np.int64, ["N"])
    return graph.model({"next_state": _decode(graph, tokens, _state(graph))})


def joiner(weights: Checkpoint, precision: Precision) -> onnx.ModelProto:
    graph = Layers(weights, precision)
    encoded = graph.input("encoded", np.float32, ["N", weights.config["decoder_hidden_size"]])
    logprobs, duration = _join(graph, encoded, _state(graph))
    return graph.model({"logprobs": logprobs, "duration": duration})


def greedy_step(weights: Checkpoint, precision: Precision) -> onnx.ModelProto:
    """Joins each stream's frame, chooses its likeliest token, and decodes that.

    `choice` holds each stream's token, log-probability and duration: all that the host needs.
    """
    graph, spec = Layers(weights, precision), weights.spec
    encoded = graph.input("encoded", np.float32, ["frames", weights.config["decoder_hidden_size"]])
    cursors, state = graph.input("cursor", np.int64, ["N"]), _state(graph)
    penalty = graph.input("blank_penalty", np.float32, ["N", 1])
    logprobs, duration = _join(graph, graph.op("Gather", encoded, cursors), state)
    is_blank = (np.arange(len(spec.symbols)) == spec.blank).astype(np.float32)
    allowed = graph.op("Sub", logprobs, graph.op("Mul", penalty, is_blank))
    token = graph.op("ArgMax", allowed, axis=1)
    decoded = _decode(graph, graph.op("Squeeze", token, [1]), state)
    columns = token, graph.op("ReduceMax", allowed, [1]), graph.op("Unsqueeze", duration, [1])
    return graph.model(
        {
            "choice": graph.op("Concat", *map(graph.as_float32, columns), axis=1),
            "next_state": graph.op("Where", graph.op("Equal", token, spec.blank), state, decoded),
        }
    )


def _state(graph: Layers) -> str:
    return graph.input("state", np.float32, ["N", graph.weights.spec.state_width])


def _decode(graph: Layers, tokens: str, state: str) -> str:
    weights, layers = graph.weights, graph.weights.config["num_decoder_layers"]
    _, *before = graph.ops("Split", 1 + 2 * layers, state, axis=1, num_outputs=1 + 2 * layers)
    x, after = graph.op("Gather", weights["decoder.embedding.weight"], tokens), []
    # ONNX's own LSTM has no int8 form in which a row ignores its batch.
    for layer, (output, cell) in enumerate(zip(before[::2], before[1::2], strict=True)):
        sums = (
            graph.affine(
                source,
                *(weights[f"decoder.lstm.{each}_{side}_l{layer}"] for each in ("weight", "bias")),
            )
            for source, side in ((x, "ih"), (output, "hh"))
        )
        admit, keep, new, show = graph.ops(
            "Split", 4, graph.op("Add", *sums), axis=1, num_outputs=4
        )
        kept = graph.op("Mul", graph.op("Sigmoid", keep), cell)
        cell = graph.op(
            "Add", kept, graph.op("Mul", graph.op("Sigmoid", admit), graph.op("Tanh", new))
        )
        x = graph.op("Mul", graph.op("Sigmoid", show), graph.op("Tanh", cell))
        after += [x, cell]
    return graph.op("Concat", graph.linear(x, "decoder.decoder_projector"), *after, axis=1)


def _join(graph: Layers, encoded: str, state: str) -> tuple[str, str]:
    """Each token's log-probability, and the frames that the step lasts."""
    weights, width = graph.weights, graph.weights.config["decoder_hidden_size"]
    joined = graph.op("Add", encoded, graph.op("Slice", state, [0], [width], [1]))
    logits = graph.linear(graph.op("Relu", joined), "joint.head")
    if durations := weights.durations:
        sizes = [len(weights.spec.symbols), len(durations)]
        logits, scores = graph.ops("Split", 2, logits, sizes, axis=1)
        frames = graph.op("Gather", durations, graph.op("ArgMax", scores, axis=1, keepdims=0))
    else:
        frames = graph.op("Expand", [0], graph.size(logits, 0))
    return graph.op("LogSoftmax", logits), frames
