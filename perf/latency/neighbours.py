"""How long a live stream waits for `finalized` beside callers who ask for all that they may.

    python -m perf.latency.neighbours [--seconds N] [flags of tritone serve]

The stream speaks without a pause and sends `finalize` every second. Meanwhile /readyz is polled.
"""

import argparse
import asyncio
import io
import json
import time
import wave
from collections.abc import Coroutine, Sequence
from typing import Any

import httpx
import numpy as np
import uvloop
from more_itertools import sliced

from perf.support import crowds
from perf.support.callers import BYTES_PER_SECOND, call, clip, metric, serving
from perf.support.processes import Server
from tritone_common.audio import SAMPLE_RATE

PACKETS_A_SECOND = 50
UPLOAD_REPEATS = 15  # of the clip: two minutes


async def waits_for_finalized(server: Server, seconds: int) -> list[float]:
    asked: list[float] = []
    audio = (clip() * seconds)[: seconds * BYTES_PER_SECOND]

    async def speak() -> None:
        began = time.monotonic()
        for number, packet in enumerate(sliced(audio, BYTES_PER_SECOND // PACKETS_A_SECOND), 1):
            await asyncio.sleep(began + number / PACKETS_A_SECOND - time.monotonic())
            await connection.send(packet)
            if number % PACKETS_A_SECOND == 0:
                asked.append(time.monotonic())
                await connection.send('{"type": "finalize"}')
        await connection.send('{"type": "end"}')

    async def listen() -> list[float]:
        kinds = (json.loads(frame)["type"] async for frame in connection)
        return [time.monotonic() async for kind in kinds if kind == "finalized"]

    async with call(server, language="en") as connection:
        _, answered = await asyncio.gather(speak(), listen())
    return [answer - question for question, answer in zip(asked, answered, strict=True)]


async def poll_readiness(server: Server, statuses: list[int]) -> None:
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        while True:
            statuses.append((await http.get(f"{server.said['url']}/readyz")).status_code)
            await asyncio.sleep(0.5)


async def beside(
    server: Server, name: str, crowd: Sequence[Coroutine[Any, Any, object]], seconds: int
) -> None:
    statuses: list[int] = []
    async with asyncio.TaskGroup() as group:
        own = group.create_task(waits_for_finalized(server, seconds))
        await asyncio.sleep(0.5)
        others = [group.create_task(each) for each in (*crowd, poll_readiness(server, statuses))]
        waits = await own
        for task in others:
            task.cancel()
    p50, p95 = np.percentile(waits, [50, 95])
    print(
        f"{name}: {p50:.2f} s (p50), {p95:.2f} s (p95), {max(waits):.2f} s at most; "
        f"/readyz was 200 in {statuses.count(200)} of {len(statuses)} polls",
        flush=True,
    )
    while metric(server, "tritone_node_slots_taken"):
        await asyncio.sleep(1)
    await asyncio.sleep(3)


async def keep_uploading(server: Server, file: bytes) -> None:
    while True:
        await crowds.upload(server, file)


def as_wav(audio: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes(audio)
    return file.getvalue()


async def run(server: Server, seconds: int) -> None:
    file, lists = as_wav(clip() * UPLOAD_REPEATS), list(map(crowds.longest_list, range(4)))
    await beside(server, "Alone", [], seconds)
    reconnecting = [crowds.reconnect_with(server, each) for each in lists]
    await beside(server, "Four callers who reconnect with 5,000 hotwords", reconnecting, seconds)
    await beside(server, "Beam 16", [crowds.speak_with(server, clip(), beam_size=16)], seconds)
    boosted = [{"phrase": each, "boost": 10} for each in lists[0]]
    both = crowds.speak_with(server, clip(), beam_size=16, hotwords=boosted)
    await beside(server, "Beam 16 with 5,000 hotwords at boost 10", [both], seconds)
    uploads = [keep_uploading(server, file) for _ in range(40)]
    await beside(server, "Forty uploads", uploads, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    arguments, flags = parser.parse_known_args()
    with serving(*flags) as server:
        uvloop.run(run(server, arguments.seconds))


if __name__ == "__main__":
    main()
