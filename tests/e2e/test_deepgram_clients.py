"""The `deepgram-sdk` package against a real server."""

import asyncio
import hashlib

import numpy as np
import pytest
from deepgram import AsyncDeepgramClient

from tests.e2e.calls import PATIENCE
from tests.e2e.foreign import deepgram_environment, pieces, wav_of
from tests.support.audio import CLIP, CLIP_TEXT, RATE, pcm16, plain, read, silence

SPOKEN = plain(CLIP_TEXT)
RAW = {"model": "nova-3", "encoding": "linear16", "sample_rate": RATE}


@pytest.fixture
def listen(server):
    return AsyncDeepgramClient(api_key="any", environment=deepgram_environment(server)).listen.v1


async def until(socket, wanted):
    messages = []
    async with asyncio.timeout(PATIENCE):
        while not messages or not wanted(messages[-1]):
            messages.append(await socket.recv())
    return messages


def finals(messages):
    return [each for each in messages if each.type == "Results" and each.is_final]


def said(results):
    return plain(" ".join(each.channel.alternatives[0].transcript for each in results))


async def test_a_call_as_the_agent_frameworks_make_it(listen):
    audio = pcm16(np.concatenate([read(), silence(2)]))
    events = {"interim_results": "true", "vad_events": "true", "utterance_end_ms": 1000}
    async with listen.connect(**RAW, **events, language="en-US", endpointing=25) as socket:
        await socket.send_keep_alive()
        for piece in pieces(audio, 3201):
            await socket.send_media(piece)
        turn = await until(socket, lambda each: getattr(each, "last_word_end", 0) > 6)
        await socket.send_finalize()
        (flushed,) = await until(socket, lambda each: each.type == "Results")
        await socket.send_close_stream()
        (metadata,) = [each async for each in socket]

    results = finals(turn)
    words = [word for each in results for word in each.channel.alternatives[0].words]
    assert said(results)[-15:] == [word.word for word in words][-15:] == SPOKEN[-15:]
    assert all(each.speech_final for each in results)
    assert (turn[0].type, turn[-1].type) == ("SpeechStarted", "UtteranceEnd")
    assert turn[-1].last_word_end == words[-1].end
    assert (flushed.is_final, flushed.from_finalize, said([flushed])) == (True, True, [])
    assert metadata.sha256 == hashlib.sha256(audio).hexdigest()
    assert metadata.duration == pytest.approx(len(audio) / 2 / RATE, abs=0.001)


async def test_finalize_gives_the_words_so_far(listen):
    async with listen.connect(**RAW, language="en", endpointing=3000) as socket:
        await socket.send_media(pcm16(read()))
        await socket.send_finalize()
        (result,) = await until(socket, lambda each: each.type == "Results")
    assert (result.from_finalize, said([result])) == (True, SPOKEN)


async def test_a_container_needs_no_settings(listen):
    async with listen.connect(model="nova-3", endpointing=1500) as socket:
        await socket.send_media(CLIP.read_bytes())
        await socket.send_close_stream()
        messages = [each async for each in socket]
    assert said(finals(messages)) == SPOKEN
    assert [each.type for each in messages] == ["Results", "Metadata"]


async def test_a_recording_with_a_silent_channel(listen):
    stereo = wav_of(np.stack([read(), 0 * read()], axis=1))
    answer = await listen.media.transcribe_file(request=stereo, model="nova-3", multichannel=True)
    left, right = (channel.alternatives[0] for channel in answer.results.channels)
    assert (plain(left.transcript), right.transcript) == (SPOKEN, "")
    assert [word.word for word in left.words] == SPOKEN
    assert answer.metadata.sha256 == hashlib.sha256(stereo).hexdigest()
