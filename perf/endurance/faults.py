"""Whether words are lost or doubled, or anything grows, while nodes and the gateway are disturbed.

    python -m perf.endurance.faults [--minutes N] [--seed N] [flags of tritone node]

A gateway has two nodes. One is only ever frozen, so that a leak would show in it. The other is
also killed and drained. Each call's text must equal that of the same call before the first fault.
It exits with 1 if one does not, if a process outlives its node, or if usage is not flat.
"""

import argparse
import asyncio
import random
import socket
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial

import numpy as np
import psutil
import uvloop
from more_itertools import sliced

from perf.endurance.churn import ROUNDS, SEQUENCE_EXPIRY_SECONDS, Usage, is_flat, usage
from perf.endurance.disturbed_servers import DisturbedNode, frozen
from perf.support import crowds
from perf.support.callers import Refused, call, clip, finals, metric, transcribe
from perf.support.processes import CORES, ROOT, Server, running
from tritone_common.protocol.errors import TritoneError
from tritone_common.session.triton import Triton

CALLERS = 4
IDLE_CONNECTIONS = 1000
DESCRIPTORS = 256  # of the gateway
FILE = (ROOT / "examples/hello.flac").read_bytes()
SPEECH = clip()

Call = Callable[[], Awaitable[object]]


async def live(gateway: Server, audio: bytes, **options: object) -> object:
    heard = await transcribe(gateway, audio, 0.04, True, language="en", **options)
    return sorted((final["channel"], final["segment"], final["text"]) for _, final in heard)


