"""Reads a recording on the disk for its stream, and states how large one may be."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.files import AudioFile, needs_seeking
from tritone_common.audio.wav import float_header
from tritone_common.protocol.errors import TritoneError
from tritone_common.session.interface import Start

MAX_UPLOAD_BYTES = 4 << 30
MAX_UPLOAD_HOURS = 48

_READ_BYTES = 1 << 18


def check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise TritoneError("too_large", f"an upload may hold at most {MAX_UPLOAD_BYTES >> 30} GiB")


@contextlib.asynccontextmanager
async def recording_audio(
    file: BinaryIO, start: Start, see: Callable[[bytes], None]
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Its bytes. A file whose index is at its end is decoded where it lies, and passed on as WAV.

    The stream's decoder cannot seek, so it would need a second copy on the disk.
    """
    loop, decoded = asyncio.get_running_loop(), _as_wav(file, start)

    async def read() -> AsyncIterator[bytes]:
        file.seek(0)
        seeks = await loop.run_in_executor(thread, needs_seeking, file, start.audio)
        while data := await loop.run_in_executor(thread, file.read, _READ_BYTES):
            see(data)
            if not seeks:
                yield data
        while seeks and (data := await loop.run_in_executor(thread, next, decoded, b"")):
            yield data

    thread = ThreadPoolExecutor(1, "upload decoder")  # so that closing waits for a read
    try:
        yield read()
    finally:
        closed = loop.run_in_executor(thread, decoded.close)
        thread.shutdown(wait=False)
        await asyncio.shield(closed)


def _as_wav(file: BinaryIO, start: Start) -> Generator[bytes, None, None]:
    file.seek(0)
    with contextlib.closing(AudioFile(file, start.audio, start.longest_seconds)) as audio:
        for number, block in enumerate(audio.in_blocks_of(SAMPLE_RATE)):
            yield (b"" if number else float_header(block.shape[1])) + block.tobytes()
