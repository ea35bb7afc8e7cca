"""What cutting at short pauses costs in accuracy. It chose the floor of Deepgram's endpointing."""

import asyncio
from pathlib import Path

import click

from tritone.bench.manifest import Utterance, read_manifest
from tritone.bench.scoring import error_rate
from tritone_common.audio.files import read_audio
from tritone_common.protocol.options import Options
from tritone_common.session.triton import Triton

ENDPOINTS_MS = (25, 100, 300, 500, 600)


async def measure(address: str, utterances: list[Utterance]) -> None:
    triton = Triton(address)
    recordings = [read_audio(utterance.path) for utterance in utterances]
    for endpoint_ms in ENDPOINTS_MS:
        options = Options(language="en", endpoint_ms=endpoint_ms)
        heard = [await triton.recognize(samples, options, live=True) for samples in recordings]
        texts = [" ".join(final.text for final in finals) for finals in heard]
        rate = error_rate([utterance.text for utterance in utterances], texts)
        click.echo(f"{endpoint_ms:4} ms  {sum(map(len, heard)):4} segments  {rate}")
    await triton.close()


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--triton", default="127.0.0.1:8001", help="A running node's gRPC address.")
@click.option("--every", default=3, help="Take one English utterance in so many.")
def main(manifest: Path, triton: str, every: int) -> None:
    asyncio.run(measure(triton, read_manifest(manifest)[::every]))


if __name__ == "__main__":
    main()
