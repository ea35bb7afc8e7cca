"""An open stream, whatever carries it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Self

from tritone_client._link import Link
from tritone_client._sources import Chunk, Source, to_bytes
from tritone_common.audio import AudioFormat
from tritone_common.audio.scaling import Scaler
from tritone_common.protocol.events import Done, Event, Ready


class AsyncStream:
    """Audio goes in, and events come out by iteration until Done. Get one from `AsyncClient`.

    Events wait in memory until they are read, so all the audio may be sent first.
    """

    def __init__(
        self, link: Link, format: AudioFormat, ready: Ready, source: Source | None
    ) -> None:
        self.ready = ready
        self.expected_duration = source.duration if source else None  # if a recording tells
        self._link = link
        self._format = format
        self._scaler = Scaler()
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._ended = False
        self._failure: Exception | None = None
        self._source_failure: Exception | None = None
        self._tasks = [asyncio.create_task(self._receive())]
        if source:
            self._tasks.append(asyncio.create_task(self._play(source)))

    async def send(self, audio: Chunk) -> None:
        """Bytes in the stream's encoding, or an array. Waits while the server is behind."""
        self._check_open()
        await self._link.send(to_bytes(audio, self._format, self._scaler))

    async def finalize(self, id: str | int | None = None) -> None:
        """Close the open segment now. Its Final, if any, is followed by Finalized with this id."""
        self._check_open()
        await self._link.finalize(id)

    async def end(self) -> None:
        """There is no more audio. The remaining finals follow, and then Done."""
        if not self._ended:
            self._ended = True
            await self._link.end()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if event := await self._events.get():
            return event
        self._events.put_nowait(None)
        raise self._failure or StopAsyncIteration

    def _check_open(self) -> None:
        if self._failure:
            raise self._failure
        if self._ended:
            raise RuntimeError("the stream has ended")

    async def _receive(self) -> None:
        try:
            async for event in self._link.events():
                if isinstance(event, Done) and self._source_failure:
                    raise self._source_failure
                self._events.put_nowait(event)
        except Exception as error:
            self._failure = error
        finally:
            self._ended = True
            self._events.put_nowait(None)
            await self._link.close()  # which releases a waiting `send`

    async def _play(self, source: Source) -> None:
        try:
            async for chunk in source.chunks:
                if self._ended:
                    break
                await self.send(chunk)
        except Exception as error:  # raised after the finals of the audio before it
            self._source_failure = error
        await self.end()
        await source.chunks.aclose()


@contextlib.asynccontextmanager
async def open_stream(
    link: Link, format: AudioFormat, source: Source | None
) -> AsyncIterator[AsyncStream]:
    tasks = []
    try:
        stream = AsyncStream(link, format, await link.open(), source)
        tasks = stream._tasks
        yield stream
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await link.close()
