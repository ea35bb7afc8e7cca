"""How ONNX Runtime's sessions are set up."""

from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from tritone.engine.errors import SetupError
from tritone.engine.runtime import ERRORS_ONLY, Runtime
from tritone.engine.runtime.turns import turn

# cuDNN's attention plans anew for each length, and the memory-efficient kernel gives wrong results
# for values narrower than their keys, as Whisper's are.
_PLAIN_ATTENTION = 16
_CUDA = "CUDAExecutionProvider"


def open_session(
    runtime: Runtime, graph: Path | bytes, weights: Path | None, captures: bool
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    if weights:
        # A node links to the cache's files, and ONNX Runtime follows no link out of a folder.
        weights = next(weights.glob("*.onnx")).resolve().parent
        entry = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(entry, str(weights))
    options.intra_op_num_threads = runtime.threads
    options.log_severity_level = ERRORS_ONLY
    options.enable_mem_pattern = False  # it keeps a plan for every shape it has ever seen
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not _has_vnni():  # eight-bit weights would saturate; the safe kernel is half as fast
        options.add_session_config_entry("session.x64quantprecision", "1")
    source = graph if isinstance(graph, bytes) else str(graph)
    if runtime.gpu is None:
        _share_one_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    ort.preload_dlls()
    cuda = {"device_id": runtime.gpu, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
    cuda["sdpa_kernel"] = _PLAIN_ATTENTION
    if captures:
        cuda["enable_cuda_graph"] = 1
    with turn():
        session = _TakingTurns(source, options, providers=[(_CUDA, cuda)])
    if _CUDA not in session.get_providers():
        raise SetupError(
            f"ONNX Runtime cannot use GPU {runtime.gpu}: it needs tritone[cuda] and CUDA 13"
        )
    session.disable_fallback()
    return session


class _TakingTurns(ort.InferenceSession):  # type: ignore[misc]
    def run(self, *arguments: Any, **named: Any) -> Any:
        with turn():
            return super().run(*arguments, **named)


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
