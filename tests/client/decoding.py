"""Drives a decoder as the gateway does: one task writes while another reads."""

import asyncio
import math

import numpy as np

from tritone_common.audio import AudioFormat
from tritone_common.audio.decoder import Decoder


async def pieces(
    frames, encoding="auto", whole_file=False, is_live=False, longest=math.inf, **format
):
    """A frame that is not bytes stands for a flush with that tag."""
    decoder = Decoder(AudioFormat(encoding, **format), whole_file, is_live, longest)

    async def write():
        for frame in frames:
            await (decoder.write(frame) if isinstance(frame, bytes) else decoder.flush(frame))
            await asyncio.sleep(0)
        decoder.end()

    writing = asyncio.create_task(write())
    try:
        while True:
            await decoder.wait(4000)
            yield (piece := decoder.take(50_000))
            if piece.last:
                return
    finally:
        decoder.close()
        await writing


async def decode(frames, *arguments, **options):
    found = [piece.samples async for piece in pieces(frames, *arguments, **options)]
    return np.concatenate([samples for samples in found if samples.size] or found, axis=1)
