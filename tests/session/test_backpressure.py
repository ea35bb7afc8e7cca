"""Streams that have to wait, on a fake node that gives credit and drops idle sequences."""

import asyncio
import gc
import weakref

import numpy as np
import pytest

from tests.client.recordings import wav
from tests.session.test_second_pass import FORTY, mishears_w1
from tests.support.fake_node import (
    FakeNode,
    at_its_pace,
    at_once,
    events_of,
    service_of,
    spoken,
    start,
    texts,
)
from tests.support.virtual_time import in_virtual_time
from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final
from tritone_common.protocol.models import ModelInfo
from tritone_common.session.driver import SequenceDriver
from tritone_common.session.interface import now
from tritone_common.session.pump import Pump
from tritone_common.session.session import Session
from tritone_common.session.single_node import SingleNodeLink
from tritone_common.session.triton import NodeSequence

STEREO = AudioFormat("f32le", channels=2, split_channels=True)
WORDS = [f"w{n}" for n in range(1, 41)]


class OneNode:
    """As the client's `grpc://`, which has no failover to hide an expiry."""

    runs_second_pass = False

    def __init__(self, node):
        self.transport = node

    def link(self, waits):
        return SingleNodeLink(NodeSequence(self.transport))


async def read_after(seconds, node, opening, samples, meanwhile=lambda: None):
    session, heard = Session(opening, OneNode(node)), []
    await session.open()

    async def write():
        await session.write(samples.tobytes())
        session.end()

    writing = asyncio.create_task(write())
    await asyncio.sleep(seconds / 2)
    meanwhile()
    await asyncio.sleep(seconds / 2)
    try:
        async for event, _ in session.events():
            heard.append(event)
    except TritoneError as error:
        heard.append(error)
    await session.close()
    await writing
    return heard


@pytest.mark.parametrize("bulk_seconds", [0, 3])
@in_virtual_time
async def test_a_caller_that_pauses_its_reading_keeps_its_sequence(bulk_seconds):
    node = FakeNode()
    node.bulk_seconds = bulk_seconds
    assert texts(await read_after(200, node, start(recording=True), FORTY)) == WORDS


@in_virtual_time
async def test_a_sequence_that_has_ended_costs_nothing_while_its_finals_wait(monkeypatch):
    node, added = FakeNode(models=[ModelInfo(name="m", source="m", streaming=True)]), []

    def add(*given, add=SequenceDriver.add):
        added.append(now())
        assert len(added) < 20
        add(*given)

    monkeypatch.setattr(SequenceDriver, "add", add)
    heard = await read_after(200, node, start(), FORTY[:: len(FORTY) // 32_000])
    assert texts(heard) == WORDS and 2 < len(added) < 20
    assert len(node.requests) == 2


@in_virtual_time
async def test_a_node_that_dies_meanwhile_is_reported_after_the_finals_that_it_gave():
    node, given = FakeNode(), []
    node.events = lambda event, *_: given.append(event) or [event]
    *events, error = await read_after(
        200, node, start(recording=True), FORTY, lambda: setattr(node, "state", "dead")
    )
    assert error.code == "unavailable"
    assert texts(events) == [each["text"] for each in given if each["type"] == "final"]


@in_virtual_time
async def test_a_quiet_channel_keeps_its_sequence_while_the_other_waits_for_credit():
    node, call = FakeNode(), np.stack([FORTY, FORTY * 0], axis=1)
    node.bulk_seconds = 25
    assert texts(await read_after(0, node, start(STEREO, recording=True), call)) == WORDS


@in_virtual_time
async def test_a_slow_second_pass_causes_no_failover():
    node = FakeNode("large")
    async with service_of(node) as service:
        node.reading_seconds = lambda samples: 90 if 0 < samples[0] < 0.015 else 0.01
        events = await events_of(service, start(recording=True), at_once(FORTY))
    assert texts(events) == [each.upper() for each in WORDS]
    assert node.starts == 1


@in_virtual_time
async def test_skipped_silence_keeps_the_sequence_and_the_clock():
    node = FakeNode()
    node.silence_step = 512
    audio = np.concatenate([spoken(1), spoken(0, seconds=130), spoken(2, 0)])
    async with service_of(node) as service:
        events = await events_of(service, start(), at_its_pace(audio))
    assert [(e.text, e.start) for e in events if isinstance(e, Final)] == [("w1", 0), ("w2", 130.5)]
    assert node.starts == 1 and any("skip" in each for _, _, each in node.requests)


@pytest.mark.parametrize("encoding", ["f32le", "auto"])
@in_virtual_time
async def test_a_brief_first_word_of_split_mono_audio_is_not_held_back(encoding):
    node, audio = FakeNode(), spoken(1, *[0] * 60)
    node.events = mishears_w1
    packets = np.frombuffer(wav(audio), "V4") if encoding == "auto" else audio
    opening = start(AudioFormat(encoding, split_channels=True))
    async with service_of(node) as service:
        began = now()
        waits = [
            now() - began
            async for event in service.transcribe(opening, "test", at_its_pace(packets))
            if isinstance(event, Final)
        ]
    assert len(waits) == 1 and waits[0] < 1


@in_virtual_time
async def test_a_pump_that_was_released_needs_no_garbage_collection():
    async def drop(item, due):
        pass

    pump = Pump(start(STEREO), OneNode(FakeNode()), drop)
    await pump.open()
    await pump.write(np.repeat(spoken(1), 2).tobytes())
    pump.end()
    await pump.run()
    await asyncio.gather(*pump.release())
    parts = [weakref.ref(each) for each in (pump, *pump._channels)]
    gc.disable()
    try:
        del pump
        await asyncio.sleep(1)
        assert [each() for each in parts] == [None] * 3
    finally:
        gc.enable()
