"""The client for programs without asyncio: the same one, run on a thread of its own."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from tritone_client._client import DEFAULT_URL, AsyncClient
from tritone_client._sources import Audio, Chunk
from tritone_client._stream import AsyncStream
from tritone_client._transcript import Transcript
from tritone_common.audio.encoder import Compression
from tritone_common.protocol.events import Event

_T = TypeVar("_T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork has no threads
_loops_lock = threading.Lock()


class Stream:
    """Audio goes in, and events come out by iteration until Done. Get one from `Client`.

    One thread may send while another iterates. Events wait in memory until they are read.
    """

    def __init__(self, stream: AsyncStream) -> None:
        self.ready = stream.ready
        self.expected_duration = stream.expected_duration
        self._stream = stream
        self._next: Future[Event | None] | None = None

    def send(self, audio: Chunk) -> None:
        """Bytes in the stream's encoding, or an array. Waits while the server is behind."""
        _run(self._stream.send(audio))

    def finalize(self, id: str | int | None = None) -> None:
        """Close the open segment now. Its Final, if any, is followed by Finalized with this id."""
        _run(self._stream.finalize(id))

    def end(self) -> None:
        """There is no more audio. The remaining finals follow, and then Done."""
        _run(self._stream.end())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        # Kept across Ctrl-C, so that a caller who goes on reading has lost no event.
        self._next = self._next or _start(self._read())
        event, self._next = _result(self._next), None
        if event is None:
            raise StopIteration
        return event

    async def _read(self) -> Event | None:
        return await anext(self._stream, None)


class Client:
    """Talks to a gateway (`http://`, `https://`) or straight to a node (`grpc://host:8001`).

    It holds no connection of its own, so it needs no closing and threads may share it.
    `ca_file` names certificates to trust. `timeout` is how long a server may give no sign of life.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        compression: Compression | None = None,
        timeout: float = 120.0,
    ) -> None:
        self._client = AsyncClient(
            url, api_key=api_key, ca_file=ca_file, compression=compression, timeout=timeout
        )
        self.jobs = self._client.jobs._jobs

    def transcribe(self, audio: Audio, **options: Any) -> Transcript:
        """A recording of any length: a path, a file or its bytes, an array, or chunks."""
        return _run(self._client.transcribe(audio, **options))

    @contextlib.contextmanager
    def stream(
        self, audio: Audio | None = None, *, realtime: bool = False, **options: Any
    ) -> Iterator[Stream]:
        """Open a live stream. Leaving the block drops whatever has not been read.

        If `audio` is given it is sent in the background, and its end ends the stream.
        `realtime` sends a recording at the pace at which it was spoken.
        """
        opening = self._client.stream(audio, realtime=realtime, **options)
        stream = _run(opening.__aenter__())
        try:
            yield Stream(stream)
        finally:
            _run(opening.__aexit__(None, None, None))


def _run(work: Coroutine[Any, Any, _T]) -> _T:
    running = _start(work)
    try:
        return _result(running)
    finally:
        running.cancel()  # after Ctrl-C


def _start(work: Coroutine[Any, Any, _T]) -> Future[_T]:
    with _loops_lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="tritone client", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)


def _result(running: Future[_T]) -> _T:
    while not running.done():
        wait([running], timeout=0.2)  # an endless wait may not notice Ctrl-C
    return running.result()
