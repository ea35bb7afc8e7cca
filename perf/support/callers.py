"""What the gateway's measurements share: servers on free ports, and callers of /v1/stream."""

import asyncio
import json
import re
import time
import urllib.request
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

from perf.support.processes import CORES, ROOT, Server, tritone
from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import from_wire

TINY_TRANSDUCER = ROOT / "tests/models/zipformer"
BYTES_PER_SECOND = 2 * SAMPLE_RATE


class Refused(TritoneError):
    """An error in place of `ready`."""


def serving(*flags: str) -> AbstractContextManager[Server]:
    """`tritone serve` on all cores. Its own process is the gateway."""
    return tritone("serve", *flags, cores=len(CORES))


def metric(server: Server, name: str) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{server.said['url']}/metrics") as page:
        values = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page.read().decode(), re.M)
    return sum(map(float, values))


def clip(path: Path = ROOT / "examples/hello.flac") -> bytes:
    return to_s16le(read_audio(path))


@asynccontextmanager
async def call(server: Server, **options: object) -> AsyncIterator[ClientConnection]:
    """An admitted stream. A refusal raises Refused."""
    address = server.said["url"].replace("http", "ws", 1) + "/v1/stream"
    async with connect(address, ping_interval=None, proxy=None, open_timeout=60) as connection:
        await connection.send(json.dumps({"type": "start", **options}))
        if (answer := json.loads(await connection.recv()))["type"] == "error":
            raise Refused(answer["code"], answer["message"])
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
