"""The rows that other scripts in this folder measure."""

import re
import subprocess
import sys
from collections.abc import Iterator

from perf import tools
from perf.processes import CORES, ROOT, pinned
from perf.rows import Figure, Plan, Row

HELD = "Streams held"
GATEWAY_CPU = "CPU ms per stream-second"

_ZIPFORMER_SERVERS = {
    "tritone": "Tritone",
    "sherpa": "sherpa-onnx",
    "sherpa-rewritten": "sherpa-onnx, our graphs",
}
_ALL_STREAMS = (1, 127)
_NEARBY = 3


def zipformer(plan: Plan) -> Iterator[Figure]:
    """Later runs search near the last answer, and everywhere only if they end at an edge."""
    model = plan.zipformer or tools.zipformer_stand_in()
    folder = plan.utterances[0].path.parent

    def search(server: str, low: int, high: int) -> int:
        flags = [f"--seconds={plan.zipformer_seconds}", f"--{server}", low, high]
        output = _output("perf.zipformer_streams", model, folder, *flags)
        fewer, held = _find(r"holds (fewer than )?(\d+) streams", output)
        return 0 if fewer else int(held)

    for server, name in _ZIPFORMER_SERVERS.items():
        held = 0
        for _ in range(plan.runs):
            low, high = (max(1, held - _NEARBY), held + _NEARBY) if held else _ALL_STREAMS
            held = search(server, low, high)
            if held == 0 and low > 1:
                held = search(server, 1, low - 1)
            elif held == high < _ALL_STREAMS[1]:
                held = search(server, high + 1, _ALL_STREAMS[1]) or high
            yield HELD, name, held


def gateway(plan: Plan) -> Iterator[Figure]:
    """The thousand streams wait for a keep-alive, so only the first run holds them."""
    for run in range(plan.runs):
        flags = ["--seconds=10", "--speaking=50", "--silent", "--paused", *([] if run else [1000])]
        output = _output("perf.gateway_cost", *flags)
        yield GATEWAY_CPU, "Tritone", float(_find(r"speaking: (\S+) ms", output)[0])
        if not run:
            [done] = _find(r"sending nothing: .*; (\d+) done", output)
            yield "Silent streams held, of 1,000", "Tritone", int(done)


def _output(module: str, *arguments: object) -> str:
    command = pinned([sys.executable, "-m", module, *arguments], CORES[:2])
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(output, end="", flush=True)
    return output


def _find(pattern: str, output: str) -> tuple[str, ...]:
    if not (match := re.search(pattern, output)):
        raise RuntimeError(f"the script's output has nothing like {pattern!r}")
    return match.groups()


ROWS = {
    "zipformer": Row("Zipformer 66M, live", zipformer, (HELD,)),
    "gateway": Row("The gateway alone", gateway, (GATEWAY_CPU,)),
}
