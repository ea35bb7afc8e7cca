"""Many live streams from one core: a task and a timer for each frame would not keep the pace."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from websockets.frames import Frame, Opcode

from perf.support.callers import BYTES_PER_SECOND, call, finals
from perf.support.processes import Server, Usage

PACKET_SECONDS = 0.02

_SLOTS = 20  # moments within a packet's time, among which the streams are spread
_STAGGER_PACKETS = 50  # the streams begin within this many, so that they are not in step


@dataclass(frozen=True)
class Heard:
    usage: Usage
    done: int  # streams that ended well
    late: float  # the longest from the time at which a stream's audio was over to its close
    sent_late: float  # the most that the load itself fell behind
    finals: int


async def chorus(
    server: Server, streams: int, audio: bytes, hold: float = 0, **options: object
) -> Heard:
    """Each stream says nothing for `hold` seconds, and then the audio at real-time pace."""
    size = round(PACKET_SECONDS * BYTES_PER_SECOND)
    frames = [
        Frame(Opcode.BINARY, audio[first : first + size]) for first in range(0, len(audio), size)
    ]
    frames.append(Frame(Opcode.TEXT, b'{"type": "end"}'))
    wire = [frame.serialize(mask=True) for frame in frames]
    async with AsyncExitStack() as stack:
        calls = [await stack.enter_async_context(call(server, **options)) for _ in range(streams)]
        # In slots. The factor is coprime to their number, so the first streams already differ.
        starts = [index * 389 % (_SLOTS * _STAGGER_PACKETS) for index in range(streams)]

        async def listen(index: int) -> tuple[float, int]:
            count = len(await finals(calls[index]))
            over = began + (starts[index] / _SLOTS + len(wire) - 1) * PACKET_SECONDS
            return time.monotonic() - over, count

        with server.measured(memory=False) as usage:
            began = time.monotonic() + hold
            listening = asyncio.gather(*map(listen, range(streams)))
            sent_late = await _send([each.transport for each in calls], starts, wire, began)
            delays, counts = zip(*await listening, strict=True)
    done = sum(each.close_code == 1000 for each in calls)
    return Heard(usage, done, max(delays), sent_late, sum(counts))


async def _send(
    transports: Sequence[asyncio.Transport],
    starts: Sequence[int],
    wire: Sequence[bytes],
    began: float,
) -> float:
    by_slot: list[list[tuple[asyncio.Transport, int]]] = [[] for _ in range(_SLOTS)]
    for transport, start in zip(transports, starts, strict=True):
        by_slot[start % _SLOTS].append((transport, start // _SLOTS))
    behind = 0.0
    for moment in range((len(wire) + _STAGGER_PACKETS) * _SLOTS):
        packet, slot = divmod(moment, _SLOTS)
        wait = began + moment * PACKET_SECONDS / _SLOTS - time.monotonic()
        behind = max(behind, -wait)
        await asyncio.sleep(wait)
        for transport, first in by_slot[slot]:
            if 0 <= packet - first < len(wire):
                transport.write(wire[packet - first])
    return behind
