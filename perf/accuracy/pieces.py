"""What it costs a ten-digit number to be finalized after each group, as Pipecat does.

python -m perf.accuracy.pieces SPEECH [--numbers N] [flags of tritone serve]

Each number is one speaker's single digits, in groups of three, three and four.
"""

import argparse
import asyncio
import random
import re
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
from more_itertools import map_reduce

from perf.support.processes import tritone
from tritone.bench.manifest import read_manifest
from tritone_client import AsyncClient, Final
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.transcript.numerals import SMALL

_GROUPS = (3, 3, 4)
_IN_A_GROUP, _AFTER_A_GROUP = (np.zeros(int(s * SAMPLE_RATE), np.float32) for s in (0.08, 0.4))
_FIGURES = {word: str(digit) for digit, word in enumerate(SMALL[:10])} | {"oh": "0"}


def digits_of(text: str) -> str:
    words = (_FIGURES.get(word, word) for word in re.findall(r"[a-z]+|\d", text.lower()))
    return " ".join(words)


async def hear(url: str, pieces: Sequence[Samples]) -> str:
    async with AsyncClient(url).stream(language="en", partials=False) as stream:
        for piece in pieces:
            await stream.send(piece)
            await stream.finalize()
        await stream.end()
        return " ".join([event.text async for event in stream if isinstance(event, Final)])


async def report(url: str, speech: Path, count: int) -> None:
    chance, listed = random.Random(0), read_manifest(speech / "digits")
    speakers = list(map_reduce(listed, lambda each: each.path.stem.split("_")[1]).values())
    references, heard = [], dict[str, list[str]]()
    for _ in range(count):
        own = chance.choice(speakers)
        digits = [chance.choices(own, k=size) for size in _GROUPS]
        groups = [
            np.concatenate(
                [*(np.append(_IN_A_GROUP, read_audio(d.path)) for d in group), _AFTER_A_GROUP]
            )
            for group in digits
        ]
        references.append(digits_of(" ".join(each.text for group in digits for each in group)))
        for way, reading in {
            "whole": hear(url, [np.concatenate(groups)]),
            "finalized after each group": hear(url, groups),
        }.items():
            heard.setdefault(way, []).append(digits_of(await reading))
    for way, texts in heard.items():
        right = sum(map(str.__eq__, references, texts))
        wrong = jiwer.wer(references, texts)
        print(f"{way}: {wrong:.1%} of digits wrong, {right} of {count} numbers right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--numbers", type=int, default=40)
    arguments, flags = parser.parse_known_args()
    with tritone("serve", *flags) as server:
        asyncio.run(report(server.said["url"], arguments.speech, arguments.numbers))


if __name__ == "__main__":
    main()
