"""How much of a partial is `stable`, and how often that part is different in the final.

python -m perf.accuracy.stability SPEECH [--only calls,sentences] [--every N] [--streams N] [--itn]
    [flags of tritone serve]

The audio goes at the pace of speech, since only such audio gets partials.
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from more_itertools import chunked, split_after

from perf.accuracy import checks, turns
from perf.support.callers import call, say
from perf.support.processes import Server, tritone
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.pcm import to_s16le
from tritone_common.protocol.events import Final, Partial, from_wire
from tritone_common.transcript.text import bare, units

_PACKET_SECONDS = 0.1


def count(events: Sequence[Partial | Final]) -> Counter[str]:
    """Of one channel's events. A word that many partials call stable is "marked" only once."""
    counts = Counter[str]()
    for *partials, final in split_after(events, lambda event: isinstance(event, Final)):
        marked: dict[tuple[int, str], bool] = {}
        for partial in partials:
            assert isinstance(partial, Partial)
            words, stable = units(partial.text), len(units(partial.text[: partial.stable]))
            kept = set(_kept(words, units(final.text), _plain))
            exact = set(_kept(words, units(final.text), str.strip))
            counts.update(shown=len(words), stable=stable)
            counts.update(restyled=len((kept - exact) & set(range(stable))))
            for index, word in enumerate(words[:stable]):
                marked.setdefault((index, _plain(word)), index not in kept)
        counts.update(marked=len(marked), changed=sum(marked.values()))
    return counts


def _plain(word: str) -> str:
    return bare(word).lower()


def _kept(words: list[str], final: list[str], key: Callable[[str], str]) -> Iterator[int]:
    matcher = SequenceMatcher(None, list(map(key, words)), list(map(key, final)), autojunk=False)
    for first, _, size in matcher.get_matching_blocks():
        yield from range(first, first + size)


async def hear(server: Server, samples: Samples, itn: bool) -> list[Partial | Final]:
    async with call(server, language="en", itn=itn) as connection:
        audio = to_s16le(np.pad(samples, (0, SAMPLE_RATE)))
        saying = asyncio.create_task(say(connection, audio, _PACKET_SECONDS, live=True))
        events = [from_wire(json.loads(frame)) async for frame in connection]
        await saying
    return [event for event in events if isinstance(event, Partial | Final)]


async def report(
    server: Server, name: str, streams: Sequence[Sequence[Samples]], itn: bool
) -> None:
    """The streams of each group are sent side by side."""
    counts = Counter[str]()
    for group in streams:
        for events in await asyncio.gather(*(hear(server, each, itn) for each in group)):
            counts += count(events)
    print(
        f"{name}: {counts['changed']} of {counts['marked']} stable words changed "
        f"({counts['changed'] / max(counts['marked'], 1):.1%}); "
        f"{counts['stable'] / max(counts['shown'], 1):.0%} of the partials' words were stable; "
        f"{counts['restyled'] / max(counts['stable'], 1):.1%} of those got another capital or mark",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--only", default="calls,sentences")
    parser.add_argument("--every", type=int, default=5, help="take a part of the sentences")
    parser.add_argument("--streams", type=int, default=2, help="at once")
    parser.add_argument("--itn", action="store_true")
    arguments, flags = parser.parse_known_args()
    sentences = checks.recordings(arguments.speech / "en")[:: arguments.every]
    audio = {
        "calls": [side for sides in turns.calls(arguments.speech / "calls") for side in sides],
        "sentences": sentences,
    }
    with tritone("serve", *flags) as server:
        for name in arguments.only.split(","):
            groups = chunked((each.samples for each in audio[name]), arguments.streams)
            asyncio.run(report(server, name, list(groups), arguments.itn))


if __name__ == "__main__":
    main()
