"""A gateway with jobs within the test's own process, in front of a fake node."""

import asyncio
import contextlib
from functools import partial
from unittest import mock

import httpx
import numpy as np

from tests.support.audio import RATE
from tests.support.fake_node import spoken
from tritone_common.audio.wav import float_header
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.listeners.ports import take_port
from tritone_gateway.listeners.registry import listeners
from tritone_gateway.settings import Settings
from tritone_gateway.workers import worker

CARD = "4111 1111 1111 1111"
_SAID = {"w90": "my card number is", "w91": CARD, "w92": "I read that back:", "w93": "1111"}


def wav(samples):
    """They are [samples] or [samples, channels]."""
    return float_header((*samples.shape, 1)[1]) + samples.tobytes()


WORDS = wav(spoken(1, 2, 0, 3, 0))
PAYMENT = wav(spoken(1, 0, 0, 0, 0, 90, 91, 0, 0, 0, 0, 2, 0))
ONE, TWO = ({"Authorization": f"Bearer {key}"} for key in ("key-1", "key-2"))


def in_letters(event, samples, parameters):
    """For `FakeNode.events`: words without digits, and from 90 on the parts of a payment."""
    letters = str.maketrans("0123456789", "abcdefghij")
    words = event["text"].split()
    return [event | {"text": " ".join(_SAID.get(w.lower(), w.translate(letters)) for w in words)}]


def hold(node, word):
    """The node takes no audio with this word until the event is set."""
    released, infer = asyncio.Event(), node.infer

    async def holding(model, samples, parameters, timeout):
        if np.isclose(samples, word / 100).any():
            await released.wait()
        return await infer(model, samples, parameters, timeout)

    node.infer = holding
    return released


def seconds_heard(node):
    return sum(len(samples) for _, samples, _ in node.requests if samples.any()) / RATE


def files_of(folder, id="*"):
    return sorted(each.name for each in folder.glob(f"jobs/{id}/*"))


def stored_bytes(folder):
    """All but the audio."""
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != "audio")
    return b"".join(each.read_bytes() for each in files)


async def eventually(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (result := await r if asyncio.iscoroutine(r := condition()) else r):
            await asyncio.sleep(0.02)
    return result


class JobsClient(httpx.AsyncClient):
    async def submit(self, audio=None, headers=None, json=None, **query):
        reply = await self.post("/v1/jobs", content=audio, json=json, params=query, headers=headers)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    async def job(self, id, headers=None):
        return (await self.get(f"/v1/jobs/{id}", headers=headers)).json()

    async def until(self, id, *statuses, headers=None, seconds=30):
        async def reached():
            job = await self.job(id, headers)
            return job.get("status") in (statuses or ("done", "failed")) and job

        return await eventually(reached, seconds)

    async def transcript(self, id, headers=None, seconds=30):
        assert (job := await self.until(id, headers=headers, seconds=seconds))[
            "status"
        ] == "done", job
        return (await self.get(f"/v1/jobs/{id}/transcript", headers=headers)).json()


@contextlib.asynccontextmanager
async def gateway_of(node, folder, **settings):
    """Gives a client of it. Leaving the block is a drain."""

    async def resolve(host, port):
        return {"node:1"}

    settings = Settings(jobs_dir=folder, drain_seconds=0, **settings)
    with (
        mock.patch.object(
            worker, "Cluster", partial(Cluster, resolver=resolve, connect=lambda _: node)
        ),
        mock.patch.object(worker, "_collect_garbage_less"),
        take_port("127.0.0.1", 0, "--port", False) as port,
    ):
        own, stop = (
            worker.Worker(worker.WorkerConfig(settings, listeners(settings)), [port]),
            asyncio.Event(),
        )
        serving = asyncio.create_task(own.serve(stop))
        try:
            async with JobsClient(
                base_url=f"http://127.0.0.1:{port.getsockname()[1]}", timeout=30
            ) as http:
                await http.get("/healthz")
                yield http
        finally:
            stop.set()
            await serving
