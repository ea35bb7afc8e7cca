"""A stream from its bytes to its events, on a fake node and in virtual time."""

import asyncio

import numpy as np
import pytest

from tests.client.recordings import wav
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
from tritone_common.protocol.node_protocol import STREAMING
from tritone_common.session.interface import now


@in_virtual_time
async def test_split_channels_are_reserved_before_ready():
    node = FakeNode(max_streams=2)
    async with service_of(node) as service:
        with pytest.raises(TritoneError, match="overloaded"):
            async with service.open(start(AudioFormat(channels=3, split_channels=True)), "test"):
                pytest.fail("it was admitted")
        await asyncio.sleep(1)
        assert not node.sequences
        async with service.open(start(AudioFormat(channels=2, split_channels=True)), "test"):
            assert len(node.sequences) == 2


@in_virtual_time
async def test_a_split_container_is_refused_before_ready_or_else_waits_for_its_slots():
    node, split = FakeNode(max_streams=3), start(AudioFormat("auto", split_channels=True))
    three = wav(np.repeat(spoken(20, 0), 3), channels=3)
    async with service_of(node) as service:
        async with service.open(start(), "test"):
            async with service.open(start(), "test"):
                with pytest.raises(TritoneError, match="overloaded"):
                    await anext(service.transcribe(split, "test", at_once(spoken())))
            await asyncio.sleep(1)
            reading = asyncio.create_task(
                events_of(service, split, at_once(np.frombuffer(three, "u1")))
            )
            await asyncio.sleep(3)
            assert not reading.done()
        assert texts(await reading) == ["w20"] * 3


@pytest.mark.parametrize("failures", [0, 1])
@in_virtual_time
async def test_a_streaming_model_needs_no_request_after_the_last_final(failures):
    node, ends = FakeNode(models=[ModelInfo(name="m", source="m", streaming=True)]), []

    def note_ends(model, samples, parameters):
        if parameters.get("sequence_end") and parameters.get("finalize"):
            ends.append(len(node.requests))
            if len(ends) <= failures:
                raise TritoneError("unavailable", "it broke")

    async with service_of(node) as service:
        node.before = note_ends
        events = await events_of(service, start(), at_its_pace(spoken(10, 0, 20)))
        assert texts(events) == ["w10", "w20"]
        assert len(ends) == 1 + failures
        assert all(parameters.get("probe") for *_, parameters in node.requests[ends[-1] :])
        assert not node.sequences


@in_virtual_time
async def test_a_stream_that_began_with_a_burst_is_live_again_soon():
    async def audio():
        yield spoken(1, 0, seconds=5).tobytes()
        async for packet in at_its_pace(spoken(2, seconds=20)):
            yield packet

    async with service_of(node := FakeNode()) as service:
        assert texts(await events_of(service, start(), audio())) == ["w1", "w2"]
    in_background = ["background" in each for each in node.parameters(STREAMING)]
    assert any(in_background[:5])
    assert not any(in_background[-50:])


@in_virtual_time
async def test_a_quiet_caller_gets_its_final_on_time_and_keeps_its_sequence():
    node = FakeNode()
    async with service_of(node) as service, service.open(start(idle_ms=300), "test") as (stream, _):
        await stream.write(spoken(1).tobytes())
        began = now()
        final = await anext(e async for e, _ in stream.events() if isinstance(e, Final))
        assert (final.reason, now() - began) == ("idle", pytest.approx(0.3, abs=0.02))
        node.requests.clear()
        await asyncio.sleep(node.info.expiry_seconds - 1)
        assert any("probe" not in parameters for _, _, parameters in node.requests)


@in_virtual_time
async def test_the_words_before_bad_audio_come_before_its_error():
    heard, audio = [], np.append(spoken(1), spoken(np.nan, seconds=1))
    async with service_of(FakeNode()) as service:
        with pytest.raises(TritoneError, match="NaN"):
            async for event in service.transcribe(start(), "test", at_its_pace(audio)):
                heard.append(event)
    assert texts(heard) == ["w1"]


@pytest.mark.parametrize("turns_of_the_loop", range(16))
@in_virtual_time
async def test_a_stream_that_is_dropped_at_any_instant_frees_its_slots(turns_of_the_loop):
    node, asked = FakeNode(), asyncio.Event()
    node.before = lambda model, samples, parameters: samples.any() and asked.set()
    async with service_of(node) as service:
        split = start(AudioFormat("f32le", channels=2, split_channels=True))
        async with service.open(split, "test") as (stream, _):
            await stream.write(np.repeat(spoken(1, seconds=7), 2).tobytes())
            await asked.wait()
            for _ in range(turns_of_the_loop):
                await asyncio.sleep(0)
        await asyncio.sleep(5)
        assert not node.sequences
        assert [each.occupancy.ours for each in service._cluster.serving] == [0]
