"""Whether a small first pass costs the second pass's model any accuracy, or speed on a long file.

    python -m perf.latency.second_pass MANIFEST

Each utterance is a stream with the default options, on the final model alone and then on both.
The long file is every third of them, end to end.
"""

import argparse
import asyncio
import statistics
import time
from pathlib import Path

from perf.support.callers import BYTES_PER_SECOND, clip, serving, transcribe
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


async def speed(server: Server, paths: list[Path]) -> float:
    """In audio seconds a second."""
    audio, began = b"".join(map(clip, paths)), time.monotonic()
    await transcribe(server, audio, packet=1, live=False, recording=True)
    return len(audio) / BYTES_PER_SECOND / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--first", default="openai/whisper-tiny")
    parser.add_argument("--final", default="openai/whisper-base")
    arguments = parser.parse_args()
    utterances = read_manifest(arguments.manifest)
    paths = [each.path for each in utterances]
    alone = [f"--model={arguments.final}"]
    for flags in (alone, [f"--model={arguments.first}", f"--final-model={arguments.final}"]):
        with serving(*flags, "--max-delay=600") as server:
            heard = asyncio.run(texts(server, paths))
            speeds = [asyncio.run(speed(server, paths[::3])) for _ in range(3)]
        print(*flags, error_rate([each.text for each in utterances], heard), flush=True)
        print(f"the long file: {statistics.median(speeds):.1f} times real time", flush=True)


if __name__ == "__main__":
    main()
