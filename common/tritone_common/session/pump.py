"""Moves a stream's audio from its decoder to one sequence for each channel."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.decoder import Decoder, Piece
from tritone_common.audio.echo.suppressor import EchoSuppressor
from tritone_common.process.tasks import together
from tritone_common.protocol.audio_format import NO_SAMPLES
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Finalized
from tritone_common.protocol.node_protocol import MAX_REQUEST_SAMPLES, StepResult
from tritone_common.protocol.options import Options
from tritone_common.session import quiet
from tritone_common.session.channel import Channel
from tritone_common.session.driver import FirstPassEager, FirstPassFinal, SequenceDriver
from tritone_common.session.interface import Cut, Links, Report, Start, now
from tritone_common.session.realtime import RealtimeBudget

_GATHER_S = 1.0  # the longest that audio waits for more
_FINALIZE_COST_S = 0.1  # counted as audio, so that a flood of them gives way to live streams
_IDLE_CHECK_S = 0.05
_USUAL_CHANNELS = 2  # of a container that is split, until its header tells
_ECHO_STEP = 2 * SAMPLE_RATE  # searched on the event loop in one go


class CaughtUp:
    """No channel is owed a final for the audio so far."""


Item = Report | FirstPassFinal | FirstPassEager | CaughtUp
# The second argument is when the live audio behind the item had all come. It is None for audio
# that is ahead of the clock.
Emit = Callable[[Item, float | None], Awaitable[None]]


@dataclass(frozen=True)
class _Cut:
    """A point in the audio at which the open segment closes."""

    reason: str
    made: float
    answer: Finalized | None = None
    options: Options | None = None  # for the audio after it


class Pump:
    """Keeps one request in flight for each channel. What arrives meanwhile waits for the next."""

    def __init__(
        self, start: Start, nodes: Links, emit: Emit, gate: quiet.QuietGate | None = None
    ) -> None:
        self._gate = gate
        self._audio, self._options, self._nodes, self._emit = (
            start.audio,
            start.options,
            nodes,
            emit,
        )
        is_live = not (start.whole_file or start.options.recording)
        self._decoder = Decoder(
            start.audio, start.whole_file, is_live, start.longest_seconds, start.may_be_empty
        )
        self._channels: list[Channel] = []
        self._echo: EchoSuppressor | None = None
        self._clock = asyncio.get_running_loop().time  # `now` makes a system call to find it
        self._budget = RealtimeBudget(now())
        self._quiet_since: float | None = None  # set while the caller could send, and has sent
        self._due: float | None = None
        self._is_released = False
        self._last_final_at = 0  # in samples
        self.samples = 0  # of one channel
        self.on_audio: Callable[[float], None] = lambda seconds: None

    @property
    def live_backlog(self) -> float:
        return 0.0 if self.in_background else self._decoder.buffered / SAMPLE_RATE

    @property
    def channels(self) -> int:
        return len(self._channels)

    @property
    def in_background(self) -> bool:
        return self._options.recording or self._budget.ahead

    async def open(self) -> StepResult:
        """Take a slot for every channel that is expected, and return the first one's result."""
        declared = _USUAL_CHANNELS if self._audio.encoding == "auto" else self._audio.channels
        await self._open_channels(declared if self._audio.split_channels else 1, waits=False)
        return self._channels[0].driver.result

    async def write(self, audio: bytes) -> None:
        self._quiet_since = None  # the time for which we keep the caller waiting is not idle
        await self._decoder.write(audio)
        self._quiet_since = self._clock()

    async def cut(
        self, reason: str, answer: Finalized | None = None, options: Options | None = None
    ) -> None:
        self._quiet_since = None
        await self._decoder.flush(_Cut(reason, now(), answer, options))

    def end(self) -> None:
        self._decoder.end()

    async def run(self) -> TritoneError | None:
        """Until the audio has ended. If bad audio ended it, return that error."""
        fault = None
        while True:
            drivers = [each.driver for each in self._channels]
            wanted = min(each.result.next_samples for each in drivers)
            wanted = min(
                MAX_REQUEST_SAMPLES, self._echo.needed_for(wanted) if self._echo else wanted
            )
            if self._gate and self._gate.is_holding:
                wanted = quiet.STEP
            polls = [each.driver.poll_after or 0 for each in self._channels if each.is_owed]
            await self._gather(wanted, min([_GATHER_S, *polls]))
            waited = max(0, self._decoder.buffered - wanted) / SAMPLE_RATE
            try:
                piece = self._decoder.take(MAX_REQUEST_SAMPLES)
            except TritoneError as error:  # what was said before it is not lost
                nothing = np.zeros((self._decoder.channels or 1, 0), np.float32)
                fault, piece = error, Piece(nothing, None, True)
            if self._gate and not fault:
                if not (passed := self._gate.pass_on(piece)):
                    continue
                piece = passed
            rows = await self._without_echo(piece)
            has_news = piece.samples.size or piece.last
            if piece.tag or polls or (has_news and not self._can_skip(rows)):
                await self._hear(piece, rows, waited)
            elif has_news:
                await self._skip(piece, rows)
            if piece.last:
                break
        for channel in self._channels:
            if final := channel.driver.unfinished(round(self.samples / SAMPLE_RATE, 3)):
                await self._emit(final, None)
        return fault

    def release(self) -> list[Awaitable[None]]:
        self._decoder.close()
        self._is_released = True
        return list(filter(None, (each.release() for each in self._channels)))

    async def _gather(self, wanted: int, seconds: float) -> None:
        """Wait for enough audio, or for as long as anything else can wait."""
        idle = self._options.idle_ms / 1000
        check = min(_IDLE_CHECK_S, idle / 2)
        if idle:
            is_quiet = self._quiet_since is not None
            seconds = min(seconds, idle - check - self._quiet_for() if is_quiet else max(idle, 0.1))
        if await self._arrives(wanted, seconds) or not idle:
            return
        # If this process was held up, the caller's audio may be waiting in the socket. So a
        # stream is idle only after a short wait that has ended on time.
        while self._quiet_for() >= idle - check:
            began = now()
            if await self._arrives(wanted, check):
                return
            if now() - began < check + _IDLE_CHECK_S and self._quiet_for() >= idle - check:
                await self.cut("idle")

    async def _arrives(self, wanted: int, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._decoder.wait(wanted)
                return True
        return False

    def _quiet_for(self) -> float:
        return 0.0 if self._quiet_since is None else now() - self._quiet_since

    async def _without_echo(self, piece: Piece) -> Sequence[Samples]:
        """Each channel's next samples. One that may hold an echo lags a little until a cut."""
        if len(piece.samples) == 1:
            return [piece.samples[0]]
        self._echo = self._echo or EchoSuppressor(len(piece.samples))
        *steps, last = np.hsplit(
            piece.samples, range(_ECHO_STEP, piece.samples.shape[1], _ECHO_STEP)
        )
        given = []
        for step in steps:
            given.append(self._echo.push(step))
            await asyncio.sleep(0)
        given.append(self._echo.push(last, flush=bool(piece.tag or piece.last)))
        return [np.concatenate(parts) for parts in zip(*given, strict=True)]

    def _can_skip(self, rows: Sequence[Samples]) -> bool:
        """Whether they are digital silence between turns, as a muted line sends."""
        is_idle = all(each.can_skip for each in self._channels)
        return is_idle and len(rows) == len(self._channels) and not any(map(np.any, rows))

    async def _skip(self, piece: Piece, rows: Sequence[Samples]) -> None:
        self._budget.spend(piece.samples.shape[1] / SAMPLE_RATE, now())
        skipped = [each.skip(len(row)) for each, row in zip(self._channels, rows, strict=True)]
        self._count(piece.samples)
        for progress in skipped:
            await self._emit(progress, None)
        await self._say_if_caught_up()

    def _count(self, samples: Samples) -> None:
        self.samples += samples.shape[1]
        self.on_audio(samples.size / SAMPLE_RATE)

    async def _hear(self, piece: Piece, rows: Sequence[Samples], waited: float) -> None:
        cut = piece.tag if isinstance(piece.tag, _Cut) else None
        seconds, asked = piece.samples.shape[1] / SAMPLE_RATE, now()
        self._budget.spend(seconds + (_FINALIZE_COST_S if cut else 0), asked)
        background = self.in_background
        self._due = None if background else min(asked - waited, cut.made if cut else asked)
        closes = cut.reason if cut else "end" if piece.last else None

        await self._open_channels(len(rows), waits=True)
        while len(self._channels) > (self._decoder.channels or len(self._channels)):
            self._channels.pop().release()
        heard = zip(self._channels, chain(rows, repeat(NO_SAMPLES)), strict=False)
        await together(
            *(channel.hear(row, closes, background, self._pass_on) for channel, row in heard)
        )
        self._count(piece.samples)
        await self._say_if_caught_up()
        if cut and cut.options:
            self._options = cut.options
            await together(*(each.restart(cut.options, self._pass_on) for each in self._channels))
        if cut and cut.answer:
            await self._emit(cut.answer, self._due)
        elif cut and len(self._channels) > 1:
            await self._emit(Cut(), self._due)

    async def _say_if_caught_up(self) -> None:
        is_behind = (each.is_owed or each.samples < self._last_final_at for each in self._channels)
        if self._audio.split_channels and not any(is_behind):
            await self._emit(CaughtUp(), self._due)

    async def _open_channels(self, count: int, waits: bool) -> None:
        while len(self._channels) < count and not self._is_released:
            driver = SequenceDriver(
                len(self._channels), self._options, self._nodes.runs_second_pass
            )
            self._channels.append(Channel(driver, self._nodes.link(waits)))
            await self._channels[-1].open(self._pass_on)

    async def _pass_on(self, item: Item) -> None:
        if isinstance(item, FirstPassFinal):
            self._last_final_at = max(
                self._last_final_at, self._channels[item.final.channel].samples
            )
        await self._emit(item, self._due)
