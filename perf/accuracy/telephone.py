"""What a telephone line and Opus cost in accuracy, through the gateway in 20 ms frames."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import av
import click
import numpy as np
import soxr

from perf.support.processes import CORES, tritone
from tritone.bench.manifest import Utterance, read_manifest
from tritone.bench.scoring import error_rate
from tritone_client import AsyncClient
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

PHONE_RATE = 8_000
FRAME_BYTES = {"s16le": 640, "mulaw": 160}  # 20 ms
STREAMS = 4


def to_mulaw(samples: Samples) -> bytes:
    """By FFmpeg's encoder, so that our own table is not checked against itself."""
    codec = av.CodecContext.create("pcm_mulaw", "w")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.format, codec.layout = PHONE_RATE, "s16", "mono"
    narrow = np.frombuffer(to_s16le(soxr.resample(samples, SAMPLE_RATE, PHONE_RATE)), np.int16)
    frame = av.AudioFrame.from_ndarray(narrow[None], "s16", "mono")
    frame.sample_rate = PHONE_RATE
    return b"".join(map(bytes, codec.encode(frame) + codec.encode(None)))


async def hear(client: AsyncClient, utterances: Sequence[Utterance], phone: bool) -> list[str]:
    options: dict[str, Any] = {"encoding": "mulaw", "sample_rate": PHONE_RATE} if phone else {}
    step = FRAME_BYTES[options.get("encoding", "s16le")]
    turns = asyncio.Semaphore(STREAMS)

    async def frames(path: Path) -> AsyncIterator[bytes]:
        data = (to_mulaw if phone else to_s16le)(read_audio(path))
        for first in range(0, len(data), step):
            yield data[first : first + step]

    async def text_of(path: Path) -> str:
        async with turns:  # with a live call's endpoint, but not at its pace
            heard = await client.transcribe(
                frames(path), **options | {"language": "en", "endpoint_ms": None}
            )
        return heard.text

    return await asyncio.gather(*(text_of(utterance.path) for utterance in utterances))


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--every", default=2, help="Take one English utterance in so many.")
def main(manifest: Path, every: int) -> None:
    utterances = read_manifest(manifest)[::every]
    with tritone("serve", cores=len(CORES)) as server:
        url = server.said["url"]
        for name, client, phone in [
            ("16 kHz PCM", AsyncClient(url), False),
            ("8 kHz mu-law", AsyncClient(url), True),
            ("Opus", AsyncClient(url, compression="opus"), False),
        ]:
            texts = asyncio.run(hear(client, utterances, phone))
            click.echo(f"{name:13} {error_rate([each.text for each in utterances], texts)}")


if __name__ == "__main__":
    main()
