"""What the gateway alone costs: CPU for each stream-second, and memory for each open stream.

    python -m perf.cost.gateway

The node runs the tiny transducer stand-in, which answers every 320 ms as a real one does.
"""

import argparse
import asyncio
import resource
import time
from contextlib import AsyncExitStack

import uvloop

from perf.support.callers import BYTES_PER_SECOND, TINY_TRANSDUCER, call, clip, finals, say, serving
from perf.support.processes import Server

PACKET_SECONDS = 0.02


def cpu_seconds(server: Server) -> float:
    return sum(server.process.cpu_times()[:2])


async def measure(server: Server, name: str, streams: int, audio: bytes, hold: float = 0) -> None:
    """Each stream says nothing for `hold` seconds, and then its audio at real-time pace."""
    memory = server.process.memory_info().rss
    async with AsyncExitStack() as stack:
        connections = [await stack.enter_async_context(call(server)) for _ in range(streams)]

        async def speak(index: int) -> None:
            await asyncio.sleep(hold + index / streams)  # so that no two are in step
            await say(connections[index], audio, PACKET_SECONDS, live=True)

        began, cpu = time.monotonic(), cpu_seconds(server)
        running = asyncio.gather(*map(speak, range(streams)), *map(finals, connections))
        seconds = hold + len(audio) / BYTES_PER_SECOND
        await asyncio.sleep(seconds)
        grown = server.process.memory_info().rss - memory
        await running
        cpu, late = cpu_seconds(server) - cpu, time.monotonic() - began - seconds - 1
    done = sum(connection.close_code == 1000 for connection in connections)
    print(
        f"{streams} {name}: {1000 * cpu / streams / seconds:.2f} ms of CPU per stream-second, "
        f"{grown / streams / 1024:.0f} KiB each; {done} done, the last {late:.1f} s after its end",
        flush=True,
    )


async def run(server: Server, arguments: argparse.Namespace) -> None:
    size = arguments.seconds * BYTES_PER_SECOND
    speech = (clip() * arguments.seconds)[:size]
    for streams in arguments.speaking:
        await measure(server, "speaking", streams, speech)
    for streams in arguments.silent:
        await measure(server, "sending silence", streams, bytes(size))
    for streams in arguments.paused:
        await measure(server, "sending nothing", streams, b"", hold=25)  # past a keep-alive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speaking", type=int, nargs="*", default=[10, 50, 100], metavar="STREAMS")
    parser.add_argument("--silent", type=int, nargs="*", default=[200], metavar="STREAMS")
    parser.add_argument("--paused", type=int, nargs="*", default=[1000], metavar="STREAMS")
    parser.add_argument("--seconds", type=int, default=15, help="of audio in each stream")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    slots = max(arguments.speaking + arguments.silent + arguments.paused)
    with serving(f"--model={TINY_TRANSDUCER}", f"--max-streams={slots}") as server:
        uvloop.run(run(server, arguments))


if __name__ == "__main__":
    main()
