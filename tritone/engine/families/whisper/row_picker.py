"""Keeps some rows of each of the decoder's caches, without the caches leaving their device."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime import Array, Network, Resident, Runtime


class RowPicker:
    def __init__(self, runtime: Runtime, caches: Mapping[str, npt.DTypeLike]) -> None:
        net = Graph()
        rows = net.input("rows", np.int64, ["kept"])
        inputs = [net.input(name, dtype, None) for name, dtype in caches.items()]
        model = net.model({f"kept_{cache}": net.op("Gather", cache, rows) for cache in inputs})
        self._network = Network(runtime, model.SerializeToString())

    def __call__(self, caches: Mapping[str, Resident], rows: Array) -> list[Resident]:
        return self._network.run({**caches, "rows": rows}, fetch=0)[1]
