"""What a long upload does to live streams, and how fast a full server refuses another.

    python -m perf.latency.live_under_load SPEECH [flags of tritone serve]

SPEECH is a folder of FLAC files. The same live streams run twice, the second time beside one
hour of speech sent as fast as it is taken. Latency is from the end of speech to its final, so
it includes the 0.6 s of silence that makes an endpoint.
"""

import argparse
import asyncio
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import numpy as np
import uvloop

from perf.support.callers import BYTES_PER_SECOND, call, clip, metric, serving, transcribe
from perf.support.processes import Server
from tritone_common.protocol.errors import TritoneError

PAUSE = bytes(BYTES_PER_SECOND * 8 // 10)
LONGEST_TURN_SECONDS = 5
REFUSALS = 20


def conversations(clips: list[bytes], count: int, seconds: int) -> list[bytes]:
    """Short turns, so that a run has many finals."""
    turns = [each for each in clips if len(each) < LONGEST_TURN_SECONDS * BYTES_PER_SECOND]
    talks = [PAUSE.join(turns[first::count] * seconds) for first in range(count)]
    return [talk[: seconds * BYTES_PER_SECOND] for talk in talks]


async def live_p95(server: Server, name: str, talks: list[bytes]) -> float:
    streams = await asyncio.gather(*(transcribe(server, talk, 0.02, live=True) for talk in talks))
    finals = [each for stream in streams for each in stream if each[1]["reason"] == "endpoint"]
    p50, p95 = np.percentile([when - final["end"] for when, final in finals], [50, 95])
    print(f"{name}: {len(finals)} finals after {p50:.3f} s (p50) and {p95:.3f} s (p95)")
    return float(p95)


async def time_refusals(server: Server) -> None:
    waits: list[float] = []
    async with AsyncExitStack() as admitted:
        while len(waits) < REFUSALS:
            began = time.monotonic()
            try:
                await admitted.enter_async_context(call(server))
            except TritoneError:
                waits.append(time.monotonic() - began)
    print(
        f"The slowest of {REFUSALS} refusals took {max(waits) * 1000:.0f} ms, connecting included"
    )


async def run(server: Server, speech: Path, streams: int, seconds: int) -> None:
    clips = [clip(path) for path in sorted(speech.glob("*.flac"))]
    talks = conversations(clips, streams, seconds)
    recordings, size = b"".join(clips), 3600 * BYTES_PER_SECOND
    hour = (recordings * (size // len(recordings) + 1))[:size]
    alone = await live_p95(server, "Alone", talks)

    taken, began = metric(server, "tritone_audio_seconds_total"), time.monotonic()
    upload = asyncio.create_task(
        transcribe(server, hour, 1, live=False, partials=False, endpoint_ms=2000)
    )
    beside = await live_p95(server, "Beside the upload", talks)
    taken = metric(server, "tritone_audio_seconds_total") - taken - streams * seconds
    print(
        f"p95 rose by {beside / alone - 1:.0%}. The upload ran at "
        f"{taken / (time.monotonic() - began):.0f} times real time"
        f"{', and ended early' if upload.done() else ''}"
    )
    await time_refusals(server)
    upload.cancel()
    with suppress(asyncio.CancelledError):
        await upload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=40)
    arguments, flags = parser.parse_known_args()
    with serving(*flags) as server:
        uvloop.run(run(server, arguments.speech, arguments.streams, arguments.seconds))


if __name__ == "__main__":
    main()
