"""Where and how networks run: ONNX Runtime sessions on the CPU or on one GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from tritone.engine.errors import SetupError

Array = npt.NDArray[Any]
Resident = Any  # an ort.OrtValue: a tensor that stays on the device between calls

DTYPES: dict[str, npt.DTypeLike] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int8)": np.int8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}

ERRORS_ONLY = 3
# cuDNN's attention plans anew for each length, and the memory-efficient kernel gives wrong results
# for values narrower than their keys, as Whisper's are.
_PLAIN_ATTENTION = 16
_CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    gpu: int | None = None
    threads: int = 1
    max_batch_size: int = 16
    max_streams: int = 64

    @property
    def device(self) -> tuple[str, int]:
        """The device as ONNX Runtime's I/O binding names it."""
        return ("cpu", 0) if self.gpu is None else ("cuda", self.gpu)

    def session(self, graph: Path | bytes) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = ERRORS_ONLY
        options.enable_mem_pattern = False  # it keeps a plan for every shape it has ever seen
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not _has_vnni():  # eight-bit weights would saturate; the safe kernel is half as fast
            options.add_session_config_entry("session.x64quantprecision", "1")
        source = graph if isinstance(graph, bytes) else str(graph)
        if self.gpu is None:
            _share_one_arena()
            options.add_session_config_entry("session.use_env_allocators", "1")
            return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        ort.preload_dlls()
        cuda = {"device_id": self.gpu, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
        cuda["sdpa_kernel"] = _PLAIN_ATTENTION
        session = ort.InferenceSession(source, options, providers=[(_CUDA, cuda)])
        if _CUDA not in session.get_providers():
            raise SetupError(
                f"ONNX Runtime cannot use GPU {self.gpu}: it needs tritone[cuda] and CUDA 13"
            )
        session.disable_fallback()
        return session


@cache
def _has_vnni() -> bool:
    return not {"avx_vnni", "avx512_vnni"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


@cache
def _share_one_arena() -> None:
    """Else each session keeps the most memory that it has ever needed."""
    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({}))


class Network:
    """A graph whose chosen outputs stay on the device, to be fed to later calls."""

    def __init__(self, runtime: Runtime, graph: Path | bytes) -> None:
        self._session = runtime.session(graph)
        self._device = runtime.device
        self.outputs = [output.name for output in self._session.get_outputs()]

    @property
    def input_types(self) -> dict[str, npt.DTypeLike]:
        return {each.name: DTYPES[each.type] for each in self._session.get_inputs()}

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
        for index, name in enumerate(self.outputs):
            binding.bind_output(name, *(("cpu", 0) if index < fetch else self._device))
        self._session.run_with_iobinding(binding)
        outputs = binding.get_outputs()
        return [output.numpy() for output in outputs[:fetch]], outputs[fetch:]
