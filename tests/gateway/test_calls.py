"""Calls whose text goes to a callback: in virtual time, and then over a worker's own sockets."""

import asyncio
import contextlib
import json
import socket
import struct
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode

from tests.support.audio import pcm16
from tests.support.fake_node import FakeNode, service_of, spoken
from tests.support.telephony import (
    DIGIT,
    SECRET,
    STOP,
    Receiver,
    audiosocket_audio,
    audiosocket_start,
    packet,
    twilio_media,
    twilio_start,
)
from tests.support.virtual_time import in_virtual_time
from tritone_common.session.interface import now
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.dialects.audiosocket import AudioSocket, Packet
from tritone_gateway.dialects.interface import Close, Fields
from tritone_gateway.dialects.native.stream import NativeDialect
from tritone_gateway.dialects.twilio import Twilio
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.frames import Closed
from tritone_gateway.listeners.ports import take_port
from tritone_gateway.listeners.registry import listeners
from tritone_gateway.settings import Settings
from tritone_gateway.workers import worker

BOTH, HOOK = ("inbound", "outbound"), "http://crm.test/hooks"
UUID = "00000000-0000-0000-0000-000000000000"
WORD, PAUSE = b"\x90" * 4_000, b"\xff" * 4_000  # half a second of mu-law; a fake node hears w49
HANG_UP = object()


class Line:
    """Its frames come in turn. A number is a wait, and a function is called."""

    def __init__(self, *frames):
        self.frames, self.sent, self._is_gone = list(frames), [], False
        self._next = 0

    async def receive(self, may_wait=False):
        await asyncio.sleep(self._next - now())
        while self.frames:
            if (frame := self.frames.pop(0)) is HANG_UP:
                self._is_gone = True
            elif isinstance(frame, int):
                self._next = now() + frame
                await asyncio.sleep(frame)
            elif callable(frame):
                frame()
            else:
                return frame
        if self._is_gone:
            raise Closed
        return await asyncio.Future()

    async def send(self, reply):
        if self._is_gone:
            raise Closed
        self.sent.append(reply)


@contextlib.asynccontextmanager
async def exchange(*nodes, answer=lambda: 200, **settings):
    """A service whose callbacks end in `service.posted`. It drains when the block ends."""

    async def post(url, id, body):
        await asyncio.sleep(0.01)
        if (status := answer()) == 200:
            service.posted.append(json.loads(body))
        return status

    settings = {"callback": HOOK, "allowed_urls": (HOOK,)} | settings
    async with service_of(*nodes or [FakeNode()], **settings) as service:
        service.callbacks.post, service.posted = post, []
        yield service
        await service.drain()


async def posted(dialect, *frames, nodes=(), **settings):
    async with exchange(*nodes, **settings) as service:
        await Connection(Line(*frames), dialect, service).run()
    return service.posted


def twilio(*frames, **settings):
    return posted(Twilio(Fields()), *frames, **settings)


def heard(events):
    """Each word's channel and its start, to a tenth of a second."""
    finals = (each for each in events if each["type"] == "final" and "w49" in each["text"])
    return sorted((each["channel"], round(each["start"], 1)) for each in finals)


def kinds(events):
    return [each["type"] for each in events]


@pytest.mark.parametrize("ending", [[STOP], [STOP, HANG_UP], [HANG_UP], [STOP, STOP]])
@in_virtual_time
async def test_tracks_stay_in_step_and_any_ending_delivers_the_last_word(ending):
    media = twilio_media(inbound=WORD + PAUSE) + twilio_media(3_000, outbound=WORD)
    events = await twilio(*twilio_start(BOTH), *media, *ending)
    assert heard(events) == [(0, 0), (1, 3)]
    assert (kinds(events)[0], events[-1]) == (
        "ready",
        {"type": "done", "duration": 3.5, "tag": "CA1"},
    )
    assert "partial" not in kinds(events)


@in_virtual_time
async def test_a_lone_outbound_track_is_channel_1():
    events = await twilio(*twilio_start(["outbound"]), *twilio_media(outbound=WORD), STOP)
    assert heard(events) == [(1, 0)]


