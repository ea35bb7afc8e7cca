"""Where Whisper's recognizer spends its time, and how fast its matrix products are.

python -m perf.cost.operators SPEECH/en/manifest.jsonl
"""

import argparse
import json
import math
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime as ort

from tritone.bench.manifest import read_manifest
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families import Family
from tritone.engine.families.interface import Step
from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime import Network, Runtime
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.files import read_audio
from tritone_common.protocol.options import Options

BY_WEIGHTS = "int8 products by weights"
INT8_PRODUCTS = ("MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulInteger")
HEADS_RANK = 4  # [batch, heads, rows, columns]


@dataclass(frozen=True)
class ProfilingRuntime(Runtime):
    folder: str = ""
    sessions: dict[str, Any] = field(default_factory=dict)

    def session(self, graph: Path | bytes, *rest: Any, **named: Any) -> ort.InferenceSession:
        name = graph.stem if isinstance(graph, Path) else "dropping rows"
        options = ort.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{self.folder}/{name}"
        with mock.patch.object(ort, "SessionOptions", lambda: options):
            self.sessions[name] = super().session(graph, *rest, **named)
        return self.sessions[name]


def peak_int8_operations() -> float:
    """Per second, in the fastest of some products that suit the processor's caches."""
    best = 0.0
    for rows, inner, columns in [(256, 1024, 512), (512, 512, 1024), (1024, 1024, 1024)]:
        graph = Graph()
        levels = graph.input("x", np.uint8, [rows, inner])
        product = graph.op("MatMulInteger", levels, np.ones((inner, columns), np.int8))
        network = Network(Runtime(), graph.model({"y": product}).SerializeToString())
        inputs = {"x": np.ones((rows, inner), np.uint8)}
        for _ in range(50):
            began = time.perf_counter()
            network.run(inputs, fetch=0)
            best = max(best, 2 * rows * inner * columns / (time.perf_counter() - began))
    return best


def report(name: str, events: list[dict[str, Any]], audio_seconds: float, peak: float) -> None:
    microseconds, operations = Counter[str](), 0
    for event in (each for each in events if each.get("cat") == "Node"):
        details = event["args"]
        kind = "the rest"
        if details["op_name"] in (*INT8_PRODUCTS, "MatMul", "FusedMatMul", "Softmax"):
            [rows], [result] = (
                details[f"{end}_type_shape"][0].values() for end in ("input", "output")
            )
            if len(rows) >= HEADS_RANK:
                kind = "attention"
            elif details["op_name"] in INT8_PRODUCTS:
                kind = BY_WEIGHTS
                operations += 2 * math.prod(rows) * result[-1]
        microseconds[kind] += event["dur"]
    shares = [f"{kind} {total / 1000 / audio_seconds:.1f}" for kind, total in microseconds.items()]
    print(f"{name}, ms for a second of audio: {', '.join(sorted(shares))}")
    if operations:
        speed = operations / microseconds[BY_WEIGHTS] * 1e6
        print(f"  its {BY_WEIGHTS}: {speed / 1e9:.0f} GOP/s, {speed / peak:.0%} of the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--every", type=int, default=10, help="use every Nth utterance")
    parser.add_argument("--batch", type=int, default=4)
    arguments = parser.parse_args()
    clips = [
        read_audio(each.path) for each in read_manifest(arguments.manifest)[:: arguments.every]
    ]
    prepared, peak = prepare_model(arguments.model, Build()), peak_int8_operations()
    filterbank = prepared.traits.filterbank
    print(f"The peak: {peak / 1e9:.0f} GOP/s")
    with tempfile.TemporaryDirectory() as folder:
        runtime = ProfilingRuntime(folder=folder, max_batch_size=arguments.batch)
        model = Family.of(prepared.folder).loading.load(prepared.folder, runtime)
        frames = [FrameStream(filterbank).push(clip, last=True) for clip in clips]
        model.advance([Step(model.open(Options()), each, last=True) for each in frames])
        for name, session in runtime.sessions.items():
            events = json.loads(Path(session.end_profiling()).read_text())
            report(name, events, sum(map(len, clips)) / SAMPLE_RATE, peak)


if __name__ == "__main__":
    main()