async def live_flac(gateway: Server) -> object:
    async with call(gateway, encoding="auto", language="en") as connection:
        for packet in sliced(FILE, len(FILE) // 80):
            await connection.send(packet)
            await asyncio.sleep(0.1)
        await connection.send('{"type": "end"}')
        return [final["text"] for _, final in await finals(connection)]


async def uploads(gateway: Server) -> object:
    return await asyncio.gather(*(crowds.upload(gateway, FILE, language="en") for _ in range(8)))


def calls(gateway: Server) -> dict[str, Call]:
    samples = np.frombuffer(SPEECH, np.int16)
    stereo = np.stack([samples, np.roll(samples, len(samples) // 2)], axis=1).tobytes()
    return {
        "live": partial(live, gateway, SPEECH * 3),
        "split channels": partial(live, gateway, stereo, channels=2, split_channels=True),
        "beam 16": partial(live, gateway, SPEECH, beam_size=16),
        "5,000 hotwords": partial(live, gateway, SPEECH, hotwords=crowds.longest_list(0)),
        "live FLAC": partial(live_flac, gateway),
        "eight uploads": partial(uploads, gateway),
    }


class Soak:
    """`counts` holds the calls and faults by name, and `wrong` what went amiss."""

    def __init__(self, gateway: Server, spared: DisturbedNode, other: DisturbedNode, seed: int):
        self._gateway, self._spared, self._other = gateway, spared, other
        self._seed, self._calls = seed, calls(gateway)
        self._faults = self._shuffled_faults()
        self._expected: dict[str, object] = {}
        self.counts = Counter[str]()
        self.wrong: list[str] = []

    async def run(self, seconds: float) -> list[Usage]:
        for name, make in self._calls.items():
            self._expected[name] = await make()
        usages = []
        for number in range(1, ROUNDS + 1):
            await self._round(number, time.monotonic() + seconds / ROUNDS)
            # A frozen node keeps the sequences that left it until they expire.
            deadline = time.monotonic() + SEQUENCE_EXPIRY_SECONDS + 15
            while metric(self._gateway, "tritone_node_slots_taken") and time.monotonic() < deadline:
                await asyncio.sleep(1)
            usages.append(usage(self._gateway, f"round {number}", self._spared.server))
        return usages

    async def _round(self, number: int, deadline: float) -> None:
        async with asyncio.TaskGroup() as group:
            for caller in range(CALLERS):
                chance = random.Random(f"{self._seed} {number} {caller}")
                group.create_task(self._keep_calling(chance, deadline))
            while time.monotonic() < deadline:
                await asyncio.sleep(4)
                name, fault = next(self._faults)
                await fault()
                self.counts[name] += 1
                while metric(self._gateway, "tritone_node_ready") < 2:
                    await asyncio.sleep(0.5)

    async def _keep_calling(self, chance: random.Random, deadline: float) -> None:
        while time.monotonic() < deadline:
            name = chance.choice(list(self._calls))
            try:
                heard = await self._calls[name]()
            except Refused:
                self.counts["refused at the start"] += 1
                await asyncio.sleep(1)
                continue
            except TritoneError as error:
                heard = error
            self.counts[name] += 1
            if heard != self._expected[name]:
                self.wrong.append(f"{name}: {heard!r}, not {self._expected[name]!r}")

    def _shuffled_faults(self) -> Iterator[tuple[str, Call]]:
        faults: dict[str, Call] = {
            "kill -9 of a node": self._other.kill,
            "kill -9 of Triton": self._other.kill_triton,
            "drain": self._drain,
            "frozen node": partial(self._freeze, lambda: self._spared.server.tree, 6),
            "frozen gateway": partial(self._freeze, lambda: [self._gateway.process], 2.5),
            "idle connections": self._flood,
            "reconnecting with hotwords": self._reconnect,
        }
        chance = random.Random(self._seed)
        while True:
            yield from chance.sample(list(faults.items()), len(faults))

    async def _freeze(self, processes: Callable[[], list[psutil.Process]], seconds: float) -> None:
        with frozen(processes()):
            await asyncio.sleep(seconds)

    async def _drain(self) -> None:
        """With calls of `offline_asr` in flight, each of which must be answered."""
        samples = np.frombuffer(SPEECH * 3, np.int16) / np.float32(32768)
        triton = Triton(self._other.address)
        await triton.is_silent(10)  # connects
        asking = (triton.infer("offline_asr", samples, {}, None) for _ in range(3))
        answers = asyncio.gather(*asking, return_exceptions=True)
        for _ in range(10):  # one long sleep could pass while this busy loop had sent nothing
            await asyncio.sleep(0.1)
        await self._other.drain()
        self.wrong += [f"drain: {each!r}" for each in await answers if not isinstance(each, list)]
        await triton.close()

    async def _flood(self) -> None:
        host, port = self._gateway.said["url"].removeprefix("http://").split(":")
        with ExitStack() as held:
            for _ in range(IDLE_CONNECTIONS):
                held.enter_context(socket.create_connection((host, int(port))))
                await asyncio.sleep(0.002)
            await asyncio.sleep(3)

    async def _reconnect(self) -> None:
        lists = await asyncio.to_thread(list, map(crowds.longest_list, range(4)))
        callers = (crowds.reconnect_with(self._gateway, each) for each in lists)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*callers), 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments, flags = parser.parse_known_args()
    flags = [
        "--model=openai/whisper-tiny",
        "--instances=1",
        "--threads=1",
        "--drain-seconds=30",
        *flags,
    ]
    with ExitStack() as stack:
        nodes = [stack.enter_context(closing(DisturbedNode(flags))) for _ in range(2)]
        for node in nodes:
            node.start()
        line = ["prlimit", f"--nofile={DESCRIPTORS}", sys.executable, "-m", "tritone", "gateway"]
        line += ["--port=0", *(f"--triton={node.address}" for node in nodes)]
        gateway = stack.enter_context(running(line, r"Ready on (?P<url>\S+)\n", len(CORES)))
        soak = Soak(gateway, nodes[0], nodes[1], arguments.seed)
        usages = uvloop.run(soak.run(arguments.minutes * 60))
        soak.counts["failovers"] = round(metric(gateway, "tritone_failovers_total"))
    flat, leftovers = is_flat(usages) and not usages[-1].slots, nodes[1].leftovers
    print(*(f"{count:5} {name}" for name, count in sorted(soak.counts.items())), sep="\n")
    print(*soak.wrong, sep="\n")
    print(f"{len(soak.wrong)} wrong, {leftovers} processes left, {'flat' if flat else 'NOT FLAT'}")
    sys.exit(bool(soak.wrong or leftovers or not flat))


if __name__ == "__main__":
    main()
