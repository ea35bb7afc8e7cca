"""Audio files on this machine, decoded a block at a time. Everything here blocks."""

import contextlib
import io
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tritone_common.audio.containers import ContainerReader, Source
from tritone_common.audio.conversion import Converter
from tritone_common.audio.names import named_format
from tritone_common.audio.pcm import PcmReader
from tritone_common.audio.sniffing import Container, Reading, identify
from tritone_common.audio.wav import WavReader
from tritone_common.protocol.audio_format import (
    SAMPLE_RATE,
    AudioError,
    AudioFormat,
    Block,
    Samples,
)

_READ_BYTES = 2**15
ANY_FORMAT = AudioFormat("auto")


class _Rewound:
    """A pipe, with the bytes that were read to identify it put back."""

    def __init__(self, head: bytes, rest: Source) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)


class AudioFile:
    """Iterates over blocks of [samples, channels] at 16 kHz."""

    def __init__(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        declared: AudioFormat = ANY_FORMAT,
        longest_seconds: float = math.inf,
    ) -> None:
        self._converter = Converter(declared.split_channels, longest_seconds)
        self._size = 0  # in bytes, if known
        with contextlib.ExitStack() as resources:
            if isinstance(file, str | os.PathLike):
                file = resources.enter_context(Path(file).open("rb", buffering=0))
            if isinstance(name := getattr(file, "name", None), str | os.PathLike):
                declared = named_format(name, declared)
            self._source, reading = self._identify(file, declared)
            if isinstance(reading, Container) and reading.needs_seeking and not self._size:
                spool = resources.enter_context(tempfile.TemporaryFile())
                while data := self._source.read(_READ_BYTES):
                    spool.write(data)
                spool.seek(0)
                self._source = spool
            self._reader: ContainerReader | PcmReader | WavReader
            if isinstance(reading, Container):
                self._reader = ContainerReader(self._source, reading)
                resources.callback(self._reader.close)
                self._converter.check_length(self._reader.stated_duration or 0)
            else:
                self._reader = reading
            self.close = resources.pop_all().close

    @property
    def duration(self) -> float | None:
        """An estimate in seconds, good enough for a progress bar."""
        if isinstance(self._reader, ContainerReader):
            return self._reader.duration
        return self._size / self._reader.bytes_per_sample / SAMPLE_RATE or None

    def __iter__(self) -> Iterator[Samples]:
        yield from map(self._converter.convert, self.blocks())
        yield self._converter.finish(whole_file=True)
        self._reader.finish(whole_file=True)

    def in_blocks_of(self, least: int) -> Iterator[Samples]:
        """A codec's blocks are too small to be worth a message each. The last may be shorter."""
        held, count = [], 0
        try:
            for block in self:
                held.append(block)
                count += len(block)
                if count >= least:
                    yield np.concatenate(held)
                    held, count = [], 0
        except AudioError:  # the audio before the damage is not lost
            yield from filter(len, held)
            raise
        if count:
            yield np.concatenate(held)

    def _identify(self, file: BinaryIO, declared: AudioFormat) -> tuple[Source, Reading]:
        can_rewind = file.seekable() and file.tell() == 0
        head, reading = _read_head(file, declared)
        if not can_rewind:
            return _Rewound(head, file), reading
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return file, reading

    def blocks(self) -> Iterator[Block]:
        """At the file's own rate, with all its channels."""
        if isinstance(self._reader, ContainerReader):
            yield from self._reader.blocks()
        else:
            while data := self._source.read(_READ_BYTES):
                yield from self._reader.read(data)
            yield from self._reader.read(b"", last=True)


def needs_seeking(file: BinaryIO, declared: AudioFormat) -> bool:
    """Whether its index comes after its audio. It is left at its start."""
    try:
        _, reading = _read_head(file, declared)
    except AudioError:  # whoever reads it will say why
        return False
    finally:
        file.seek(0)
    return isinstance(reading, Container) and reading.needs_seeking


def _read_head(file: BinaryIO, declared: AudioFormat) -> tuple[bytes, Reading]:
    head, reading = bytearray(), None
    while reading is None:
        head += (data := file.read(_READ_BYTES))
        reading = identify(head, declared, ended=not data)
    return bytes(head), reading


def read_audio(path: str | os.PathLike[str]) -> Samples:
    """A whole file as mono samples at 16 kHz."""
    with contextlib.closing(AudioFile(path)) as file:
        return np.concatenate(list(file))[:, 0]
