"""Compresses a stream's audio on its way to another link."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from tritone_client._link import Link
from tritone_common.audio import SAMPLE_RATE, AudioFormat
from tritone_common.audio.decoder import Decoder
from tritone_common.audio.encoder import Compression, Encoder
from tritone_common.protocol.events import Done, Event, Finalized, Ready

_GATHER_S = 0.1  # each page costs 27 bytes, as much as 10 ms of Opus
_MOST_SAMPLES = SAMPLE_RATE  # encoded on the event loop in one go


class CompressingLink:
    def __init__(
        self, onward: Link, format: AudioFormat, compression: Compression, live: bool
    ) -> None:
        self._decoder = Decoder(format)
        self._onward = onward
        self._compression = compression
        self._live = live
        self._forwarding: asyncio.Task[None] | None = None
        self._fault: Exception | None = None

    async def open(self) -> Ready:
        ready = await self._onward.open()
        self._forwarding = asyncio.create_task(self._forward())
        return ready

    async def send(self, audio: bytes) -> None:
        await self._decoder.write(audio)

    async def finalize(self, id: str | int | None) -> None:
        await self._decoder.flush(Finalized(id))

    async def end(self) -> None:
        self._decoder.end()

    async def events(self) -> AsyncIterator[Event]:
        async for event in self._onward.events():
            if isinstance(event, Done) and self._fault:
                raise self._fault
            yield event

    async def close(self) -> None:
        if self._forwarding:
            self._forwarding.cancel()
        self._decoder.close()
        await self._onward.close()

    async def _forward(self) -> None:
        encoder = None
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER_S):
                        await self._decoder.wait(int(_GATHER_S * SAMPLE_RATE))
                piece = self._decoder.take(_MOST_SAMPLES)
                if piece.samples.size and not encoder:
                    encoder = Encoder(self._compression, len(piece.samples), self._live)
                if encoder:
                    await self._onward.send(encoder.encode(piece.samples, piece.last))
                if isinstance(piece.tag, Finalized):
                    await self._onward.finalize(piece.tag.id)
                if piece.last:
                    break
        except Exception as error:
            self._fault = error
        await self._onward.end()
