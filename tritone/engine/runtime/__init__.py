"""Where and how networks run: ONNX Runtime sessions on the CPU or on one GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    import onnxruntime as ort

Array = npt.NDArray[Any]
Resident = Any  # an ort.OrtValue: a tensor that ONNX Runtime keeps between calls

DTYPES: dict[str, npt.DTypeLike] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(bool)": np.bool_,
    "tensor(int8)": np.int8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}

ERRORS_ONLY = 3


@dataclass(frozen=True)
class Runtime:
    gpu: int | None = None
    threads: int = 1
    max_batch_size: int = 16
    max_streams: int = 64
    fixed_shapes: bool = False  # a GPU captures CUDA graphs; the CPU takes a GPU's steps, for tests

    @property
    def pads_batches(self) -> bool:
        """Whether it takes a GPU's path: see `runtime.fixed`. On the CPU a segment fills a core."""
        return self.gpu is not None or self.fixed_shapes

    @property
    def device(self) -> tuple[str, int]:
        """The device as ONNX Runtime's I/O binding names it."""
        return ("cpu", 0) if self.gpu is None else ("cuda", self.gpu)

    def session(
        self, graph: Path | bytes, weights: Path | None = None, captures: bool = False
    ) -> "ort.InferenceSession":
        """`weights` is the folder of the external data, for a graph that is given as bytes."""
        # Only now, since ONNX Runtime takes 8 MB in a process that runs no network.
        from tritone.engine.runtime.sessions import open_session

        return open_session(self, graph, weights, captures)


class Network:
    """A graph on the CPU whose chosen outputs stay as they are, to be fed to later calls."""

    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._session = runtime.session(graph)
        self.description: str = self._session.get_modelmeta().description
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = [output.name for output in self._session.get_outputs()]

    def fetch(self, inputs: Mapping[str, Array]) -> list[Array]:
        return list(self._session.run(None, inputs))

    def run(
        self, inputs: Mapping[str, Array | Resident], fetch: int | None = None
    ) -> tuple[list[Array], list[Resident]]:
        """Return the first `fetch` outputs (all, by default) as arrays, and the rest in place."""
        fetch = len(self.outputs) if fetch is None else fetch
        binding = self._session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for name in self.outputs:
            binding.bind_output(name, "cpu")
        self._session.run_with_iobinding(binding)
        outputs = binding.get_outputs()
        return [output.numpy() for output in outputs[:fetch]], outputs[fetch:]
