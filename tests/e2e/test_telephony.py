"""Recorded calls, sent as Twilio and Asterisk send them, reach a receiver as /v1/stream hears them.

With TRITONE_TEST_ALL_SPEECH=1 it is all of every call, and the receiver stays down for 30 s.
"""

import asyncio
import contextlib
import json
import os
import sys
import uuid
from dataclasses import dataclass
from subprocess import PIPE

import av
import httpx
import numpy as np
import pytest
from deepgram import AsyncDeepgramClient
from websockets.asyncio.client import connect

from perf.accuracy.telephone import to_mulaw
from tests.e2e.calls import call, metric, until
from tests.e2e.foreign import deepgram_environment
from tests.e2e.test_conversations import CALL, check_masked
from tests.support.audio import CLIP, CLIP_TEXT, plain
from tests.support.servers import Gateway, Node, free_ports
from tests.support.telephony import (
    DIGIT,
    PACKET,
    SECRET,
    STOP,
    Receiver,
    audiosocket_audio,
    audiosocket_start,
    twilio_media,
    twilio_start,
)

pytestmark = pytest.mark.thorough

ALL = os.environ.get("TRITONE_TEST_ALL_SPEECH") == "1"
PHONE_RATE = 8_000


@dataclass
class Leg:
    """One connection. Two rows of mu-law are Twilio's tracks, and one of PCM is AudioSocket's."""

    rows: np.ndarray
    expected: list | None = None

    async def learn(self, gateway):
        encoding = "mulaw" if len(self.rows) == 2 else "s16le"
        shape = {"encoding": encoding, "sample_rate": PHONE_RATE, "channels": len(self.rows)}
        options = {"split_channels": len(self.rows) == 2, "partials": False, "idle_ms": 0}
        async with call(gateway, **shape, **options) as caller:
            await caller.socket.send(self.rows.T.tobytes())
            self.expected = in_order(await caller.end())
        return self

    async def dial(self, gateway, tag, go_on=None, stops=True):
        """The second half only trickles until `go_on` is set."""
        async with self._connection(gateway, tag) as (send, frames):
            for number, frame in enumerate(frames + [STOP] * (stops and len(self.rows) == 2)):
                if go_on and not go_on.is_set() and number > len(frames) / 2:
                    await asyncio.sleep(0.1)
                await send(frame)

    async def check(self, receiver, tag):
        ready, *finals, done = await receiver.whole(tag, 240)
        assert ready["type"] == "ready" and any(each["text"] for each in finals)
        assert in_order(finals) == [each | {"tag": tag} for each in self.expected]
        seconds = pytest.approx(self.rows.shape[1] / PHONE_RATE, abs=0.001)
        assert done == {"type": "done", "duration": seconds, "tag": tag}

    @contextlib.asynccontextmanager
    async def _connection(self, gateway, tag):
        if len(self.rows) == 2:
            inbound, outbound = (row.tobytes() for row in self.rows)
            frames = twilio_start(["inbound", "outbound"], tag)
            address = f"{gateway.ws_url}/v1/twilio"
            async with connect(address, proxy=None, ping_interval=None, close_timeout=200) as line:
                yield line.send, frames + twilio_media(inbound=inbound, outbound=outbound)
        else:
            reader, writer = await asyncio.open_connection("127.0.0.1", gateway.audiosocket)
            frames = [audiosocket_start(tag), *audiosocket_audio(self.rows.tobytes())]
            yield lambda frame: asyncio.sleep(0, writer.write(frame)), frames
            writer.write_eof()
            await reader.read()
            writer.close()


def in_order(finals):
    return sorted(finals, key=lambda each: each["channel"])


def legs_of(path):
    with av.open(str(path)) as container:
        pcm = np.hstack([each.to_ndarray()[0] for each in container.decode(audio=0)])
    pcm = pcm[: None if ALL else 2 * 16 * PHONE_RATE]
    codec = av.CodecContext.create("pcm_mulaw", "w")
    codec.sample_rate, codec.layout, codec.format = PHONE_RATE, "mono", "s16"
    frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
    frame.sample_rate = PHONE_RATE
    mulaw = np.frombuffer(b"".join(map(bytes, codec.encode(frame))), np.uint8)
    return [Leg(mulaw.reshape(-1, 2).T), *(Leg(row[None]) for row in pcm.reshape(-1, 2).T)]


@contextlib.contextmanager
def gateway_of(node, *flags):
    audiosocket, receiver = free_ports(2)
    flags = [*flags, f"--triton={node.grpc}", f"--audiosocket-port={audiosocket}"]
    url = f"http://127.0.0.1:{receiver}/calls"
    flags += [f"--callback={url}", f"--allow-url={url}", f"--webhook-secret={SECRET}"]
    with Gateway(*flags, "--language=en", "--max-delay=600") as running:
        running.audiosocket, running.receiver = audiosocket, receiver
        yield running


@pytest.fixture(scope="module")
def gateway(server):
    with gateway_of(server) as running:
        yield running


@pytest.fixture(scope="module")
def legs(speech, gateway):
    paths = sorted((speech / "calls").glob("*.flac"))[: None if ALL else 1]
    return [asyncio.run(leg.learn(gateway)) for path in paths for leg in legs_of(path)]


def tagged(legs):
    return {str(uuid.uuid4()): leg for leg in legs}


