"""Word errors on real calls by channel, when each side also holds the other's echo.

python -m perf.accuracy.echo SPEECH [SERVER FLAGS]
"""

import argparse
import asyncio
from pathlib import Path
from typing import Any

import numpy as np

from perf.accuracy import conversations
from perf.accuracy.lines import ECHOES, Echo
from perf.support.processes import tritone
from tritone.bench.scoring import ErrorRate, error_rate
from tritone_client import AsyncClient, Final
from tritone_common.audio import Samples


async def sides(url: str, channels: Samples) -> list[str]:
    """What each channel says, heard live."""
    asked: dict[str, Any] = {"split_channels": True, "language": "en", "partials": False}
    async with AsyncClient(url, timeout=900).stream(channels.T, **asked) as stream:
        finals = [event async for event in stream if isinstance(event, Final)]
    return [" ".join(each.text for each in finals if each.channel == n) for n in (0, 1)]


async def errors(url: str, speech: Path, echo: Echo | None) -> ErrorRate:
    calls = conversations.calls(speech)
    pairs = [call.channels for call in calls]
    if echo:
        pairs = [np.stack([echo.added(*pair), echo.added(*pair[::-1])]) for pair in pairs]
    heard = await asyncio.gather(*(sides(url, pair) for pair in pairs))
    references = [text for call in calls for text in call.texts]
    return error_rate(references, [text for call in heard for text in call])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("speech", type=Path)
    arguments, flags = parser.parse_known_args()
    with tritone("serve", "--max-delay=600", *flags) as server:
        for echo in (None, *ECHOES):
            with server.measured(memory=False) as usage:
                rate = asyncio.run(errors(server.said["url"], arguments.speech, echo))
            print(f"{echo or 'no echo'}: {rate}, {usage.cpu_seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
