"""Whether anything grows with the streams that have come and gone, or with a stream's length.

    python -m perf.endurance.churn

Many short connections, a third of them dropped abruptly, and then one very long stream sent as
fast as it is taken. Meanwhile direct gRPC callers abandon their sequences. It exits with 1 if
memory, /dev/shm, descriptors or slots are not flat after warm-up.
"""

import argparse
import asyncio
import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import uvloop

from perf.support.callers import (
    BYTES_PER_SECOND,
    TINY_TRANSDUCER,
    call,
    clip,
    finals,
    metric,
    say,
    serving,
)
from perf.support.processes import Server
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton

CALLERS = 16
ABANDONED = 8
ROUNDS = 5
SEQUENCE_EXPIRY_SECONDS = 60
TOLERATED_GROWTH = 1.05
SHM_STEPS_MB = 2.1  # Triton grows a region by 1 MiB whenever a batch is its largest yet


@dataclass(frozen=True)
class Usage:
    gateway_mb: float
    node_mb: float
    shm_mb: float
    descriptors: int
    slots: float


def usage(server: Server, after: str, *nodes: Server) -> Usage:
    """`server` is `tritone serve`, or a gateway of these `nodes`."""
    gateway, *node = tree = [process for each in (server, *nodes) for process in each.tree]
    paths = {Path(mapping.path) for process in node for mapping in process.memory_maps()}
    regions = [path for path in paths if path.is_relative_to("/dev/shm") and path.exists()]
    now = Usage(
        round(gateway.memory_info().rss / 1e6, 1),
        round(sum(process.memory_info().rss for process in node) / 1e6, 1),
        round(sum(path.stat().st_size for path in regions) / 1e6, 1),
        sum(process.num_fds() for process in tree),
        metric(server, "tritone_node_slots_taken"),
    )
    print(f"{after:>20}: {now}", flush=True)
    return now


async def short_calls(server: Server, speech: bytes, count: int, chance: random.Random) -> None:
    numbers = iter(range(count))

    async def caller() -> None:
        for number in numbers:
            audio = speech[: 2 * chance.randrange(BYTES_PER_SECOND)]
            async with call(server) as connection:
                if number % 3:
                    await asyncio.gather(say(connection, audio, 0.25, False), finals(connection))
                else:
                    await connection.send(audio)
                    await asyncio.sleep(chance.uniform(0, 0.05))
                    connection.transport.abort()

    await asyncio.gather(*(caller() for _ in range(CALLERS)))


async def long_stream(server: Server, speech: bytes, hours: float) -> list[Usage]:
    repeats = round(hours * 3600 * BYTES_PER_SECOND / len(speech) / ROUNDS)
    usages = []
    async with call(server, partials=False) as connection:
        listening = asyncio.create_task(finals(connection))
        for number in range(1, ROUNDS + 1):
            for _ in range(repeats):
                await connection.send(speech)
            usages.append(usage(server, f"{hours * number / ROUNDS:.1f} hours"))
        await connection.send('{"type": "end"}')
        heard = await listening
    seconds = ROUNDS * repeats * len(speech) / BYTES_PER_SECOND
    print(f"{len(heard)} finals; the last ends at {heard[-1][1]['end']} s of {seconds:.3f} s")
    return usages


async def abandon_sequences(server: Server) -> None:
    triton = Triton(server.said["grpc"])
    for _ in range(ABANDONED):
        await NodeSequence(triton).send(start=Options())
    await triton.close()


def is_flat(usages: list[Usage]) -> bool:
    """The first two rounds are the warm-up."""
    warm, last = vars(usages[1]), vars(usages[-1])
    limits = {name: warm[name] * TOLERATED_GROWTH for name in warm}
    limits["shm_mb"] += SHM_STEPS_MB
    return all(last[name] <= limits[name] for name in limits)


async def run(server: Server, connections: int, hours: float) -> bool:
    speech, chance = clip(), random.Random(0)
    usage(server, "start")
    await abandon_sequences(server)
    expired = time.monotonic() + SEQUENCE_EXPIRY_SECONDS + 10
    after_calls = []
    for number in range(1, ROUNDS + 1):
        await short_calls(server, speech, connections // ROUNDS, chance)
        await asyncio.sleep(1)
        after_calls.append(usage(server, f"{connections * number // ROUNDS} connections"))
    during_stream = await long_stream(server, speech, hours)
    await asyncio.sleep(max(2, expired - time.monotonic()))
    all_freed = usage(server, "the end").slots == 0
    return is_flat(after_calls) and is_flat(during_stream) and all_freed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=5000)
    parser.add_argument("--hours", type=float, default=8)
    arguments = parser.parse_args()
    with serving(f"--model={TINY_TRANSDUCER}") as server:
        flat = uvloop.run(run(server, arguments.connections, arguments.hours))
    print("flat" if flat else "NOT FLAT")
    sys.exit(not flat)


if __name__ == "__main__":
    main()
