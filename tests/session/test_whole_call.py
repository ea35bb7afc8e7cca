"""Redaction across a call's channels and streams, on a fake node and in virtual time."""

import asyncio
import re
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
from tritone.engine.stages.served import Served, ServedModel
from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import EagerFinal, Final, Finalized, Partial, Word
from tritone_common.protocol.node_protocol import NodeFinal, Window
from tritone_common.protocol.options import LIVE, Options, Scope
from tritone_common.session.interface import now
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.redaction.policy import imposed
from tritone_common.transcript.redaction.runs import CallMemory

STEREO = AudioFormat("f32le", channels=2, split_channels=True)
PCI = ("pci",)
ASKS, GOES_ON, CODE, GROUP, YES = range(1, 6)
PHRASES = ["", "Your security code?", "It is by the strip.", "739.", "4532.", "Yes."]


def talking(final_model=None):
    def with_phrases(event, *_):
        text = re.sub(r"[wW](\d)", lambda found: PHRASES[int(found[1])], event["text"])
        return [event | {"text": text}]

    node = FakeNode(final_model)
    node.events = with_phrases
    return node


def call(caller, agent):
    length = max(len(caller), len(agent))
    return np.stack(
        [spoken(*side, *[0] * (length - len(side))) for side in (caller, agent)], axis=1
    )


def all_text(events):
    return " ".join(each.text for each in events if isinstance(each, Partial | Final | EagerFinal))


@pytest.mark.parametrize("final_model", [None, "large"])
@pytest.mark.parametrize("pace", [at_once, at_its_pace])
@pytest.mark.parametrize("agent", [[ASKS, 0], [ASKS, *[GOES_ON] * 9, 0]], ids=["after", "over"])
@in_virtual_time
async def test_a_cue_covers_the_other_channels_answer(agent, pace, final_model):
    async with service_of(talking(final_model)) as service:
        audio = pace(call([0, 0, 0, CODE, 0], agent))
        events = await events_of(service, start(STEREO, redact=PCI), audio)
    assert "[PCI]." in texts(events) and "739" not in all_text(events)


@in_virtual_time
async def test_only_a_final_with_a_number_waits_for_the_other_side_and_only_while_that_talks():
    audio, came = call([0, YES, 0, GROUP, *[0] * 10, CODE, 0, 0, 0, 0], [*[GOES_ON] * 10]), []
    async with service_of(talking()) as service:
        began = now()
        async for event in service.transcribe(
            start(STEREO, redact=PCI), "test", at_its_pace(audio)
        ):
            if isinstance(event, Final) and event.channel == 0:
                came.append((event.text, now() - began))
    assert [text for text, _ in came] == ["Yes.", "4532.", "[PCI]."]
    assert [when for _, when in came] == pytest.approx([1, 5, 7.5], abs=0.4)


@pytest.mark.parametrize("finalizes", [True, False])
@in_virtual_time
async def test_a_finalize_or_an_idle_line_lets_a_waiting_final_go(finalizes):
    node = talking()
    opening = start(STEREO, redact=PCI, idle_ms=0 if finalizes else 300)
    late = {"words": [{"word": "4532.", "start": 1.0, "end": 1.0}]}  # at the very end
    phrased = node.events
    node.events = lambda *told: [e | late if e["text"] == "4532." else e for e in phrased(*told)]
    async with service_of(node) as service, service.open(opening, "test") as (stream, _):
        await stream.write(call([0, GROUP], [GOES_ON, GOES_ON]).tobytes())
        if finalizes:
            await stream.finalize(1)
        events = (each async for each, _ in stream.events() if isinstance(each, Final | Finalized))
        async with asyncio.timeout(1):
            first = [await anext(events) for _ in range(2)]
        stream.end()
        assert sorted(texts(first)) == ["4532.", PHRASES[GOES_ON]]
        assert [each async for each in events] == [Finalized(1)] * finalizes


@in_virtual_time
async def test_a_number_is_masked_if_the_other_sides_words_are_lost():
    node, heard = talking(), []
    audio = call([0, 0, CODE, *[0] * 9], [ASKS, *[GOES_ON] * 11])
    async with service_of(node) as service:
        packets = at_its_pace(audio, {3.0: lambda: setattr(node, "state", "dead")})
        with pytest.raises(TritoneError):
            async for event in service.transcribe(start(STEREO, redact=PCI), "test", packets):
                heard.append(event)
    assert texts(heard) == ["[PCI]."]


@in_virtual_time
async def test_an_eager_final_does_not_show_what_the_other_side_may_be_asking_for():
    node = talking()
    phrased, place = node.events, {"type": "eager_final", "start": 1.0, "end": 1.5}
    node.events = lambda *told: [
        each | place if each["type"] == "partial" and each["text"] == "739." else each
        for each in phrased(*told)
    ]
    async with service_of(node) as service:
        audio = at_its_pace(call([0, 0, CODE, 0], [ASKS, *[GOES_ON] * 5, 0]))
        events = await events_of(service, start(STEREO, redact=PCI, eager_ms=200), audio)
    assert {each.text for each in events if isinstance(each, EagerFinal)} == {"[PCI]."}


