"""The streaming stand-in through the gateway and Triton, against PyPI's sherpa-onnx."""

import asyncio

import numpy as np
import pytest

from tests.e2e.calls import call, finals_of
from tests.engine.sherpa_transducer import SEARCHES, Sherpa
from tests.support.audio import RATE, read, silence
from tests.support.servers import MODELS, Serve
from tests.support.triton import connected, sequence_finals

MODEL = MODELS / "zipformer"
VOICE = read()
OPTIONS = {"tokens": True, "idle_ms": 0}


@pytest.fixture(scope="module")
def zipformer():
    with Serve("--model", MODEL, "--precision=fp32", "--max-batch-size=4") as server:
        yield server


@pytest.fixture(scope="module")
def sherpas():
    return {name: Sherpa(MODEL, options) for name, options in SEARCHES.items()}


def timed(final):
    return [(token["piece"], round(token["start"], 2)) for token in final["tokens"]]


async def assert_equal_among_passers_by(server, sherpas, clips, packets):
    """Every search reads every clip, five at a time, while other callers hang up in mid-word."""
    room = asyncio.Semaphore(5)

    async def compare(search, clip, packet):
        async with room:
            async with call(server) as passer_by:
                await passer_by.say(VOICE[:RATE])
                [final] = await finals_of(
                    server, clip, packet, vad=False, **OPTIONS, **SEARCHES[search]
                )
            return timed(final)

    cases = [
        (s, clip, packet) for clip, packet in zip(clips, packets, strict=True) for s in SEARCHES
    ]
    heard = await asyncio.gather(*(compare(*case) for case in cases))
    assert heard == [sherpas[search].tokens(clip) for search, clip, _ in cases]
    assert sum(map(len, heard)) > 3 * len(cases)


async def test_tokens_and_times_equal_sherpas_at_any_packet_size(zipformer, sherpas):
    clips = [VOICE[:40_000], VOICE[37_001:], VOICE[::-1]]
    await assert_equal_among_passers_by(zipformer, sherpas, clips, [0.02, 0.173, 60])


async def test_and_on_recorded_speech(zipformer, sherpas, speech):
    clips = [read(path)[: 5 * RATE] for path in sorted((speech / "en").glob("*.flac"))[:2]]
    await assert_equal_among_passers_by(zipformer, sherpas, clips, [0.1, 1])


async def test_each_segment_between_pauses_equals_sherpa_on_its_audio(zipformer, sherpas):
    audio = np.concatenate([silence(1), VOICE, silence(1.5), VOICE[RATE:]])
    async with connected(zipformer.grpc) as triton:
        finals = await sequence_finals(
            triton, np.array_split(audio, 7), tokens=True, partials=False
        )
    assert len(finals) >= 2
    for final in finals:
        first, stop = final.samples
        heard = [(token.piece, round(token.start - first / RATE, 2)) for token in final.tokens]
        assert heard == sherpas["greedy"].tokens(audio[first:stop])
    through_gateway = await finals_of(zipformer, audio, 0.02, **OPTIONS)
    assert [each["text"] for each in through_gateway] == [final.text for final in finals]


async def test_hotwords_show_in_partials(zipformer):
    async with call(zipformer, hotwords=[{"phrase": "grant", "boost": 5}], idle_ms=0) as caller:
        await caller.say(VOICE, 0.1, speed=4)
        await caller.end()
    assert any("GRANT" in partial["text"] for partial in caller.of("partial"))
    assert not any("GRANT" in final["text"] for final in await finals_of(zipformer, VOICE))
