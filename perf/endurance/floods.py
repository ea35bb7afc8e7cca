"""How long a stream waits while another connection sends 700,000 empty frames.

The stream sends `finalize` again and again. It exits with 1 if an answer takes 0.5 s or more.
"""

import asyncio
import json
import sys
import time

from websockets.frames import Opcode

from perf.endurance.oversized import fragments, masked
from perf.support.callers import TINY_TRANSDUCER, call
from perf.support.processes import Server, tritone

FRAMES, LONGEST_WAIT_SECONDS = 700_000, 0.5
_WATCHED_SECONDS = 2


async def longest_wait(server: Server, flood: bytes) -> float:
    waits = []
    async with call(server) as neighbour, call(server) as flooder:
        flooder.transport.write(flood)
        over = time.monotonic() + _WATCHED_SECONDS
        while (began := time.monotonic()) < over:
            await neighbour.send('{"type": "finalize"}')
            while json.loads(await neighbour.recv())["type"] != "finalized":
                pass
            waits.append(time.monotonic() - began)
        flooder.transport.abort()
    return max(waits)


def main() -> None:
    floods = {
        "Nothing": b"",
        "Pings": masked(Opcode.PING) * FRAMES,
        "Pongs": masked(Opcode.PONG) * FRAMES,
        "Fragments": fragments(FRAMES),
        "Messages": masked(Opcode.BINARY) * FRAMES,
    }
    with tritone("serve", f"--model={TINY_TRANSDUCER}") as server:
        waits = {name: asyncio.run(longest_wait(server, flood)) for name, flood in floods.items()}
    print("| Sent | The longest wait, s |\n| --- | ---: |")
    for name, seconds in waits.items():
        print(f"| {name} | {seconds:.3f} |")
    sys.exit(max(waits.values()) >= LONGEST_WAIT_SECONDS)


if __name__ == "__main__":
    main()
