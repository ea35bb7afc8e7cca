"""Greedy search through a whole chunk in one graph, for a GPU.

The encoder's output stays on the device, and only each frame's token and score come back.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx

from tritone.engine.decoding.beam import Beam
from tritone.engine.families.transducer import layout
from tritone.engine.families.transducer.search import TransducerSearch
from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime import Array, Runtime
from tritone.engine.runtime.fixed import Buffer, FixedNetwork, padded


class DeviceSearch(TransducerSearch):
    def __init__(self, folder: Path, model: layout.Description, runtime: Runtime) -> None:
        super().__init__(folder, model, runtime)
        graph = partial(_unrolled, folder, self._is_blank, model.context_size)
        self._network = cache(lambda frames: FixedNetwork(runtime, graph(frames), folder))

    def advance_on_device(self, beams: Sequence[Beam], encoded: Buffer) -> None:
        rows, frames, _ = encoded.shape
        contexts = padded(self._contexts([beam.hypotheses[0] for beam in beams]), rows)
        ids, logprobs = self._network(frames).fetch({"encoded": encoded, "contexts": contexts})
        for row, beam in enumerate(beams):
            if beam.width == 1:
                spoken = np.flatnonzero(~self._is_blank[ids[row]])
                columns = ids[row, spoken], beam.frames + spoken, logprobs[row, spoken]
                self._append(beam, list(map(self._token, *(each.tolist() for each in columns))))
                beam.frames += frames
        if wide := [row for row, beam in enumerate(beams) if beam.width > 1]:
            self.advance([beams[row] for row in wide], list(encoded.read()[wide]))


def _unrolled(folder: Path, is_blank: Array, context_size: int, frames: int) -> bytes:
    """encoded [N, frames, width] and contexts [N, size] give ids and logprobs [N, frames]."""
    net = Graph()
    decoder, joiner = (_Part(net, folder / name) for name in (layout.DECODER, layout.JOINER))
    encoded = net.input("encoded", np.float32, ["N", frames, "width"])
    contexts = net.input("contexts", np.int64, ["N", context_size])
    blanks, ids, logprobs = net.constant(is_blank), [], []
    for frame in range(frames):
        heard = net.op("Gather", encoded, frame, axis=1)
        logits = joiner({"encoder_out": heard, "decoder_out": decoder({"y": contexts})})
        ids.append(best := net.op("ArgMax", logits, axis=1))
        scores = net.op("LogSoftmax", logits, axis=1)
        logprobs.append(net.op("GatherElements", scores, best, axis=1))
        longer = net.op("Concat", contexts, best, axis=1)
        shifted = net.op("Gather", longer, np.arange(1, context_size + 1), axis=1)
        contexts = net.op("Where", net.op("Gather", blanks, best), contexts, shifted)
    outputs = {"ids": ids, "logprobs": logprobs}
    model = net.model({name: net.op("Concat", *each, axis=1) for name, each in outputs.items()})
    # The operators above mean the same in every opset since 11.
    model.ClearField("opset_import")
    model.opset_import.extend(joiner.model.opset_import)
    return bytes(model.SerializeToString())


class _Part:
    """A graph of one output, written into another many times with one set of weights."""

    def __init__(self, net: Graph, path: Path) -> None:
        # The weights stay in their file, which onnx would refuse to read through a node's link.
        self._net, self.model = net, onnx.load(path, load_external_data=False)
        self._weights = {}
        for each in self.model.graph.initializer:
            self._weights[each.name] = each.name = f"{path.stem}/{each.name}"
            net.constants.append(each)

    def __call__(self, inputs: Mapping[str, str]) -> str:
        names = {"": "", **self._weights, **inputs}
        for node in self.model.graph.node:
            outputs = self._net.ops(
                node.op_type, len(node.output), *map(names.__getitem__, node.input)
            )
            self._net.nodes[-1].attribute.extend(node.attribute)
            self._net.nodes[-1].domain = node.domain
            names.update(zip(node.output, outputs, strict=True))
        return names[self.model.graph.output[0].name]