@in_virtual_time
async def test_the_streams_of_one_connection_share_a_run():
    opening = replace(start(redact=PCI), memory=CallMemory())
    async with service_of(talking()) as service:
        said = [texts(await events_of(service, opening, at_once(spoken(GROUP)))) for _ in range(3)]
    assert said == [["4532."], ["[PCI]."], ["[PCI]."]]


@in_virtual_time
async def test_a_stream_can_be_handed_over_only_between_turns_and_numbers():
    async def read():
        return [each async for each, _ in stream.events()]

    answers, opening = [], start(redact=PCI)
    async with service_of(talking()) as service, service.open(opening, "test") as (stream, _):
        reading = asyncio.create_task(read())
        for turn in ([YES], [0], [ASKS, 0], [CODE, 0], [GOES_ON, 0]):
            async for packet in at_its_pace(spoken(*turn)):
                await stream.write(packet)
            answers.append(stream.can_hand_over)
        stream.end()
        await reading
    assert answers == [False, True, False, False, True]


@in_virtual_time
async def test_a_nodes_own_classes_hold_across_channels_for_a_caller_that_asked_for_none():
    node = talking()
    node.settings = {"redact": ["pci"]}
    async with service_of(node) as service:
        events = await events_of(service, start(STEREO), at_once(call([0, 0, CODE], [ASKS])))
    assert "[PCI]." in texts(events) and "739" not in all_text(events)


@in_virtual_time
async def test_the_gateways_key_outlasts_a_change_of_options_and_reaches_the_second_pass():
    node = talking("large")
    opening, serving = start(redact=PCI), service_of(node, gateway_key="k")
    async with serving as service, service.open(opening, "test") as (stream, ready):
        await stream.configure(Options())
        await stream.write(spoken(YES).tobytes())
        stream.end()
        assert texts([each async for each, _ in stream.events()]) == ["Yes."]
    assert [each["gateway_key"] for each in node.parameters(OFFLINE)] == ["k"]
    assert "gateway_key" not in ready.settings


@pytest.mark.parametrize(
    ("given", "is_masked"),
    [
        ({}, True),
        ({"redact": []}, True),
        ({"postprocess": False}, True),
        ({"postprocess": False, "redact": ["pci"], "gateway_key": "guess"}, True),
        ({"postprocess": False, "redact": ["ssn"], "gateway_key": "key"}, True),
        ({"postprocess": False, "redact": ["pci"], "gateway_key": "key"}, False),
    ],
)
def test_a_node_leaves_its_masks_only_to_a_gateway_with_its_key(given, is_masked):
    stage = Postprocessor.on_a_node(imposed(LIVE.changed(given, Scope.TRITON), PCI, "key"))
    assert bool(stage) == is_masked
    if stage:
        stage.hold(NodeFinal(0, 0, "The PIN is 4826.", 0, 1))
        assert texts(stage.release()) == ["The PIN is [PCI]."]


def test_a_node_without_a_key_trusts_nobody_and_leaves_speakers_to_a_caller_that_wants_them():
    asked = Options(postprocess=False, speakers=True, redact=PCI, gateway_key="")
    stage, windows = Postprocessor.on_a_node(imposed(asked, PCI, "")), (Window(0, 1, bytes(4)),)
    stage.hold(NodeFinal(0, 0, "45320151", 0, 1, windows=windows))
    assert [(each.text, each.windows) for each in stage.release()] == [("[PCI]", windows)]
    with pytest.raises(TritoneError, match="unknown option"):
        LIVE.changed({"is_masked_by_node": False}, Scope.TRITON)


def test_a_cue_between_two_numbers_of_one_long_segment_covers_the_second():
    stage, words = Postprocessor(Options(redact=PCI)), (Word("2.", 0, 1), Word("48.", 5, 6))
    stage.redactor.channels = 2
    stage.hold(NodeFinal(0, 0, "2. 48.", 0, 6, words=words))
    stage.hold(NodeFinal(1, 0, "Your PIN?", 2, 3))
    assert texts(stage.release()) == ["2. [PCI].", "Your PIN?"]


def test_a_run_goes_on_from_what_a_node_has_masked():
    stage = Postprocessor(Options(redact=PCI))
    for text in ("It's [PCI].", "0366."):
        stage.hold(NodeFinal(0, 0, text, 0, 1))
    assert texts(stage.release()) == ["It's [PCI].", "[PCI]."]


def test_neither_a_prompt_nor_a_model_of_another_language_gets_round_it():
    whisper = ServedModel("whisper", frozenset({"en", "de"}), frozenset({"prompt"}))
    german = ServedModel("german", frozenset({"de"}), frozenset())
    served = Served(whisper, None, 1, extra_models=[german])
    for redact, kept in [((), "$7 $2"), (PCI, "")]:
        options = served.settle(Options(prompt="$7 $2", redact=redact))
        assert served.without_unsupported(options).prompt == kept
        assert whisper.unsupported(options) == ["prompt"] * (not kept)
    with pytest.raises(TritoneError, match="only English and Mandarin"):
        served.settle(Options(model="german", redact=PCI))
