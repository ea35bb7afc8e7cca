"""How many live Zipformer streams one core holds: Tritone against sherpa-onnx's server.

    python -m perf.compare.zipformer_streams MODEL SPEECH

MODEL is a streaming Zipformer's folder with fp32 and int8 files, and SPEECH a folder of FLAC files.
Each stream sends 20 s of speech at real-time pace. A server holds a number of streams if all are
served and 95% have their last result within a second of their last audio. The server's whole
process tree runs on one core, and the callers on another.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from perf.support.processes import Server, leave_first_core, running, tritone
from tritone.engine.audio import SAMPLE_RATE, Samples, to_samples
from tritone.engine.families.transducer.detect import choose
from tritone.engine.families.transducer.prepare import encoder
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model, prepare_vad
from tritone_common.audio.files import read_audio

SERVERS = ("sherpa", "sherpa-rewritten", "tritone")
BOUND_SECONDS = 1.0
PACKET_SECONDS = 0.1
RAMP_SECONDS = 1.0  # over which the streams start
PATIENCE_SECONDS = 5.0  # after its last audio, a stream counts as lost
PORT = 6006  # free, since the network namespace is ours
BATCH = "--max-batch-size=32"
ISOLATED = "--isolated"


@dataclass(frozen=True)
class Trial:
    streams: int
    p50: float
    p95: float
    lost: int
    costs: Mapping[str, float]  # each process's CPU seconds for a second of audio

    @property
    def holds(self) -> bool:
        return not self.lost and self.p95 <= BOUND_SECONDS

    def __str__(self) -> str:
        parts = (f"{name} {cost * 1000:.1f}" for name, cost in self.costs.items() if cost > 1e-4)
        return (
            f"{self.streams} streams, {self.lost} lost, last result after {self.p50:.2f} s (p50) "
            f"and {self.p95:.2f} s (p95), {sum(self.costs.values()) * 1000:.1f} ms of CPU for a "
            f"second of audio ({', '.join(parts)})"
        )


def sherpa_command(server: str, model: Path, scratch: Path) -> list[str]:
    files = {part: model / name for part, name in choose([p.name for p in model.iterdir()]).items()}
    int8_encoder = files["encoder"].with_suffix(".int8.onnx")
    if server == "sherpa-rewritten":
        int8_encoder = scratch / "encoder.onnx"
        rewritten = encoder.rewritten(onnx.load(files["encoder"]), keep_layout=True)
        onnx.save(encoder.at_precision(rewritten, "int8"), int8_encoder)
    return [
        str(Path(sys.executable).with_name("sherpa-onnx-online-websocket-server")),
        f"--encoder={int8_encoder}",
        f"--decoder={files['decoder']}",
        f"--joiner={files['joiner'].with_suffix('.int8.onnx')}",
        f"--tokens={files['tokens.txt']}",
        f"--port={PORT}",
        f"--log-file={scratch / 'sherpa.log'}",
        "--model-type=zipformer2",
        "--num-work-threads=1",
        BATCH,
        "--loop-interval-ms=10",
        "--end-tail-padding=0.65",  # as much as Tritone adds
    ]


@contextmanager
def serving(server: str, model: Path) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        if server == "tritone":
            launch = tritone(
                "serve", f"--model={model}", f"--port={PORT}", "--max-streams=256", BATCH
            )
        else:
            launch = running(sherpa_command(server, model, Path(scratch)), "Listening on")
        with launch as process:
            yield process


async def stream(server: str, audio: Samples, delay: float) -> float:
    """The seconds from the last audio to the last result; infinite if there was none."""
    await asyncio.sleep(delay)
    native, step = server == "tritone", to_samples(PACKET_SECONDS)
    address = f"ws://127.0.0.1:{PORT}/{'v1/stream' if native else ''}"
    async with connect(address, compression=None, ping_interval=None, proxy=None) as connection:
        ended = asyncio.create_task(last_result(connection, native))
        began = time.monotonic()
        try:
            if native:
                await connection.send(json.dumps({"type": "start", "encoding": "f32le"}))
            for first in range(0, len(audio), step):
                await asyncio.sleep(began + (first + step) / SAMPLE_RATE - time.monotonic())
                await connection.send(audio[first : first + step].tobytes())
            await connection.send(json.dumps({"type": "end"}) if native else "Done")
            spoken = began + len(audio) / SAMPLE_RATE  # also if the server held the sender back
            return await asyncio.wait_for(ended, PATIENCE_SECONDS) - spoken
        except (ConnectionClosed, TimeoutError):
            ended.cancel()
            return np.inf


async def last_result(connection: ClientConnection, native: bool) -> float:
    try:
        async for message in connection:
            if json.loads(message)["type"] == "done" if native else message == "Done!":
                return time.monotonic()
    except ConnectionClosed:
        pass
    return np.inf


async def trial(server: str, process: Server, clips: Sequence[Samples]) -> Trial:
    before = process.cpu_seconds()
    delays = np.linspace(0, RAMP_SECONDS, len(clips), endpoint=False)
    waits = await asyncio.gather(*(stream(server, *c) for c in zip(clips, delays, strict=True)))
    heard = sum(map(len, clips)) / SAMPLE_RATE
    costs = {name: (used - before[name]) / heard for name, used in process.cpu_seconds().items()}
    p50, p95 = np.percentile(waits, [50, 95], method="higher")
    return Trial(len(clips), p50, p95, int(np.isinf(waits).sum()), costs)


def capacity(server: str, process: Server, clips: Sequence[Samples], low: int, high: int) -> int:
    """Bisect. The answer was seen to hold, or is 0."""
    asyncio.run(trial(server, process, [clip[:SAMPLE_RATE] for clip in clips[:16]]))  # warm up
    held = 0
    while low <= high:
        result = asyncio.run(trial(server, process, clips[: (low + high) // 2]))
        print(f"{server}: {result}", flush=True)
        if result.holds:
            held, low = result.streams, result.streams + 1
        else:
            high = result.streams - 1
    return held


def cut_clips(folder: Path, count: int, seconds: float) -> list[Samples]:
    """Stretches of the folder's recordings, laid end to end."""
    audio = np.concatenate([read_audio(path) for path in sorted(folder.glob("*.flac"))])
    length = to_samples(seconds)
    return list(np.resize(audio, (count, length)))


def isolate(model: Path) -> None:
    """sherpa-onnx's server listens on every interface, so start again with only a loopback."""
    prepare_model(str(model), Build())  # while the network is in reach
    prepare_vad(None)
    again = [sys.executable, "-m", "perf.compare.zipformer_streams", *sys.argv[1:], ISOLATED]
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", *again])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--seconds", type=float, default=20, help="of each stream")
    for server in SERVERS:
        parser.add_argument(
            f"--{server}", dest=server, type=int, nargs=2, metavar=("LOW", "HIGH"),
            help="measure this server, between these numbers of streams (default: all, 1 to 127)",
        )  # fmt: skip
    parser.add_argument(ISOLATED, action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        isolate(arguments.model)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    chosen = {server: span for server in SERVERS if (span := getattr(arguments, server))}
    chosen = chosen or dict.fromkeys(SERVERS, (1, 127))
    clips = cut_clips(arguments.speech, max(high for _, high in chosen.values()), arguments.seconds)
    leave_first_core()
    for server, (low, high) in chosen.items():
        with serving(server, arguments.model.resolve()) as process:
            held = capacity(server, process, clips, low, high)
        print(f"{server} holds {held or f'fewer than {low}'} streams", flush=True)


if __name__ == "__main__":
    main()
