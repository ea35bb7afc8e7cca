"""The client for asyncio."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any, get_args

from tritone_client._compression import CompressingLink
from tritone_client._http import Http
from tritone_client._jobs import AsyncJobs
from tritone_client._link import Link
from tritone_client._options import read_options
from tritone_client._sources import Audio, open_source
from tritone_client._stream import AsyncStream, open_stream
from tritone_client._transcript import Transcript
from tritone_client._websocket import WebSocketLink
from tritone_common.audio import AudioFormat
from tritone_common.audio.encoder import Compression
from tritone_common.process.urls import read_url
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final

DEFAULT_URL = "http://127.0.0.1:6006"


class AsyncClient:
    """Talks to a gateway (`http://`, `https://`) or straight to a node (`grpc://host:8001`).

    It holds no connection of its own, so it needs no closing and tasks may share it.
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
        self._url = read_url(url)
        if self._url.scheme == "grpc" and (api_key or ca_file or compression):
            raise ValueError("keys, TLS and compression need a gateway; a node has none of them")
        if ca_file and self._url.scheme != "wss":
            raise ValueError("a certificate is of no use unless the URL starts with https://")
        if compression not in (None, *get_args(Compression)):
            raise ValueError('compression must be "flac", "opus" or None')
        self._api_key = api_key and api_key.strip()
        if self._api_key and not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ValueError("the API key must be printable ASCII")
        self._tls = (
            ssl.create_default_context(cafile=ca_file) if self._url.scheme == "wss" else None
        )
        self._compression = compression
        self._timeout = timeout
        self.jobs = AsyncJobs(Http(self._url, self._api_key, self._tls, timeout))

    async def transcribe(self, audio: Audio, **options: Any) -> Transcript:
        """A recording of any length: a path, a file or its bytes, an array, or chunks."""
        finals, duration = [], 0.0
        async with self.stream(audio, **({"recording": True} | options)) as stream:
            async for event in stream:
                if isinstance(event, Final) and event.text:
                    finals.append(event)
                elif isinstance(event, Done):
                    duration = event.duration
        finals.sort(key=lambda final: final.start)
        return Transcript(tuple(finals), duration, stream.ready.unsupported)

    @contextlib.asynccontextmanager
    async def stream(
        self, audio: Audio | None = None, *, realtime: bool = False, **options: Any
    ) -> AsyncIterator[AsyncStream]:
        """Open a live stream. Leaving the block drops whatever has not been read.

        If `audio` is given it is sent in the background, and its end ends the stream.
        `realtime` sends a recording at the pace at which it was spoken.
        """
        async with contextlib.AsyncExitStack() as stack:
            format, start = read_options(options)
            source = None
            if audio is not None:
                source = await open_source(audio, format, "encoding" in options, realtime)
                stack.push_async_callback(source.chunks.aclose)
                format = source.format
            is_live = realtime or not (source and source.duration)
            link = self._link(format, start, is_live)
            yield await stack.enter_async_context(open_stream(link, format, source))

    def _link(self, format: AudioFormat, start: dict[str, Any], is_live: bool) -> Link:
        if self._url.scheme == "grpc":
            try:
                from tritone_client._direct import DirectLink  # importing gRPC takes half a second
            except ModuleNotFoundError as error:
                message = "grpc:// needs an extra: install 'tritone-client[grpc]'"
                raise TritoneError("unavailable", message, retryable=False) from error
            return DirectLink(self._url.netloc, format, start, self._timeout)
        sent = format
        if self._compression:
            sent = AudioFormat("auto", split_channels=format.split_channels)
        link = WebSocketLink(
            self._url.geturl(), asdict(sent) | start, self._api_key, self._tls, self._timeout
        )
        if self._compression:
            return CompressingLink(link, format, self._compression, is_live)
        return link
