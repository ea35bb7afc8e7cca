"""Where and how networks run: ONNX Runtime sessions on the CPU or on one GPU."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    import onnxruntime as ort

Array = npt.NDArray[Any]
Resident = Any  # an ort.OrtValue: a tensor that stays on the device between calls
Result = TypeVar("Result")

DTYPES: dict[str, npt.DTypeLike] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(bool)": np.bool_,
    "tensor(int8)": np.int8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}

ERRORS_ONLY = 3
_DEVICE_THREAD = "device"


@dataclass(frozen=True)
class Runtime:
    gpu: int | None = None
    threads: int = 1
    max_batch_size: int = 16
    max_streams: int = 64
    fixed_shapes: bool = False  # the opt-in path: see `runtime.fixed`

    @property
    def pads_batches(self) -> bool:
        """Whether segments of unlike lengths share a call. On the CPU one fills a core."""
        return self.gpu is not None or self.fixed_shapes

    @property
    def device(self) -> tuple[str, int]:
        """The device as ONNX Runtime's I/O binding names it."""
        return ("cpu", 0) if self.gpu is None else ("cuda", self.gpu)

    def call(self, work: Callable[[], Result]) -> Result:
        """Do work on the device. With fixed shapes, all such work takes turns on one thread.

        ONNX Runtime keeps CUDA graphs by thread, and a capture fails if another thread uses the
        GPU meanwhile. Calls may nest, and the outermost has every buffer to itself.
        """
        return on_device_thread(work) if self.fixed_shapes else work()

    def session(
        self, graph: Path | bytes, weights: Path | None = None, captures: bool = False
    ) -> "ort.InferenceSession":
        """`weights` is the folder of the external data, for a graph that is given as bytes."""
        # Only now, since ONNX Runtime takes 8 MB in a process that runs no network.
        from tritone.engine.runtime.sessions import open_session

        return open_session(self, graph, weights, captures)


_executor = ThreadPoolExecutor(1, _DEVICE_THREAD)  # its thread starts with its first job


def on_device_thread(work: Callable[[], Result]) -> Result:
    if threading.current_thread().name.startswith(_DEVICE_THREAD):
        return work()
    return _executor.submit(work).result()


class Network:
    """A graph whose chosen outputs stay on the device, to be fed to later calls."""

    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._session = runtime.session(graph)
        self._device, self._call = runtime.device, runtime.call
        self.description: str = self._session.get_modelmeta().description
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = [output.name for output in self._session.get_outputs()]

    @property
    def input_types(self) -> dict[str, npt.DTypeLike]:
        return {each.name: DTYPES[each.type] for each in self.inputs.values()}

    def fetch(self, inputs: Mapping[str, Array]) -> list[Array]:
        """From the host to the host."""
        return list(self._session.run(None, inputs))

    def run(
        self, inputs: Mapping[str, Array | Resident], fetch: int | None = None
    ) -> tuple[list[Array], list[Resident]]:
        """Return the first `fetch` outputs (all, by default) as arrays, and the rest in place."""
        return self._call(lambda: self._run(inputs, len(self.outputs) if fetch is None else fetch))

    def _run(
        self, inputs: Mapping[str, Array | Resident], fetch: int
    ) -> tuple[list[Array], list[Resident]]:
        binding = self._session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for index, name in enumerate(self.outputs):
            binding.bind_output(name, *(("cpu", 0) if index < fetch else self._device))
        self._session.run_with_iobinding(binding)
        outputs = binding.get_outputs()
        return [output.numpy() for output in outputs[:fetch]], outputs[fetch:]
