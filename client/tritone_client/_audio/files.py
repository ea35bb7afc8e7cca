"""Audio files on this machine, decoded a block at a time. Everything here blocks."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tritone_client._audio.containers import ContainerReader, Source
from tritone_client._audio.conversion import Converter
from tritone_client._audio.format import SAMPLE_RATE, AudioError, AudioFormat, Block, Samples
from tritone_client._audio.sniffing import Container, Reading, identify

_READ_BYTES = 2**15


class _Rewound:
    """A pipe, with the bytes that were read to identify it put back."""

    def __init__(self, head: bytes, rest: Source) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)


class AudioFile:
    """Iterates over blocks of [samples, channels] at 16 kHz."""

    def __init__(self, path: str | os.PathLike[str], split_channels: bool = False) -> None:
        self._converter = Converter(split_channels)
        self._file = Path(path).open("rb", buffering=0)  # noqa: SIM115
        self._source: Source = self._file
        try:
            reading = self._identify()
            self._reader = (
                ContainerReader(self._source, reading.demuxer)
                if isinstance(reading, Container)
                else reading
            )
        except BaseException:
            self._file.close()
            raise

    @property
    def duration(self) -> float | None:
        """An estimate in seconds, good enough for a progress bar."""
        if isinstance(self._reader, ContainerReader):
            return self._reader.duration
        size = os.fstat(self._file.fileno()).st_size
        return size / self._reader.bytes_per_sample / SAMPLE_RATE or None

    def __iter__(self) -> Iterator[Samples]:
        yield from map(self._converter.convert, self._blocks())
        yield self._converter.finish(whole_file=True)
        self._reader.finish(whole_file=True)

    def close(self) -> None:
        if isinstance(self._reader, ContainerReader):
            self._reader.close()
        self._file.close()

    def _identify(self) -> Reading:
        head, reading = bytearray(), None
        while reading is None:
            head += (data := self._file.read(_READ_BYTES))
            reading = identify(head, AudioFormat("auto"), ended=not data)
        if self._file.seekable():
            self._file.seek(0)
        elif isinstance(reading, Container) and reading.needs_seeking:
            raise AudioError("this format has its index at the end, so it cannot come from a pipe")
        else:
            self._source = _Rewound(bytes(head), self._file)
        return reading

    def _blocks(self) -> Iterator[Block]:
        if isinstance(self._reader, ContainerReader):
            yield from self._reader.blocks()
        else:
            while data := self._source.read(_READ_BYTES):
                yield from self._reader.read(data)


def read_audio(path: str | os.PathLike[str]) -> Samples:
    """A whole file as mono samples at 16 kHz."""
    with contextlib.closing(AudioFile(path)) as file:
        return np.concatenate(list(file))[:, 0]