@in_virtual_time
async def test_custom_parameters_are_options_and_others_are_reported():
    given = {"tag": "17", "partials": "True", "endpoint_ms": "700", "hotwords": "a b, c"}
    given |= {"replace": "x:y", "redact": "", "from": "+1555", "channels": "2"}
    events = await twilio(*twilio_start(**given), *twilio_media(inbound=WORD), 1, STOP)
    assert {each["tag"] for each in events} == {"17"} and "partial" in kinds(events)
    settings = events[0]["settings"]
    assert (settings["endpoint_ms"], settings["replace"]) == (700, [["x", "y"]])
    assert [each["phrase"] for each in settings["hotwords"]] == ["a b", "c"]
    assert events[0]["unsupported"] == ["from", "channels"]


@pytest.mark.parametrize("mistake", ['{"event": "media", "media": {"payload": "?"}}', b"", "{"])
@in_virtual_time
async def test_a_mistake_follows_the_words_before_it_even_after_a_hang_up(mistake):
    events = await twilio(*twilio_start(BOTH), *twilio_media(inbound=WORD), mistake, HANG_UP)
    assert (heard(events), events[-1]["code"]) == ([(0, 0)], "invalid_argument")


@pytest.mark.parametrize(
    ("parameters", "node", "code"),
    [({"itn": "maybe"}, {}, "invalid_argument"), ({}, {"max_streams": 1}, "overloaded")],
)
@in_virtual_time
async def test_the_callback_hears_of_a_call_that_is_refused(parameters, node, code):
    [event] = await twilio(*twilio_start(BOTH, **parameters), nodes=[FakeNode(**node)])
    assert (event["code"], event["tag"]) == (code, "CA1")


@in_virtual_time
async def test_so_it_does_of_one_whose_key_is_at_its_limit(tmp_path):
    (keys := tmp_path / "keys").write_text("tenant one 1")
    async with exchange(api_keys_file=keys) as service:
        with service.waiting("tenant"):
            line = Line(*twilio_start(api_key="one"))
            await Connection(line, Twilio(Fields()), service, awaits_key=True).run()
    assert [(each["code"], each["tag"]) for each in service.posted] == [("overloaded", "CA1")]


@pytest.mark.parametrize(
    ("parameters", "settings", "reason"),
    [
        ({}, {"callback": None}, "start the gateway with --callback, or name a callback"),
        ({"callback": f"{HOOK}2"}, {}, "--allow-url"),
        ({}, {"api_keys": ("one",)}, "an API key is required"),
        ({"api_key": "two", "callback": HOOK}, {"api_keys": ("one",)}, "not valid"),
    ],
)
@in_virtual_time
async def test_a_stranger_or_a_call_with_nowhere_to_go_posts_nothing(parameters, settings, reason):
    line = Line(*twilio_start(**parameters))
    async with exchange(**settings) as service:
        awaits_key = service.settings.asks_for_keys
        await Connection(line, Twilio(Fields()), service, awaits_key=awaits_key).run()
    [close] = line.sent
    assert (close.code, service.posted) == (1008, []) and reason in close.reason[:123]


@pytest.mark.parametrize("who", ["nobody", "caller", "gateway", "node"])
@in_virtual_time
async def test_keypad_digits_are_told_only_if_nothing_is_masked(who):
    node = FakeNode()
    node.settings = {"redact": ["pci"]} if who == "node" else {}
    setup = {"nodes": [node], "redact": ("pci",) * (who == "gateway")}
    start = twilio_start(redact="ssn" * (who == "caller"))
    events = await twilio(*start, *twilio_media(1_000, inbound=PAUSE[:160]), DIGIT, STOP, **setup)
    if who != "caller":
        packets = [Packet(1, bytes(16)), Packet(3, b"#"), Packet(0x10, bytes(32_000))]
        events += await posted(AudioSocket(), *packets, Packet(3, b"7"), Packet(0), **setup)
    told = [(each["digit"], each["time"]) for each in events if each["type"] == "dtmf"]
    assert told == ([("7", 1), ("#", 0), ("7", 2)] if who == "nobody" else [])
    assert kinds(events)[-1] == "done"


@in_virtual_time
async def test_a_drain_hears_what_waits_for_the_other_track_and_waits_for_the_receiver():
    line = Line(*twilio_start(BOTH), *twilio_media(inbound=WORD[:3_200]))
    async with exchange(answer=lambda: 200 if now() > 30 else 503, drain_seconds=0) as service:
        call = asyncio.create_task(Connection(line, Twilio(Fields()), service).run())
        await asyncio.sleep(0.2)
    await call
    assert (heard(service.posted), service.posted[-1]["code"]) == ([(0, 0)], "shutting_down")


