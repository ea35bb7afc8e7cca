"""The Zipformer row, which another script measures in a network namespace of its own."""

import re
import subprocess
import sys
from collections.abc import Iterator

from perf.compare.rows import Figure, Plan, Row
from perf.support import tools
from perf.support.processes import CORES, ROOT, pinned

HELD = "Streams held"

_ZIPFORMER_SERVERS = {
    "tritone": "Tritone",
    "sherpa": "sherpa-onnx",
    "sherpa-rewritten": "sherpa-onnx, our graphs",
}
_SCOUTING_STREAMS = 32
_SCOUTING_SECONDS = 4
_NEARBY = 3  # either way, which bisection covers in three trials
_MOST_STREAMS = 250


def zipformer(plan: Plan) -> Iterator[Figure]:
    """A short trial's CPU time says where to look first, and each run where the next should."""
    model = plan.zipformer or tools.zipformer_stand_in()
    folder = plan.utterances[0].path.parent

    def run(server: str, seconds: float, low: int, high: int) -> str:
        flags = [f"--seconds={seconds}", f"--{server}", low, high]
        return _output("perf.compare.zipformer_streams", model, folder, *flags)

    def search(server: str, guess: int) -> int:
        held, failed = 0, _MOST_STREAMS + 1
        while failed > held + 1:
            guess = min(max(guess, held + 1), failed - 1)
            low, high = max(held + 1, guess - _NEARBY), min(failed - 1, guess + _NEARBY)
            output = run(server, plan.zipformer_seconds, low, high)
            fewer, found = _find(r"holds (fewer than )?(\d+) streams", output)
            if fewer:
                failed, guess = low, low - _NEARBY - 1
            elif (held := int(found)) < high:
                break
            else:
                guess = high + _NEARBY + 1
        return held

    def scout(server: str) -> int:
        output = run(server, _SCOUTING_SECONDS, _SCOUTING_STREAMS, _SCOUTING_STREAMS)
        return round(1000 / float(_find(r"(\S+) ms of CPU for a second", output)[0]))

    held = {server: scout(server) for server in _ZIPFORMER_SERVERS}
    for _ in range(plan.runs):  # in turns, so that a host whose speed drifts treats all alike
        for server, name in _ZIPFORMER_SERVERS.items():
            held[server] = search(server, held[server])
            yield HELD, name, held[server]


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
}
