"""Turns whatever a caller has as audio into bytes in a known format."""

import asyncio
import contextlib
import io
import os
import queue
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, BinaryIO, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from tritone_client._microphone import Microphone
from tritone_common.audio import SAMPLE_RATE, AudioError, AudioFormat
from tritone_common.audio.files import AudioFile
from tritone_common.audio.pcm import to_floats, to_s16le
from tritone_common.audio.scaling import Scaler

Chunk: TypeAlias = bytes | bytearray | memoryview | npt.NDArray[Any]
File: TypeAlias = str | os.PathLike[str] | bytes | BinaryIO
Audio: TypeAlias = File | npt.NDArray[Any] | Iterable[Chunk] | AsyncIterable[Chunk]

_PACED_CHUNK_S = 0.05
_CHUNK_S = 1.0
_STOP_TIMEOUT_S = 0.5  # a source may be stuck in a read


@dataclass(frozen=True)
class Source:
    format: AudioFormat
    chunks: AsyncGenerator[Chunk, None]
    duration: float | None = None  # an estimate


async def open_source(audio: Audio, format: AudioFormat, is_raw: bool, realtime: bool) -> Source:
    """`is_raw` says that a file holds samples in `format`, with no header."""
    if isinstance(audio, str | os.PathLike | bytes | bytearray) or hasattr(audio, "read"):
        file = io.BytesIO(audio) if isinstance(audio, bytes | bytearray) else audio
        declared = format if is_raw else replace(format, encoding="auto")
        return await _open_file(cast(File, file), declared, realtime)
    if isinstance(audio, np.ndarray):
        format = replace(format, channels=audio.shape[1] if audio.ndim > 1 else 1)
        chunks = _in_thread(_cut([audio], format.sample_rate, realtime))
        return Source(format, chunks, len(audio) / format.sample_rate)
    if realtime:
        raise ValueError("realtime needs a file or an array; other audio sets its own pace")
    if isinstance(audio, Microphone):
        format = AudioFormat(sample_rate=audio.sample_rate)
    if isinstance(audio, AsyncIterable):
        return Source(format, (chunk async for chunk in audio))
    return Source(format, _in_thread(iter(audio)))


def to_bytes(chunk: Chunk, format: AudioFormat, scaler: Scaler) -> bytes:
    """Bytes are taken to be in `format`. An array is [samples] or [samples, channels]."""
    if not isinstance(chunk, np.ndarray):
        return memoryview(chunk).tobytes()
    if format.encoding not in ("s16le", "f32le"):
        raise AudioError(f"a stream with the encoding {format.encoding} takes bytes, not arrays")
    if chunk.ndim not in (1, 2) or (*chunk.shape, 1)[1] != format.channels:
        raise AudioError(f"the array must be [samples, {format.channels}], not {list(chunk.shape)}")
    if chunk.dtype.kind != "f" and chunk.dtype.name not in ("uint8", "int16", "int32"):
        raise AudioError(f"the array must hold floats, int16, int32 or uint8, not {chunk.dtype}")
    samples = to_floats(chunk).reshape(-1, format.channels)
    if chunk.dtype.kind == "f":
        samples = scaler.scale(samples)
    return to_s16le(samples) if format.encoding == "s16le" else samples.astype("<f4").tobytes()


async def _open_file(file: File, declared: AudioFormat, realtime: bool) -> Source:
    """Decoded here, so that a video costs no more to send than its sound."""
    found: dict[str, Any] = {}

    def read() -> Iterator[Chunk]:
        assert not isinstance(file, bytes)
        with contextlib.closing(AudioFile(file, declared)) as decoded:
            blocks = decoded.in_blocks_of(
                round((_PACED_CHUNK_S if realtime else _CHUNK_S) * SAMPLE_RATE)
            )
            first = next(blocks)
            found.update(duration=decoded.duration, channels=first.shape[1])
            yield b""
            yield from _cut(chain([first], blocks), SAMPLE_RATE, realtime)

    chunks = _in_thread(read())
    await anext(chunks)  # a file that cannot be read fails before the server is troubled
    format = AudioFormat(channels=found["channels"], split_channels=declared.split_channels)
    return Source(format, chunks, found["duration"])


def _cut(blocks: Iterable[npt.NDArray[Any]], sample_rate: int, realtime: bool) -> Iterator[Chunk]:
    step = round(sample_rate * (_PACED_CHUNK_S if realtime else 2 * _CHUNK_S))
    due = time.monotonic()
    for block in blocks:
        for first in range(0, len(block), step):
            chunk = block[first : first + step]
            if realtime:
                due += len(chunk) / sample_rate
                time.sleep(max(due - time.monotonic(), 0))
            yield chunk


async def _in_thread(chunks: Iterator[Chunk]) -> AsyncGenerator[Chunk, None]:
    """On a daemon thread, since a read that never returns must not keep the program alive."""
    requests: queue.SimpleQueue[Future[Chunk | None] | None] = queue.SimpleQueue()
    stopped: Future[None] = Future()

    def serve() -> None:
        while (request := requests.get()) and request.set_running_or_notify_cancel():
            try:
                request.set_result(next(chunks, None))
            except Exception as error:
                request.set_exception(error)
        if isinstance(chunks, Generator):
            chunks.close()
        stopped.set_result(None)

    threading.Thread(target=serve, name="audio source", daemon=True).start()
    try:
        while True:
            request: Future[Chunk | None] = Future()
            requests.put(request)
            if (chunk := await asyncio.wrap_future(request)) is None:
                return
            yield chunk
    finally:
        requests.put(None)
        await asyncio.wait([asyncio.wrap_future(stopped)], timeout=_STOP_TIMEOUT_S)
