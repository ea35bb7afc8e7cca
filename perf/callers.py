"""What the gateway's measurements share: servers on free ports, and callers of /v1/stream."""

import asyncio
import json
import re
import sys
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from websockets.asyncio.client import ClientConnection, connect

from tritone_client._audio import SAMPLE_RATE, read_audio
from tritone_client._audio.pcm import to_s16le
from tritone_client._events import from_wire

ROOT = Path(__file__).parent.parent
TINY_TRANSDUCER = ROOT / "tests/models/zipformer"
BYTES_PER_SECOND = 2 * SAMPLE_RATE


@dataclass(frozen=True)
class Server:
    process: psutil.Process  # the gateway's own; Triton is its child
    url: str
    grpc: str

    @property
    def tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def metric(self, name: str) -> float:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/metrics") as page:
            values = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page.read().decode(), re.M)
        return sum(map(float, values))


@contextmanager
def serving(*flags: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "tritone", "serve", "--drain-seconds=1", *flags]
    command += [f"--{name}=0" for name in ("port", "http-port", "grpc-port", "metrics-port")]
    with tempfile.NamedTemporaryFile("a") as log:
        process = psutil.Popen(command, stdout=log, stderr=log)
        try:
            addresses = re.compile(r"gRPC (\S+),.*Ready on (\S+)\n", re.S)
            while not (ready := addresses.search(Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.1)
            yield Server(process, url=ready[2], grpc=ready[1])
        finally:
            process.terminate()
            process.wait()
            lines = Path(log.name).read_text().splitlines()
            for line in [each for each in lines if re.search('"(warning|error)"', each)][:5]:
                print("The server logged:", line)


def clip(path: Path = ROOT / "examples/hello.flac") -> bytes:
    return to_s16le(read_audio(path))


@asynccontextmanager
async def call(server: Server, **options: object) -> AsyncIterator[ClientConnection]:
    """An admitted stream. A refusal raises TritoneError."""
    address = f"{server.url.replace('http', 'ws', 1)}/v1/stream"
    async with connect(address, ping_interval=None, proxy=None, open_timeout=60) as connection:
        await connection.send(json.dumps({"type": "start", **options}))
        from_wire(json.loads(await connection.recv()))
        yield connection


async def say(connection: ClientConnection, audio: bytes, packet: float, live: bool) -> None:
    """Send all the audio, and `end`."""
    step, began = round(packet * SAMPLE_RATE) * 2, time.monotonic()
    for first in range(0, len(audio), step):
        await asyncio.sleep(live and began + (first + step) / BYTES_PER_SECOND - time.monotonic())
        await connection.send(audio[first : first + step])
    await connection.send('{"type": "end"}')


async def finals(connection: ClientConnection) -> list[tuple[float, dict[str, Any]]]:
    """Each final with the time at which it came. An error raises TritoneError."""
    heard = []
    async for frame in connection:
        event = json.loads(frame)
        if event["type"] == "final":
            heard.append((time.monotonic(), event))
        elif event["type"] == "error":
            from_wire(event)
    return heard


async def transcribe(
    server: Server, audio: bytes, packet: float, live: bool, **options: object
) -> list[tuple[float, dict[str, Any]]]:
    """Each final with the seconds from the stream's start at which it came."""
    async with call(server, **options) as connection:
        began = time.monotonic()
        _, heard = await asyncio.gather(say(connection, audio, packet, live), finals(connection))
    return [(when - began, final) for when, final in heard]
