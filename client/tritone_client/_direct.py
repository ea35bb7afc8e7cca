"""Carries a stream straight to a node's `streaming_asr`, with no gateway between."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, replace
from typing import Any

from tritone_client._link import DecodingLink
from tritone_common.audio import SAMPLE_RATE, AudioError, AudioFormat, Piece, Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Done, Event, Final, Finalized, Ready
from tritone_common.triton import NO_SAMPLES, Result, Sequence, Triton

_REQUEST_SAMPLES = 4 * SAMPLE_RATE
_GATHER_S = 0.5  # the longest that audio waits for more
_POLL_S = 0.05
_KEEP_ALIVE_S = 20.0  # a node drops a sequence after 60 s without a request
_MOST_LEAD_S = 3.0  # audio further ahead of the clock gives way to live streams
_MOST_PENDING_S = 45.0
_DEFAULT_IDLE_MS = 2000
_IDLE = object()


class DirectLink(DecodingLink):
    """One sequence for each channel."""

    def __init__(
        self, address: str, format: AudioFormat, options: dict[str, Any], timeout: float
    ) -> None:
        self._options = dict(options)
        self._idle_ms = self._options.pop("idle_ms", _DEFAULT_IDLE_MS)
        if not isinstance(self._idle_ms, int) or self._idle_ms < 0:
            raise TritoneError("invalid_argument", "idle_ms must be a whole number, 0 or more")
        super().__init__(format)
        self._format = format
        self._timeout = timeout
        self._triton = Triton(address)
        self._sequences = [Sequence(self._triton, self._options)]
        self._results: dict[int, Result] = {}  # each channel's latest
        self._samples = 0
        self._opened = self._asked = time.monotonic()
        self._written: float | None = None  # when audio last came, if any has since the last cut

    async def open(self) -> Ready:
        result = self._results[0] = await self._sequences[0].send(timeout=self._timeout)
        settings = {**asdict(self._format), **result.settings, "idle_ms": self._idle_ms}
        second_pass = ["final_model"] if result.node["final_model"] else []  # a gateway's work
        return Ready(secrets.token_hex(8), settings, (*result.unsupported, *second_pass))

    async def send(self, audio: bytes) -> None:
        self._written = None  # the time for which we keep the caller waiting is not idle
        await super().send(audio)
        self._written = time.monotonic()

    async def events(self) -> AsyncIterator[Event]:
        fault = None
        while True:
            try:
                piece = await self._next_piece()
            except AudioError as error:  # what was said before it is not lost
                fault, piece = error, Piece(NO_SAMPLES[None], last=True)
            async for event in self._hear(piece):
                yield event
            if isinstance(piece.tag, Finalized):
                yield piece.tag
            if piece.last:
                break
        for sequence in self._sequences:
            await sequence.send(end=True, timeout=self._timeout)
        if fault:
            raise fault
        yield Done(round(self._samples / SAMPLE_RATE, 3))

    async def close(self) -> None:
        self._decoder.close()
        await asyncio.gather(*(sequence.abandon() for sequence in self._sequences))
        await self._triton.close()

    @property
    def _pending(self) -> float:
        return max(result.pending for result in self._results.values())

    async def _next_piece(self) -> Piece:
        """Wait until there is a reason to make a request."""
        wanted = max(1, min(result.next_samples for result in self._results.values()))
        while True:
            seconds = _POLL_S if self._pending else _GATHER_S
            if self._idle_ms and self._written is not None:
                until_idle = self._written + self._idle_ms / 1000 - time.monotonic()
                seconds = min(seconds, max(until_idle, 0))
                if until_idle <= 0 and not self._decoder.buffered:
                    self._written = None
                    await self._decoder.flush(_IDLE)
            piece = await self._gather(wanted, _REQUEST_SAMPLES, seconds)
            is_due = self._pending or time.monotonic() - self._asked > _KEEP_ALIVE_S
            if piece.samples.size or piece.tag or piece.last or is_due:
                return piece

    async def _hear(self, piece: Piece) -> AsyncIterator[Event]:
        while len(self._sequences) < len(piece.samples):
            self._sequences.append(Sequence(self._triton, self._options))
        self._samples += piece.samples.shape[1]
        self._asked = time.monotonic()
        is_ahead = self._samples / SAMPLE_RATE > self._asked - self._opened + _MOST_LEAD_S
        closes = "end" if piece.last else "idle" if piece.tag is _IDLE else piece.tag and "finalize"

        rows: list[Samples] = list(piece.samples) if piece.samples.size else []
        finalize = bool(closes)
        while True:
            # A foreground request would block the recognizer until the background is done.
            background = is_ahead or self._pending > 0
            for channel, sequence in enumerate(self._sequences):
                result = self._results[channel] = await sequence.send(
                    rows[channel] if rows else NO_SAMPLES,
                    finalize=finalize,
                    background=background,
                    timeout=self._timeout,
                )
                for event in result.events:
                    if isinstance(event, Final) and event.reason == "finalize":
                        event = replace(event, reason=str(closes))
                    yield replace(event, channel=channel)
            if self._pending <= (0 if closes else _MOST_PENDING_S):
                return
            rows, finalize = [], False
            await asyncio.sleep(_POLL_S)
