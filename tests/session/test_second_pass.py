"""The second pass, on a fake node and in virtual time."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from tests.support.fake_node import (
    OFFLINE,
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
from tritone_common.protocol.events import Final, Finalized, Partial
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.options import RECORDING, Scope
from tritone_common.session.interface import now
from tritone_common.session.second_pass import MOST_SEGMENTS

FORTY = spoken(*(word for n in range(1, 41) for word in (n, 0)))


@in_virtual_time
async def test_a_files_segments_are_read_side_by_side_within_a_bound_and_come_in_order():
    node = FakeNode("large")
    async with service_of(node) as service:
        node.reading_seconds = lambda samples: 1 - samples[0]  # later ones are done sooner
        began = now()
        events = await events_of(service, start(recording=True), at_once(FORTY))
        assert now() - began < 5
    assert texts(events) == [f"W{n}" for n in range(1, 41)]
    assert MOST_SEGMENTS <= node.most_reading <= MOST_SEGMENTS + 1  # and a probe


@pytest.mark.parametrize("overtake", [True, False])
@in_virtual_time
async def test_partials_pass_a_slow_reading_where_the_dialect_allows(overtake):
    node = FakeNode("large")
    node.reading_seconds = lambda samples: 3 * samples.any()
    async with service_of(node) as service:
        opening = replace(start(), partials_overtake=overtake)
        events = await events_of(service, opening, at_its_pace(spoken(1, 0, 2, 3, 4, 5, 6, 7, 8)))
    segments = [each.segment for each in events if isinstance(each, Partial | Final)]
    assert texts(events) == ["W1", "W2 W3 W4 W5 W6 W7 W8"]
    assert (segments != sorted(segments)) == overtake


@in_virtual_time
async def test_finalized_waits_for_the_reading():
    node = FakeNode("large")
    node.reading_seconds = lambda samples: 2 * samples.any()
    async with service_of(node) as service, service.open(start(), "test") as (stream, _):
        await stream.write(spoken(1).tobytes())
        await stream.finalize(7)
        stream.end()
        events = [each async for each, _ in stream.events() if not isinstance(each, Partial)]
    assert (events[0].text, events[0].reason, events[1]) == ("W1", "finalize", Finalized(7))


@in_virtual_time
async def test_every_option_reaches_it():
    opening = start(language="de", hotwords=(Hotword("a"),), beam_size=3, itn=True, tokens=True)
    async with service_of(node := FakeNode("large")) as service:
        await events_of(service, opening, at_once(spoken(1)))
    [parameters] = node.parameters(OFFLINE)
    assert not parameters.pop("background")
    heard = RECORDING.changed(parameters, Scope.TRITON)
    asked = opening.options.as_dict(Scope.EVERYWHERE)
    assert heard.as_dict(Scope.EVERYWHERE) == asked | {"model": "large"}


@in_virtual_time
async def test_a_node_with_too_many_clips_is_waited_for():
    def refuse(model, samples, parameters):
        if model == OFFLINE and samples.any() and now() < busy_until:
            raise TritoneError("overloaded", "too many recordings wait for the recognizer")

    node, busy_until = FakeNode("large"), now() + 5
    node.before = refuse
    async with service_of(node) as service:
        assert texts(await events_of(service, start(), at_once(spoken(1, 0)))) == ["W1"]


@in_virtual_time
async def test_a_segment_that_it_cuts_in_two_gives_two_finals_and_no_space_in_chinese():
    def halves(event, samples, parameters):
        is_first_reading = "one_segment" in parameters and event["text"] == "W1"
        return [event | {"text": t} for t in ("今天天气", "很好")] if is_first_reading else [event]

    node = FakeNode("large")
    node.events = halves
    async with service_of(node) as service:
        events = await events_of(service, start(), at_once(spoken(1, 0, 2, 0)))
    assert [(e.segment, e.text, e.reason) for e in events if isinstance(e, Final)] == [
        (0, "今天天气", "length"),
        (1, "很好", "endpoint"),
        (2, "W2", "endpoint"),
    ]


@in_virtual_time
async def test_a_reading_that_fails_everywhere_is_an_error_and_not_the_first_pass_text():
    def fail(model, samples, parameters):
        if model == OFFLINE and samples.any():
            raise TritoneError("internal", "the network raised")

    node = FakeNode("large")
    node.before = fail
    async with service_of(node) as service:
        with pytest.raises(TritoneError, match="the second pass failed"):
            await events_of(service, start(), at_once(spoken(1, 0)))


@in_virtual_time
async def test_one_that_hangs_shows_although_the_first_pass_goes_on_answering():
    node = FakeNode("large")
    async with service_of(node) as service, service.open(start(), "test") as (stream, _):
        node.reading_seconds = lambda samples: 1000
        async for packet in at_its_pace(spoken(0, seconds=7)):
            await stream.write(packet)
        assert not service.ready


def mishears_w1(event, samples, parameters):
    """It is too brief to tell its language, unless one is expected."""
    language = parameters.get("resume", {}).get("language") or "ar"
    if event["type"] == "final" and event["text"].lower() == "w1":
        return [event | {"language": language, "language_guessed": True}]
    return [event | {"language": "en"}]


@pytest.mark.parametrize(("recording", "language"), [(True, "en"), (False, "ar")])
@in_virtual_time
async def test_a_recordings_brief_first_turn_takes_the_language_of_the_rest(recording, language):
    node = FakeNode()
    node.events = mishears_w1
    async with service_of(node) as service:
        audio = at_its_pace(spoken(1, 0, 2, 0))
        events = await events_of(service, start(recording=recording), audio)
    assert [each.language for each in events if isinstance(each, Final)] == [language, "en"]


@in_virtual_time
async def test_a_brief_turn_takes_the_language_of_the_other_channel():
    node, call = FakeNode(), np.stack([spoken(0, 0, 1, 0), spoken(2, 0, 0, 0)], axis=1)
    node.events = mishears_w1
    async with service_of(node) as service:
        opening = start(AudioFormat("f32le", channels=2, split_channels=True))
        events = await asyncio.wait_for(events_of(service, opening, at_its_pace(call)), 3)
    finals = [(each.channel, each.language) for each in events if isinstance(each, Final)]
    assert finals == [(1, "en"), (0, "en")]
