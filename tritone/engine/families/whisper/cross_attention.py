"""Turns encoded segments into the keys and values that the decoder attends to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tritone.engine.families.whisper.encoder import Encoded
from tritone.engine.families.whisper.spec import MEMORY, Spec
from tritone.engine.runtime import Array, Network, Resident, Runtime

_INT8_POSITIONS_AXIS = {"keys": 3, "values": 2}


class CrossAttentionCache:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self._network = Network(runtime, folder / MEMORY)
        self._scaled_by_segment = spec.precision == "int8"
        self.names = self._network.outputs

    def of(self, segments: Sequence[Encoded], length: int) -> list[Resident]:
        """Each cache, with a row for each segment, padded to `length` positions."""
        if self._scaled_by_segment:
            return self._one_by_one(segments, length)
        states = np.zeros((len(segments), length, segments[0].states.shape[1]), np.float32)
        for row, each in enumerate(segments):
            states[row, : len(each.states)] = each.states
        return self._network.run({"states": states}, fetch=0)[1]

    def _one_by_one(self, segments: Sequence[Encoded], length: int) -> list[Array]:
        caches: dict[str, Array] = {}
        for row, each in enumerate(segments):
            parts, _ = self._network.run({"states": each.states[None]})
            for name, part in zip(self.names, parts, strict=True):
                if name not in caches:
                    shape = [len(segments), *part.shape[1:]]
                    if axis := _INT8_POSITIONS_AXIS.get(name.rpartition("_")[2]):
                        shape[axis] = length
                    caches[name] = np.zeros(shape, part.dtype)
                caches[name][row][tuple(map(slice, part.shape[1:]))] = part[0]
        return list(caches.values())