@in_virtual_time
async def test_a_line_that_falls_quiet_keeps_its_last_word_whole():
    events = await twilio(*twilio_start(BOTH), *twilio_media(inbound=WORD * 2), 5, STOP)
    assert [each["reason"] for each in events if "w49" in each.get("text", "")] == ["idle"]


@in_virtual_time
async def test_a_lost_node_and_a_receiver_that_is_down_for_30_seconds_change_nothing():
    media, nodes = (
        twilio_media(inbound=WORD + PAUSE + WORD, outbound=PAUSE + WORD),
        [FakeNode(), FakeNode()],
    )
    start = twilio_start(BOTH, idle_ms="0")
    expected = await twilio(*start, *media, STOP)
    kill, back = partial(setattr, nodes[0], "state", "dead"), now() + 30
    line = Line(*start, *media[:70], 1, kill, *media[70:], STOP)
    async with exchange(*nodes, answer=lambda: 200 if now() > back else 503) as service:
        await Connection(line, Twilio(Fields()), service).run()
        assert now() < back - 20 and line.sent == [Close()]  # the call did not wait for it
    assert nodes[0].starts and nodes[1].starts == 2
    assert heard(service.posted) == heard(expected) == [(0, 0), (0, 1), (1, 0.5)]
    assert sorted(map(str, service.posted[1:])) == sorted(map(str, expected[1:]))


@pytest.mark.parametrize("partials", [{}, {"partials": True}])
@in_virtual_time
async def test_a_native_streams_callback_gets_the_same_events_but_partials_only_if_asked(partials):
    start = json.dumps({"type": "start", "callback": HOOK, **partials})
    line = Line(start, pcm16(spoken(1)), 1, '{"type": "end"}')
    async with exchange() as service:
        await Connection(line, NativeDialect(), service).run()
    sent = [json.loads(each) for each in line.sent[:-1]]
    assert kinds(sent) == ["ready", "partial", "final", "done"]
    wanted = [each for each in sent if partials or each["type"] != "partial"]
    assert service.posted == [each | {"tag": sent[0]["id"]} for each in wanted]


@pytest.mark.parametrize(
    ("query", "metadata", "unsupported"),
    [
        ({"sample_rate": "16000", "tag": "a"}, "call 17", ["metadata"]),
        ({"sample_rate": "16000", "tag": "a"}, '{"type": "call", "from": "+1555"}', ["from"]),
        ({}, '{"sample_rate": 16000, "tag": "a", "from": "+1555"}', ["from"]),
    ],
)
@in_virtual_time
async def test_freeswitchs_text_frames_are_metadata(query, metadata, unsupported):
    dialect = NativeDialect(Fields([*query.items(), ("callback", HOOK)]))
    ready, final, done = await posted(dialect, metadata, pcm16(spoken(1)), "bye", HANG_UP)
    assert (ready["unsupported"], ready["settings"]["tag"]) == (unsupported, "a")
    assert (final["text"], done["type"], done["tag"]) == ("w1", "done", "a")


@in_virtual_time
async def test_but_the_rate_is_never_guessed():
    async with exchange() as service:
        await Connection(line := Line('{"from": "+1555"}'), NativeDialect(), service).run()
    assert "sample_rate" in json.loads(line.sent[0])["message"]


@pytest.fixture
async def gateway(monkeypatch):
    """A worker with a key, and its receiver."""

    async def resolve(host, port):
        return {"node:1"}

    node, stop = FakeNode(), asyncio.Event()
    cluster = partial(Cluster, resolver=resolve, connect=lambda _: node)
    monkeypatch.setattr(worker, "Cluster", cluster)
    monkeypatch.setattr(worker, "_collect_garbage_less", lambda: None)
    ports = [take_port("127.0.0.1", 0, "", False) for _ in range(2)]
    async with Receiver() as receiver:
        urls = {"callback": receiver.url, "allowed_urls": (receiver.url,)}
        settings = Settings(
            audiosocket_port=0, api_keys=("one",), webhook_secrets=(SECRET,), **urls
        )
        own = worker.Worker(worker.WorkerConfig(settings, listeners(settings)), ports)
        serving = asyncio.create_task(own.serve(stop))
        await own.until_all_are_ready()
        url = f"ws://127.0.0.1:{ports[0].getsockname()[1]}"
        yield SimpleNamespace(
            receiver=receiver,
            connect=lambda path: connect(url + path, proxy=None),
            dial=partial(asyncio.open_connection, *ports[1].getsockname()),
        )
        stop.set()
        await serving


