"""One clip in every format, decoded by the gateway."""

import asyncio

from tests.client.recordings import FORMATS, LOSSLESS
from tests.support.audio import CLIP_SENTENCES, RATE, plain, read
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
