"""The seam between a stream and whatever carries it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Protocol

from tritone_common.audio import AudioFormat, Decoder, Piece
from tritone_common.events import Event, Finalized, Ready


class Link(Protocol):
    """One task writes while another reads `events`. Only `open` and `events` raise."""

    async def open(self) -> Ready: ...

    async def send(self, audio: bytes) -> None: ...

    async def finalize(self, id: str | int | None) -> None: ...

    async def end(self) -> None: ...

    def events(self) -> AsyncIterator[Event]:
        """Up to and including Done."""

    async def close(self) -> None: ...


class DecodingLink:
    """The writing half of a link that needs samples rather than bytes."""

    def __init__(self, format: AudioFormat) -> None:
        self._decoder = Decoder(format)

    async def send(self, audio: bytes) -> None:
        await self._decoder.write(audio)

    async def finalize(self, id: str | int | None) -> None:
        await self._decoder.flush(Finalized(id))

    async def end(self) -> None:
        self._decoder.end()

    async def _gather(self, wanted: int, at_most: int, seconds: float) -> Piece:
        """The samples wanted, or as many as come in this time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._decoder.wait(min(wanted, at_most))
        return self._decoder.take(at_most)
