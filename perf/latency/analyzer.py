"""NVIDIA's perf_analyzer on both ensembles, with and without batching: `make perf-analyzer`.

    python -m perf.latency.analyzer [--concurrency N ...]

streaming_asr gets real speech as sequences, and offline_asr the same in one request each. Both get
it as fast as they answer. The node runs on one core, and perf_analyzer on the others.
"""

import argparse
import itertools
import json
import re
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table

from perf.compare import results
from perf.compare.rows import add_common_arguments, english, positive
from perf.support import processes
from tritone.bench.analyzer import Analyzer, write_inputs
from tritone.bench.clips import sample_speech
from tritone.node.process.analyzer import fetch_perf_analyzer

RECOGNIZERS = {"streaming_asr": "asr_recognizer", "offline_asr": "offline_recognizer"}


@dataclass(frozen=True)
class Point:
    ensemble: str
    max_batch_size: int
    concurrency: int
    audio_seconds_per_second: float
    mean_batch_size: float
    p50_ms: float
    p95_ms: float


def sweep(arguments: argparse.Namespace, folder: Path) -> Iterator[Point]:
    program = fetch_perf_analyzer()
    for size in arguments.batch_sizes:
        flags = [f"--model={arguments.model}", f"--max-batch-size={size}"]
        flags.append(f"--max-streams={2 * max(arguments.concurrency)}")
        with processes.tritone("node", *flags) as node:
            analyzer = Analyzer(program, node.said["grpc"], folder, arguments.window, "en")
            for ensemble, concurrency in itertools.product(RECOGNIZERS, arguments.concurrency):
                before = _counts(node.said["metrics"], RECOGNIZERS[ensemble])
                found = analyzer.measure(ensemble, concurrency)
                requests, batches = _counts(node.said["metrics"], RECOGNIZERS[ensemble]) - before
                speed = found.audio_seconds_per_second
                print(f"{ensemble}, batches of {size}, {concurrency} at once: {speed:.1f}x")
                yield Point(
                    max_batch_size=size, mean_batch_size=requests / batches, **asdict(found)
                )


def _counts(metrics: str, model: str) -> "np.typing.NDArray[np.float64]":
    """The requests that a model has answered, and the batches that they came in."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{metrics}/metrics") as response:
        page = response.read().decode()
    names = ("nv_inference_count", "nv_inference_exec_count")
    return np.array([re.findall(rf'{n}{{model="{model}".*}} (\S+)', page)[0] for n in names], float)


def show(points: Sequence[Point]) -> None:
    headings = ("Ensemble", "Largest\nbatch", "At once", "Audio s\nper s", "Mean\nbatch")
    table = Table(*headings, "p50, ms", "p95, ms", box=box.SIMPLE_HEAD)
    for values in sorted(map(astuple, points)):
        table.add_row(*(f"{v:.1f}" if isinstance(v, float) else str(v) for v in values))
    Console().print(table)


def draw(points: Sequence[Point], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, ensemble in zip(figure.subplots(1, 2), RECOGNIZERS, strict=True):
        for size in sorted({point.max_batch_size for point in points}):
            line = [p for p in points if (p.ensemble, p.max_batch_size) == (ensemble, size)]
            axes.plot(
                [str(point.concurrency) for point in line],
                [point.audio_seconds_per_second for point in line],
                "o-",
                color=results.THEIRS if size == 1 else None,
                label=f"--max-batch-size {size}",
            )
        axes.set(title=ensemble, xlabel="Requests at once", ylabel="Audio seconds per second")
        axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
        axes.legend(frameon=False)
    figure.suptitle(title, fontsize=9)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_common_arguments(parser)
    parser.add_argument("--concurrency", type=positive, nargs="+", default=[1, 4, 16], metavar="N")
    parser.add_argument("--batch-sizes", type=positive, nargs="+", default=[1, 16], metavar="N")
    parser.add_argument("--window", type=positive, default=3, help="seconds; a point takes three")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    processes.leave_first_core()
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(sample_speech(english(arguments.speech)), Path(scratch))
        points = list(sweep(arguments, Path(scratch)))
    show(points)
    setting = {"model": Path(arguments.model).name, "machine": results.machine()}
    text = json.dumps({**setting, "points": list(map(asdict, points))}, indent=2)
    (arguments.output / "analyzer.json").write_text(text + "\n")
    draw(
        points,
        "{model} on one core of: {machine}".format(**setting),
        arguments.output / "analyzer.png",
    )
    print(f"Wrote analyzer.json and analyzer.png in {arguments.output}")


if __name__ == "__main__":
    main()
