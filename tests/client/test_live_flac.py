"""Live FLAC comes out frame by frame, and equals what FFmpeg's own parser gives."""

import asyncio
import random

import numpy as np
import pytest

from tests.client.decoding import decode, pieces
from tests.client.recordings import RATE, encode, warble
from tritone_common.audio import AudioError


def flac(samples, **options):
    return encode(samples, "flac", "flac", live=True, **options)


def cut(data, chance):
    bounds = sorted(chance.sample(range(len(data)), chance.choice([0, 3, 40])))
    return [data[a:b] for a, b in zip([0, *bounds], [*bounds, None], strict=True)]


@pytest.mark.parametrize("seed", range(12))
async def test_any_audio_in_any_packets(seed):
    chance, noise = random.Random(seed), np.random.default_rng(seed).uniform(-1, 1, RATE)
    parts = [warble(0.7), np.zeros(RATE), noise, np.full(RATE // 3, -8 / 32768)]  # 0xFFF8 syncs
    audio = np.concatenate(chance.sample(parts, 4), dtype=np.float32)
    shape = {
        "rate": chance.choice([8000, RATE, 44_100]),
        "layout": chance.choice(["mono", "stereo"]),
    }
    data = flac(audio, **shape)
    np.testing.assert_array_equal(
        await decode(cut(data, chance), is_live=True), await decode([data])
    )


async def test_a_flush_gets_every_frame_that_was_sent():
    heard = 0
    async for piece in pieces([flac(warble(3)), "now", b""], is_live=True):
        heard += piece.samples.shape[1]
        if piece.tag == "now":
            at_flush = heard
    assert at_flush == heard == 3 * RATE


@pytest.mark.parametrize("seed", range(12))
async def test_damage_costs_only_its_frames_or_gives_an_audio_error(seed):
    chance, data = random.Random(seed), bytearray(flac(warble(3)))
    places = [chance.randrange(len(data) if seed % 3 else 50) for _ in range(2)]
    for place in places:
        data[place] ^= chance.randrange(1, 256)
    try:
        audio = await asyncio.wait_for(decode(cut(bytes(data), chance), is_live=True), 20)
    except AudioError:
        assert min(places) < 50
    else:
        assert min(places) < 50 or audio.shape[1] > 2.3 * RATE
