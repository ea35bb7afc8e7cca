"""Whether a small first pass costs the second pass's model any accuracy.

    python -m perf.latency.second_pass MANIFEST

Each utterance is a stream with the default options, on the final model alone and then on both.
"""

import argparse
import asyncio
from pathlib import Path

from perf.support.callers import clip, serving, transcribe
from perf.support.processes import Server
from tritone.bench.manifest import read_manifest
from tritone.bench.scoring import error_rate

CALLERS = 8


async def texts(server: Server, paths: list[Path]) -> list[str]:
    turns = asyncio.Semaphore(CALLERS)

    async def text(path: Path) -> str:
        async with turns:
            heard = await transcribe(server, clip(path), packet=1, live=False)
        return " ".join(final["text"] for _, final in heard)

    return await asyncio.gather(*map(text, paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--first", default="openai/whisper-tiny")
    parser.add_argument("--final", default="openai/whisper-base")
    arguments = parser.parse_args()
    utterances = read_manifest(arguments.manifest)
    alone = [f"--model={arguments.final}"]
    for flags in (alone, [f"--model={arguments.first}", f"--final-model={arguments.final}"]):
        with serving(*flags, "--max-delay=600") as server:
            heard = asyncio.run(texts(server, [each.path for each in utterances]))
        print(*flags, error_rate([each.text for each in utterances], heard), flush=True)


if __name__ == "__main__":
    main()
