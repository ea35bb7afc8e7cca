"""FunASR's families and the formatting, through the real Triton and gateway."""

import asyncio
import os
import re
from itertools import islice

import numpy as np
import opencc
import pytest
from funasr_client import AsyncFunASRClient

from tests.engine.sherpa_funasr import Reference
from tests.support.audio import RATE, pcm16, read, silence, utterances
from tests.support.servers import MODELS, Node, Serve
from tests.support.triton import connected, sequence_finals
from tritone_common.protocol.options import RECORDING, Scope

MARKS = "，。？、,.?"
COMPANIONS = 8


def models(first, second):
    return "--model", MODELS / first, "--final-model", MODELS / second, "--precision=fp32"


async def streamed(triton, audio):
    packets = np.split(audio, range(2 * RATE, len(audio), 2 * RATE))
    return await sequence_finals(triton, packets, vad=False, partials=False)


async def whole(triton, audio, **options):
    options = RECORDING.changed(options or {"vad": False}, Scope.TRITON)
    return await triton.recognize(audio, options, live=False)


async def read_again(triton, audio, final):
    ranges = [*(final.earlier or ()), final.samples]
    resume = {"sample": final.samples[0], "earlier": ranges[:-1]}
    excerpt = np.concatenate([audio[slice(*each)] for each in ranges])
    [second] = await whole(triton, excerpt, one_segment=True, resume=resume)
    return second.text


def spaced(text):
    """sherpa-onnx spaces English among Chinese for Paraformer, but not for SenseVoice."""
    return re.sub(r"(?<=[a-z])(?=[^ -~])|(?<=[^ -~])(?=[a-z])", " ", text)


@pytest.mark.parametrize(
    "names", [("paraformer-online", "paraformer"), ("sensevoice", "paraformer-timestamps")]
)
async def test_the_text_is_sherpa_onnxs_alone_and_in_mixed_batches(names, speech):
    clips = [audio for folder in ("zh", "en") for audio, _ in utterances(speech / folder)]
    if not os.environ.get("TRITONE_TEST_ALL_SPEECH"):
        clips = [clip for clip in clips if len(clip) < 6 * RATE][::8]
    with Node(*models(*names)) as node:
        async with connected(node.grpc) as triton:
            for name, recognise in zip(names, (streamed, whole), strict=True):
                alone = [await recognise(triton, clip) for clip in clips]
                together = []
                for first in range(0, len(clips), COMPANIONS):
                    batch = clips[first : first + COMPANIONS]
                    together += await asyncio.gather(*(recognise(triton, clip) for clip in batch))
                reference = Reference(MODELS / name)
                assert [final.text for [final] in alone] == [
                    spaced(reference.text(clip)) for clip in clips
                ]
                assert together == alone
                timed = {word.start is not None for [final] in alone for word in final.words}
                assert timed == {name in ("sensevoice", "paraformer-timestamps")}


async def test_funasrs_client_gets_online_deltas_and_punctuated_finals():
    audio = np.concatenate([read(), silence(1), read()[: 2 * RATE]])
    messages = []
    flags = *models("paraformer-online", "paraformer-timestamps"), "--punctuation-model"
    with Serve(*flags, MODELS / "punctuation") as server:
        client = AsyncFunASRClient(server.ws_url, "2pass", callback=messages.append, decode=False)
        async with client:
            for packet in np.split(audio, range(960, len(audio), 960)):
                await client.send(pcm16(packet))
                await asyncio.sleep(0.06)
        async with connected(server.grpc) as triton:
            first_pass = await sequence_finals(triton, [audio])
            second_pass = [await read_again(triton, audio, final) for final in first_pass]

    deltas, finals = [[]], []
    for message in messages:
        if message["mode"] == "2pass-online":
            deltas[-1].append(message["text"])
        elif message["text"]:
            finals.append(message["text"].strip())
            deltas.append([])
    assert len(finals) >= 2
    assert finals == second_pass
    assert all(final[-1] in MARKS for final in finals)
    assert sum(map(len, deltas)) >= 2
    for heard, online in zip(deltas, first_pass, strict=False):
        assert letters(online.text).startswith(letters("".join(heard)))
        assert letters(online.text) not in map(letters, finals)
    assert messages[-1]["is_final"]


def letters(text):
    return re.sub(r"\W", "", text.lower())


@pytest.mark.parametrize(
    ("language", "conversion"), [("auto", "t2s"), ("zh", "t2s"), ("zh-TW", "s2tw")]
)
async def test_whispers_mandarin_is_in_the_script_asked_for(server, speech, language, conversion):
    async with connected(server.grpc) as triton:
        finals = [
            final
            for audio, _ in islice(utterances(speech / "zh"), 0, None, 7)
            for final in await whole(triton, audio, language=language)
        ]
    text = "".join(final.text for final in finals)
    other = "s2tw" if conversion == "t2s" else "t2s"
    assert opencc.OpenCC(conversion).convert(text) == text != opencc.OpenCC(other).convert(text)