async def test_a_call_gets_the_finals_of_a_native_stream(gateway, legs):
    async with Receiver(gateway.receiver) as receiver:
        for tag, leg in tagged(legs).items():
            await leg.dial(gateway, tag)
            await leg.check(receiver, tag)


async def test_also_after_a_hang_up_in_mid_word_while_the_receiver_is_down(gateway, legs):
    cut = []
    for leg in legs:
        words = [word for final in leg.expected for word in final["words"]]
        word = max(words[-8:], key=lambda each: each["end"] - each["start"])
        rows = leg.rows[:, : round((word["start"] + word["end"]) / 2 * PHONE_RATE)]
        cut.append(await Leg(rows).learn(gateway))
        assert "end" in [final["reason"] for final in cut[-1].expected]
    for tag, leg in (calls := tagged(cut)).items():
        await leg.dial(gateway, tag, stops=False)
    await until(lambda: metric(gateway, "tritone_callback_failures_total"))
    await asyncio.sleep(30 * ALL)
    async with Receiver(gateway.receiver) as receiver:
        for tag, leg in calls.items():
            await leg.check(receiver, tag)


async def test_also_through_a_killed_node(legs):
    """The node is started again, and the calls wait for it."""
    calls, go_on = tagged(legs), asyncio.Event()
    with Node("--max-streams=64") as node, gateway_of(node) as gateway:
        async with Receiver(gateway.receiver) as receiver, asyncio.TaskGroup() as tasks:
            for tag, leg in calls.items():
                tasks.create_task(leg.dial(gateway, tag, go_on))
            await until(lambda: all(map(receiver.of, calls)) and len(receiver.events) > len(calls))
            for process in node.tree[1:]:
                process.kill()
            go_on.set()
            for tag, leg in calls.items():
                await leg.check(receiver, tag)
        lines = [json.loads(each) for each in gateway.log.splitlines() if each.startswith("{")]
    resumed = {each["stream"] for each in lines if each["event"] == "stream resumed"}
    assert {each["tag"] for each in lines if "tag" in each and each["stream"] in resumed} == {
        *calls
    }


async def test_a_drain_lets_the_calls_of_every_worker_end(server, legs):
    calls, go_on = tagged(legs[:3] * 2), asyncio.Event()
    with gateway_of(server, "--workers=2", "--drain-seconds=3600") as gateway:
        async with Receiver(gateway.receiver) as receiver, asyncio.TaskGroup() as tasks:
            for tag, leg in calls.items():
                tasks.create_task(leg.dial(gateway, tag, go_on))
            await until(lambda: all(map(receiver.of, calls)))
            gateway.process.terminate()
            await until(lambda: gateway.log.count('"draining"') == 2)
            assert not any(receiver.of(tag, "done") for tag in calls)
            go_on.set()
            for tag, leg in calls.items():
                await leg.check(receiver, tag)
            assert await asyncio.to_thread(gateway.process.wait, 30) == 0


async def test_freeswitch_names_its_callback_in_the_address_and_closes_at_once(gateway, legs):
    leg, url = legs[1], f"http://127.0.0.1:{gateway.receiver}/calls"
    address = f"{gateway.ws_url}/v1/stream?sample_rate=8000&idle_ms=0&tag=a&callback={url}"
    async with Receiver(gateway.receiver) as receiver:
        async with connect(address, proxy=None, max_queue=None, close_timeout=200) as line:
            await line.send('{"caller": "+15555550100"}')
            for samples in np.split(leg.rows[0], range(PACKET, leg.rows.size, PACKET)):
                await line.send(samples.tobytes())
        await leg.check(receiver, "a")


async def test_deepgrams_client_names_a_callback_and_a_tag(gateway):
    client = AsyncDeepgramClient(api_key="any", environment=deepgram_environment(gateway))
    options = {"callback": f"http://127.0.0.1:{gateway.receiver}/calls", "tag": "a"}
    async with Receiver(gateway.receiver) as receiver:
        async with client.listen.v1.connect(model="nova-3", endpointing=1500, **options) as line:
            await line.send_media(CLIP.read_bytes())
        *results, last = await receiver.whole("a")
    said = " ".join(each["channel"]["alternatives"][0]["transcript"] for each in results)
    assert (plain(said), last["type"], last["tags"]) == (plain(CLIP_TEXT), "Metadata", ["a"])


async def test_the_example_prints_a_masked_call_and_refuses_a_forgery(gateway):
    program, url = (
        CLIP.parent / "callback_receiver.py",
        f"http://127.0.0.1:{gateway.receiver}/calls",
    )
    environment = os.environ | {"TRITONE_WEBHOOK_SECRET": SECRET}
    example = await asyncio.create_subprocess_exec(
        sys.executable, program, str(gateway.receiver), stdout=PIPE, env=environment
    )
    try:
        async with connect(f"{gateway.ws_url}/v1/twilio", proxy=None) as line:
            media = twilio_media(inbound=to_mulaw(CALL))
            for frame in [*twilio_start(redact="pci"), *media, DIGIT, STOP]:
                await line.send(frame)
        lines = []
        while not (lines and lines[-1].endswith("0 events lost")):
            lines.append((await asyncio.wait_for(example.stdout.readline(), 90)).decode().strip())
            assert lines[-1].startswith("CA1 ") and "pressed" not in lines[-1]
        assert httpx.post(url, json={"type": "done"}, trust_env=False).status_code == 401
    finally:
        example.terminate()
        await example.wait()
    check_masked([each.partition(": ")[2] for each in lines[:-1]])
