"""The graphs of the decoder and the joiner.

A stream's state is one row: the decoder's output, then each LSTM layer's output and cell.
"""

import numpy as np
import onnx

from tritone.engine.families.fastconformer.prepare.checkpoint import Checkpoint
from tritone.engine.families.fastconformer.prepare.layers import Layers
from tritone.engine.types import Precision


def decoder(weights: Checkpoint, precision: Precision) -> onnx.ModelProto:
    graph, layers = Layers(weights, precision), weights.config["num_decoder_layers"]
    tokens = graph.input("token", np.int64, ["N"])
    state = graph.input("state", np.float32, ["N", weights.spec.state_width])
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
    decoded = graph.linear(x, "decoder.decoder_projector")
    return graph.model({"next_state": graph.op("Concat", decoded, *after, axis=1)})


def joiner(weights: Checkpoint, precision: Precision) -> onnx.ModelProto:
    graph, width = Layers(weights, precision), weights.config["decoder_hidden_size"]
    encoded = graph.input("encoded", np.float32, ["N", width])
    state = graph.input("state", np.float32, ["N", weights.spec.state_width])
    joined = graph.op("Add", encoded, graph.op("Slice", state, [0], [width], [1]))
    logits = graph.linear(graph.op("Relu", joined), "joint.head")
    if durations := weights.durations:
        sizes = [len(weights.spec.symbols), len(durations)]
        logits, scores = graph.ops("Split", 2, logits, sizes, axis=1)
        frames = graph.op("Gather", durations, graph.op("ArgMax", scores, axis=1, keepdims=0))
    else:
        frames = graph.op("Expand", [0], graph.size(logits, 0))
    return graph.model({"logprobs": graph.op("LogSoftmax", logits), "duration": frames})
