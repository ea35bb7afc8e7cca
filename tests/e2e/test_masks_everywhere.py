"""`--redact` on a server: for Triton's callers, across utterances, and through a drain."""

import json
import struct

import numpy as np
import pytest
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

from perf.accuracy.conversations import read_channels
from tests.e2e.calls import call, finals_of
from tests.e2e.foreign import exchange
from tests.e2e.test_conversations import CALL, check_masked, texts_in
from tests.e2e.test_two_sides import DIGIT, events_of, said_on
from tests.support.audio import RATE, pcm16, silence
from tests.support.servers import Gateway, Serve, free_ports
from tests.support.triton import infer
from tritone_client import Client

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def masking():
    [port] = free_ports(1)
    with Serve("--redact=pci", "--language=en", f"--wyoming-port={port}") as running:
        running.wyoming_port = port
        yield running


@pytest.fixture(scope="module")
def card(speech):
    """The caller reads 4532 0151 1283 0366, and nobody has asked for it."""
    return read_channels(speech / "cases/call.wav")[1, int(12.5 * RATE) : int(20.7 * RATE)]


@pytest.fixture
async def groups(server, card):
    finals = await finals_of(server, card, endpoint_ms=100, language="en")
    cuts = [int(each["end"] * RATE) + 800 for each in finals[:-1]]
    assert len(cuts) >= 3
    return np.split(card, cuts)


def check_first_group(texts):
    assert "[PCI]" in texts[-1] and len(DIGIT.findall(" ".join(texts))) <= 4, texts


@pytest.mark.parametrize("model", ["offline_asr", "streaming_asr"])
@pytest.mark.parametrize(
    "given", [{}, {"redact": "[]"}, {"postprocess": False, "redact": '["pci"]', "gateway_key": "x"}]
)
def test_tritons_own_callers_cannot_get_round_it(masking, model, given):
    flags = {"sequence_id": 8, "sequence_start": True, "sequence_end": True}
    flags = flags if model == "streaming_asr" else {}
    parameters = given | {"tokens": True}
    transcripts, result = infer(masking.grpc, model, CALL, parameters=parameters, **flags)
    check_masked(transcripts + texts_in(result))


async def test_a_cue_crosses_channels_with_the_key_without_it_and_with_no_gateway(masking, speech):
    path = speech / "live-cases/asked-for-codes.wav"
    channels = read_channels(path)[:, : 9 * RATE]  # the code and the PIN
    with Gateway(f"--triton={masking.grpc}") as stranger:
        answers = [said_on(1, await events_of(each, channels)) for each in (masking, stranger)]
    direct = Client(f"grpc://{masking.grpc}").transcribe(channels.T, split_channels=True)
    answers.append(" ".join(each.text for each in direct.finals if each.channel == 1))
    assert all("[PCI]" in each and not DIGIT.search(each) for each in answers), answers


async def test_sherpas_utterances_share_their_masks(masking, groups):
    frames = [struct.pack("<ii", RATE, each.nbytes) + each.tobytes() for each in groups]
    replies, _ = await exchange(masking, "/", [*frames, "Done"])
    check_first_group([json.loads(each)["text"] for each in replies])


async def test_and_funasrs(masking, groups):
    begin, end = ({"mode": "offline", "is_speaking": each} for each in (True, False))
    frames = [f for each in groups for f in (json.dumps(begin), pcm16(each), json.dumps(end))]
    count = iter(range(1, len(groups) + 1))
    replies, _ = await exchange(masking, "/", frames, until=lambda _: next(count) == len(groups))
    check_first_group([json.loads(each)["text"] for each in replies])


async def test_and_wyomings(masking, groups):
    texts = []
    async with AsyncTcpClient("127.0.0.1", masking.wyoming_port) as client:
        for each in groups:
            await client.write_event(AudioChunk(RATE, 2, 1, pcm16(each)).event())
            await client.write_event(AudioStop().event())
            texts.append((await client.read_event()).data["text"])
    check_first_group(texts)


async def test_a_drain_does_not_cut_a_card_in_two(server, card, groups):
    flags = [f"--triton={server.grpc}", "--redact=pci", "--language=en", "--drain-seconds=0"]
    with Gateway(*flags) as gateway:
        async with call(gateway, idle_ms=0) as caller:
            await caller.say(np.append(groups[0], silence(1)))
            await caller.next("final")
            gateway.process.terminate()
            await caller.say(np.concatenate([*groups[1:], silence(1)]), packet=0.1, speed=1)
            await caller.closed()
    assert caller.events[-1]["code"] == "shutting_down"
    assert caller.of("final")[-1]["end"] > len(card) / RATE
    check_first_group([each["text"] for each in caller.of("final")])
