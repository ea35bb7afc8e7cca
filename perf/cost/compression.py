"""What the client's FLAC and Opus save, and the CPU time that they cost each side."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from tritone.bench.manifest import read_manifest
from tritone_common.audio import SAMPLE_RATE, AudioFormat, Samples
from tritone_common.audio.decoder import Decoder
from tritone_common.audio.encoder import Compression, Encoder
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

COMPRESSIONS: tuple[Compression | None, ...] = (None, "flac", "opus")


def encode(samples: Samples, compression: Compression | None, live: bool) -> list[bytes]:
    """In the messages that the client would send."""
    step = SAMPLE_RATE // 10 if live else SAMPLE_RATE
    blocks = [samples[None, first : first + step] for first in range(0, len(samples), step)]
    if compression is None:
        return [to_s16le(block) for block in blocks]
    encoder = Encoder(compression, 1, live)
    return [encoder.encode(block, last=block is blocks[-1]) for block in blocks]


async def decode(messages: Sequence[bytes], format: AudioFormat) -> None:
    """As the gateway does, with each message coming after the one before has been decoded."""
    decoder = Decoder(format)
    await decoder.write(messages[0])
    for message in messages[1:-1]:
        await decoder.write(message)
        await decoder.wait(1)
        decoder.take(2 * SAMPLE_RATE)
    await decoder.write(messages[-1])
    decoder.end()
    while not decoder.take(2 * SAMPLE_RATE).last:
        await decoder.wait(1)


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--every", default=5, help="Take one utterance in so many.")
def main(manifest: Path, every: int) -> None:
    samples = np.concatenate([read_audio(each.path) for each in read_manifest(manifest)[::every]])
    seconds = len(samples) / SAMPLE_RATE
    click.echo(f"{seconds:.0f} s of speech; CPU in ms for each second of it")
    click.echo("            kbit/s  encode  decode")
    for compression in COMPRESSIONS:
        for live in (True, False):
            began = time.process_time()
            messages = encode(samples, compression, live)
            encoded = time.process_time()
            asyncio.run(decode(messages, AudioFormat("auto" if compression else "s16le")))
            costs = np.diff([began, encoded, time.process_time()]) * 1000 / seconds
            click.echo(
                f"{compression or 'pcm':5} {'live' if live else 'file':5} "
                f"{sum(map(len, messages)) / 125 / seconds:6.1f}  {costs[0]:6.2f}  {costs[1]:6.2f}"
            )


if __name__ == "__main__":
    main()
