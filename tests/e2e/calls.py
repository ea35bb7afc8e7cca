"""A caller of /v1/stream that sees the frames as they are."""

import asyncio
import contextlib
import json
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support.audio import RATE, pcm16, plain

PATIENCE = 90  # seconds; other tests may be keeping the machine busy


class Call:
    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self._listener = asyncio.create_task(self._listen())

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def say(self, samples, packet=1.0, speed=None):
        """Send as fast as possible, or at `speed` times real time, until the server closes."""
        step, began = round(packet * RATE), time.monotonic()
        with contextlib.suppress(ConnectionClosed):
            for first in range(0, len(samples), step):
                if speed:
                    await asyncio.sleep(began + first / RATE / speed - time.monotonic())
                await self.socket.send(pcm16(samples[first : first + step]))

    async def end(self):
        await self.send("end")
        await self.closed()
        assert (self.events[-1]["type"], self.socket.close_code) == ("done", 1000), self.events[-1]
        return self.of("final")

    async def closed(self):
        """It waits for as long as events keep coming."""
        seen = None
        while seen != (seen := len(self.events)) and not self._listener.done():
            await asyncio.wait([self._listener], timeout=PATIENCE)
        await asyncio.wait_for(self._listener, 0)
        return self.socket.close_code

    async def next(self, kind, count=1):
        """Wait until there are `count` events of this kind, and return the last of them."""
        await until(lambda: len(self.of(kind)) >= count or self._listener.done())
        assert len(self.of(kind)) >= count, self.events[-1:]
        return self.of(kind)[count - 1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    async def _listen(self):
        with contextlib.suppress(ConnectionClosed):
            async for frame in self.socket:
                self.events.append(json.loads(frame))


@contextlib.asynccontextmanager
async def call(server, connection=None, **options):
    """Yields once the server has answered `start`, with `ready` or with an error."""
    address = f"{server.ws_url}/v1/stream"
    async with connect(address, ping_interval=None, proxy=None, **(connection or {})) as socket:
        caller = Call(socket)
        await caller.send("start", **options)
        await until(lambda: caller.events)
        yield caller


async def finals_of(server, samples, packet=1.0, speed=None, **options):
    async with call(server, **options) as caller:
        await caller.say(samples, packet, speed)
        return await caller.end()


async def until(condition, seconds=PATIENCE):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.02)


def words(finals):
    return plain(" ".join(final["text"] for final in finals))


def is_ready(server):
    return httpx.get(f"{server.url}/readyz", trust_env=False, verify=False).status_code == 200


def samples_of(url):
    page = httpx.get(f"{url}/metrics", trust_env=False, verify=False).text
    return [sample for family in text_string_to_metric_families(page) for sample in family.samples]


def metric(server, name, **labels):
    """The sum of a metric's samples that have these labels."""
    return sum(
        sample.value
        for sample in samples_of(server.url)
        if sample.name == name and labels.items() <= sample.labels.items()
    )
