"""Speech in every format, decoded by the gateway."""

import asyncio
import json
import re

import httpx
import pytest

from tests.client.recordings import FORMATS, HEADERLESS, LOSSLESS, frames_of, wav
from tests.e2e.calls import PATIENCE, call, finals_of, words
from tests.e2e.foreign import exchange
from tests.support.audio import CLIP_SENTENCES, CLIP_TEXT, RATE, plain, read
from tritone.bench.scoring import error_rate
from tritone_client import AsyncClient


async def test_every_format_gives_the_same_words(server):
    speech, sentence = read()[round(3.5 * RATE) :], CLIP_SENTENCES[1]
    client, turns = AsyncClient(server.url), asyncio.Semaphore(4)

    async def text_of(name):
        async with turns:
            data = await asyncio.to_thread(FORMATS[name], speech)
            frames = [data[first : first + 9999] for first in range(0, len(data), 9999)]
            return (await client.transcribe(frames, encoding="auto", language="en")).text

    texts = dict(zip(FORMATS, await asyncio.gather(*map(text_of, FORMATS)), strict=True))
    differing = {name: text for name, text in texts.items() if plain(text) != plain(sentence)}
    assert not differing.keys() & LOSSLESS.keys(), differing
    assert len(differing) <= 3, differing
    assert all(error_rate([sentence], [text]).errors <= 3 for text in differing.values()), differing


@pytest.mark.thorough
@pytest.mark.parametrize("length", [0, 2**32 - 1, None])
async def test_a_wav_header_before_every_frame_is_not_heard(server, speech, length):
    samples = read(speech / "live-cases/two-sentences.flac")
    async with call(server, language="en", idle_ms=0) as caller:
        for frame in frames_of(samples):
            await caller.socket.send(wav(frame, length=length))
        finals = await caller.end()
    sentences = re.findall("[.?!]", "".join(final["text"] for final in finals))
    assert (len(sentences), caller.events[-1]["duration"]) == (3, 9.147)
    assert finals == await finals_of(server, samples, language="en", idle_ms=0)


async def test_an_upload_is_read_by_its_name(server):
    ulaw = HEADERLESS["ulaw"](read())
    async with httpx.AsyncClient(base_url=server.url, timeout=PATIENCE, trust_env=False) as http:
        form = await http.post("/v1/audio/transcriptions", files={"file": ("a.ulaw", ulaw)})
        named = {"Content-Disposition": 'attachment; filename="a b.ulaw"'}
        body = await http.post("/v1/listen", content=ulaw, headers=named)
        empty = await http.post("/v1/audio/transcriptions", files={"file": ("a.ulaw", b"")})
    start = {"mode": "offline", "wav_name": "a.ulaw", "wav_format": "others"}
    frames = [json.dumps(start), ulaw, json.dumps({"is_speaking": False})]
    [funasr], _ = await exchange(server, "/", frames, until=lambda reply: True)

    [deepgram] = body.json()["results"]["channels"][0]["alternatives"]
    assert words([form.json(), json.loads(funasr)]) == plain(CLIP_TEXT) * 2
    assert plain(deepgram["transcript"]) == plain(CLIP_TEXT)
    assert empty.status_code == 400
