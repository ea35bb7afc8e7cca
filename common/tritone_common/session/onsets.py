"""Hears speech start while a stream's own requests are waiting for a busy recognizer.

A copy of the audio goes to the node's voice detector alone, at once where it grows louder. The
stream's own sequence reports the same starts, only later. So at any trouble this one just stops,
and it needs no failover.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Finalized, SpeechStarted, SpeechStopped
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Report, Start, Transport
from tritone_common.session.pump import Item, Pump
from tritone_common.session.quiet import QuietGate
from tritone_common.session.single_node import SingleNodeLink
from tritone_common.session.triton import DetectorSequence

_PAUSE_MS = 200  # after which the turn model may end a turn
_MOST_BEHIND_SECONDS, _LARGEST_WRITE_BYTES = 2.0, 1 << 18  # so that no write has to wait
_PATIENCE_SECONDS = 5


class Onsets:
    runs_second_pass = False

    def __init__(
        self,
        start: Start,
        transport: Transport,
        emit: Callable[[Report, float | None], Awaitable[None]],
        told_until: Callable[[int], float],
    ) -> None:
        """`told_until` gives the time of the last start or stop that a channel was given."""
        self._transport, self._emit, self._options = transport, emit, start.options
        self._told_until = told_until
        self._starts: dict[int, float] = {}  # each channel's latest
        self._stops: dict[int, SpeechStopped] = {}
        self._cut_after = -1.0  # the latest stop that came before a cut
        detecting = replace(start, options=_for_detector(start.options))
        self._pump = Pump(detecting, self, self._pass_on, QuietGate())
        self._work = asyncio.create_task(self._run())

    @property
    def _has_stopped(self) -> bool:
        return self._work.done() or bool(self._work.cancelling())

    def link(self, waits: bool) -> SingleNodeLink:
        return SingleNodeLink(DetectorSequence(self._transport, _PATIENCE_SECONDS))

    async def write(self, audio: bytes) -> None:
        if self._has_stopped:
            return
        is_live = not self._pump.in_background and self._pump.live_backlog < _MOST_BEHIND_SECONDS
        if not is_live or len(audio) > _LARGEST_WRITE_BYTES:
            self.close()
        else:
            await self._pump.write(audio)

    async def cut(self, options: Options | None) -> None:
        """The stream's own detector starts afresh here, and the two must hear alike."""
        if not self._has_stopped:
            self._options = options or self._options
            await self._pump.cut("finalize", Finalized(), options and _for_detector(options))

    def close(self) -> list[Awaitable[None]]:
        self._work.cancel()
        return self._pump.release()

    async def _run(self) -> None:
        with contextlib.suppress(TritoneError):
            await self._pump.open()
            await self._pump.run()
        self._pump.release()

    async def _pass_on(self, item: Item, due: float | None) -> None:
        if isinstance(item, SpeechStopped):
            self._stops[item.channel] = item
        elif isinstance(item, Finalized):
            self._cut_after = max((each.time for each in self._stops.values()), default=-1)
        elif isinstance(item, SpeechStarted):
            await self._announce(item, due)

    async def _announce(self, start: SpeechStarted, due: float | None) -> None:
        stop, before = self._stops.pop(start.channel, None), self._starts.get(start.channel, 0)
        self._starts[start.channel] = start.time
        if self._told_until(start.channel) < before:
            return  # the turn before has yet to be told, and would then be too late
        # A start must follow a stop, and the stream's own may still wait with its final.
        if stop and self._ended_turn(stop, start):
            await self._emit(stop, due)
        await self._emit(start, due)

    def _ended_turn(self, stop: SpeechStopped, start: SpeechStarted) -> bool:
        """Only the stream's own sequence knows what the turn model made of a pause."""
        is_long = (start.time - stop.time) * 1000 >= self._options.endpoint_ms
        return (is_long or stop.time <= self._cut_after) and self._options.turn_detection != "model"


def _for_detector(own: Options) -> Options:
    """So that it cuts the audio as the stream's own sequence does."""
    by_model = own.turn_detection == "model"
    return Options(
        model=own.model,
        speech_events=True,
        endpoint_ms=min(own.endpoint_ms, _PAUSE_MS) if by_model else own.endpoint_ms,
        idle_ms=own.idle_ms,
    )
