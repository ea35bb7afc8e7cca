"""Placing streams and moving them, on fake nodes and in virtual time."""

import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fake_node import (
    FakeNode,
    at_its_pace,
    events_of,
    service_of,
    spoken,
    start,
    texts,
)
from tests.support.virtual_time import in_virtual_time
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final
from tritone_common.protocol.node_protocol import VERSION
from tritone_common.session.interface import now

SPEECH = spoken(1, 2, 0, 3, 4, 5, 0, 6, 0, 7)
TEXTS = ["w1 w2", "w3 w4 w5", "w6", "w7"]


def strike(nodes, state):
    """Puts the node that has the stream in this state, and the others back in order."""

    def happening():
        for node in nodes:
            node.state = state if node.sequences and node.state == "up" else "up"

    return happening


async def fill(service, stack, **options):
    """Open streams until one is refused, and return how many were not."""
    for count in range(99):
        try:
            await stack.enter_async_context(service.open(start(**options), "test"))
        except TritoneError as refusal:
            assert refusal.code == "overloaded"
            return count
    pytest.fail("none was refused")


@in_virtual_time
async def test_nodes_fill_evenly_and_recordings_leave_room_for_live_streams():
    small, large = FakeNode(max_streams=4), FakeNode(max_streams=8)
    async with service_of(small, large) as service, contextlib.AsyncExitStack() as stack:
        assert await fill(service, stack, recording=True) == 9
        assert (len(small.sequences), len(large.sequences)) == (3, 6)
        assert await fill(service, stack) == 3


@in_virtual_time
async def test_a_node_that_falls_behind_gets_no_new_stream_until_it_has_caught_up():
    async with service_of(node := FakeNode()) as service:
        node.delay = 3
        await asyncio.sleep(5)
        with pytest.raises(TritoneError, match="falling behind"):
            service.check_room()
        node.delay = 0
        await asyncio.sleep(5)
        service.check_room()


@pytest.mark.parametrize("state", ["dead", "frozen"])
@pytest.mark.parametrize("moment", [0, 0.3, 0.6, 0.9])
@in_virtual_time
async def test_a_failed_node_is_not_ready_five_seconds_later(state, moment):
    async with service_of(node := FakeNode()) as service:
        await asyncio.sleep(moment)
        assert service.ready
        node.state = state
        await asyncio.sleep(5)
        assert not service.ready


@pytest.mark.parametrize("version", [VERSION - 1, VERSION + 1])
@in_virtual_time
async def test_a_node_of_another_version_gets_no_stream(version):
    async with service_of(FakeNode(version=version)) as service:
        assert not service.ready


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    strikes=st.dictionaries(
        st.integers(1, 49), st.sampled_from(["dead", "frozen", "draining"]), max_size=3
    ),
    final_model=st.sampled_from([None, "large"]),
)
@in_virtual_time
async def test_no_final_is_lost_or_repeated_whenever_nodes_fail(strikes, final_model):
    nodes = [FakeNode(final_model), FakeNode(final_model)]
    during = {tenth / 10: strike(nodes, state) for tenth, state in strikes.items()}
    async with service_of(*nodes) as service:
        events = await events_of(service, start(), at_its_pace(SPEECH, during))
    finals = [(e.segment, e.text.lower(), e.start) for e in events if isinstance(e, Final)]
    assert finals == list(zip(range(4), TEXTS, [0, 1.5, 3.5, 4.5], strict=True))


@pytest.mark.parametrize("returns_after", [20, 200])
@in_virtual_time
async def test_a_stream_waits_for_its_only_node_as_long_as_it_was_told(returns_after):
    async with service_of(node := FakeNode(), failover_timeout=60) as service:
        asyncio.get_running_loop().call_later(returns_after, setattr, node, "state", "up")
        heard = events_of(service, start(), at_its_pace(SPEECH, {2: strike([node], "dead")}))
        if returns_after < 60:
            assert texts(await heard) == TEXTS
        else:
            with pytest.raises(TritoneError, match="no other took its place"):
                await heard
            assert now() == pytest.approx(62, abs=1)


@pytest.mark.parametrize("faults", [1, 99])
@in_virtual_time
async def test_audio_that_makes_a_network_raise_is_tried_only_a_few_times(faults):
    raised = []

    def fail(model, samples, parameters):
        if samples.any() and len(raised) < faults:
            raised.append(now())
            raise TritoneError("internal", "the network raised")

    async with service_of(node := FakeNode()) as service:
        node.before = fail
        heard = events_of(service, start(), at_its_pace(SPEECH))
        if faults == 1:
            assert texts(await heard) == TEXTS
        else:
            with pytest.raises(TritoneError, match="internal: every node"):
                await heard
            assert len(raised) == 4
        await asyncio.sleep(1)
        assert service.ready
        assert not node.sequences


@in_virtual_time
async def test_an_answer_with_another_streams_ticket_is_not_passed_on():
    mixed = []

    def mix_up(event, samples, parameters):
        if mixed or event["type"] != "final":
            return [event]
        mixed.append(event)
        parameters["ticket"] += 1
        return [event | {"text": "another caller's words"}]

    async with service_of(node := FakeNode()) as service:
        node.events = mix_up
        assert texts(await events_of(service, start(), at_its_pace(SPEECH))) == TEXTS
    assert mixed


@in_virtual_time
async def test_a_drain_refuses_new_streams_and_gives_the_open_ones_their_finals():
    heard = []
    async with service_of(FakeNode(), drain_seconds=1) as service:
        drains = []
        during = {1.2: lambda: drains.append(asyncio.create_task(service.drain()))}
        with pytest.raises(TritoneError, match="shutting_down"):
            async for event in service.transcribe(start(), "test", at_its_pace(SPEECH, during)):
                heard.append(event)
        with pytest.raises(TritoneError, match="shutting_down"):
            service.check_room()
        await drains[0]
    assert texts(heard) == ["w1 w2", "w3 w4"]