def reset(transport):
    linger = struct.pack("ii", 1, 0)
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    transport.abort()


@pytest.mark.parametrize("words", [1, 2])  # the second is more than the queue holds
@pytest.mark.parametrize("how", ["close frame", "end of file", "reset"])
async def test_all_that_came_before_a_hang_up_is_heard(gateway, how, words):
    texts = twilio_start(api_key="one") + twilio_media(inbound=(PAUSE + WORD) * words)
    frames = [Frame(Opcode.TEXT, each.encode()) for each in texts]
    frames += [Frame(Opcode.CLOSE, b"")] * (how == "close frame")
    transport = (await gateway.connect("/v1/twilio")).transport
    transport.write(b"".join(each.serialize(mask=True) for each in frames))
    assert not transport.get_write_buffer_size()
    reset(transport) if how == "reset" else transport.close()
    events = await gateway.receiver.whole("CA1", 10)
    assert (len(heard(events)), events[-1].get("duration")) == (words, words)


@pytest.mark.parametrize("how", ["packet", "end of file", "inside a packet", "reset"])
async def test_so_it_is_over_audiosocket(gateway, how):
    _, writer = await gateway.dial()
    writer.writelines([audiosocket_start(UUID), *audiosocket_audio(pcm16(spoken(1, 0, 2)), 0x12)])
    writer.write({"packet": packet(0), "inside a packet": b"\x12\x01\x40a"}.get(how, b""))
    reset(writer.transport) if how == "reset" else writer.close()
    events = await gateway.receiver.whole(UUID, 10)
    assert [each.get("text") for each in events] == [None, "w1", "w2", None]
    assert events[-1]["duration"] == 1.5


async def test_a_quiet_audiosocket_gets_silence_and_a_mistake_a_hang_up(gateway):
    reader, writer = await gateway.dial()
    writer.writelines([audiosocket_start(UUID), packet(0x10, bytes(320))])
    assert await reader.readexactly(323) == packet(0x10, bytes(320))
    writer.write(packet(0x12, bytes(640)))
    assert (await reader.read()).endswith(packet(0))
    assert "type 0x12" in (await gateway.receiver.whole(UUID, 10))[-1]["message"]
    writer.close()


async def test_a_receiver_that_never_answers_delays_nobody(gateway):
    receiver, freed, answer = gateway.receiver, asyncio.Event(), gateway.receiver.answer

    async def stall(request):
        if request.path.endswith("slow"):
            await freed.wait()
        return await answer(request)

    receiver.answer = stall
    for tag in ("slow", "quick"):
        start = twilio_start(sid=tag, api_key="one", callback=f"{receiver.url}/{tag}")
        async with gateway.connect("/v1/twilio") as caller:
            for frame in [*start, *twilio_media(inbound=WORD), STOP]:
                await caller.send(frame)
            await caller.wait_closed()
        assert caller.close_code == 1000
    assert heard(await receiver.whole("quick", 10)) and not receiver.of("slow")
    freed.set()
    assert heard(await receiver.whole("slow", 10))


async def test_deepgrams_callback_gets_deepgrams_messages(gateway):
    path = "/v1/listen?api_key=one&encoding=linear16&sample_rate=16000&tag=a&tag=b&callback="
    with pytest.raises(InvalidStatus, match="400"):
        await gateway.connect(f"{path}{gateway.receiver.url}2")
    sent = []
    async with gateway.connect(path + gateway.receiver.url) as caller:
        for frame in ["FreeSWITCH's", pcm16(np.append(spoken(1), 0)), '{"type": "CloseStream"}']:
            await caller.send(frame)
        with contextlib.suppress(ConnectionClosed):
            sent = [json.loads(each) async for each in caller]
    assert await gateway.receiver.whole("a", 10) == [each | {"tag": "a"} for each in sent]
    assert sent[0]["channel"]["alternatives"][0]["transcript"] == "w1"
    assert sent[0]["metadata"]["tags"] == sent[-1]["tags"] == ["a", "b"]
