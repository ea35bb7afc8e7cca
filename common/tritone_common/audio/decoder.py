"""The incremental decoder: bytes split anywhere go in, and the same samples always come out."""

import asyncio
import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from tritone_common.audio.conversion import Converter
from tritone_common.audio.pcm import PcmReader
from tritone_common.audio.pipe import End, Flush, Mark, Pipe
from tritone_common.audio.sniffing import Container, identify
from tritone_common.audio.wav import WavReader
from tritone_common.audio.worker import ContainerWorker
from tritone_common.process.tasks import together
from tritone_common.protocol.audio_format import SAMPLE_RATE, AudioError, AudioFormat, Samples

MAX_ENCODED_BYTES = 2**20
MAX_DECODED_BYTES = 2**21

_STEP_BYTES = 2**16  # converted on the event loop in one go
_STEPS_PER_TAKE = 8
_FLOAT_BYTES = 4


@dataclass(frozen=True)
class Piece:
    samples: Samples  # [channels, samples] at 16 kHz
    tag: object = None  # of the flush that comes right after these samples
    last: bool = False


class Decoder:
    """For one writing task and one reading task, on one event loop.

    Raw samples and plain WAV wait as bytes and are converted when the reader asks for them. Other
    formats get a thread. With `whole_file`, it is an error if there is no audio at all, or less
    than the header promised; a live stream may stop anywhere. With `is_live`, audio comes out
    as early as its format allows.
    """

    def __init__(
        self,
        format: AudioFormat,
        whole_file: bool = False,
        is_live: bool = False,
        longest_seconds: float = math.inf,
        may_be_empty: bool = False,
    ) -> None:
        self._format = format
        self._whole_file, self._is_live = whole_file, is_live
        self._needs_bytes = whole_file and not may_be_empty
        self._encoded = Pipe(MAX_ENCODED_BYTES)
        self._decoded = Pipe(MAX_DECODED_BYTES)
        self._converter = Converter(format.split_channels, longest_seconds)
        self._head = bytearray()  # what has come while the format is still unknown
        self._reader: PcmReader | WavReader | None = None
        self._worker: ContainerWorker | None = None

    @property
    def channels(self) -> int | None:
        """The rows of each piece. None until split audio has shown how many it has."""
        return self._converter.channels

    @property
    def buffered(self) -> int:
        """About how many samples are waiting. Compressed audio counts once it is decoded."""
        unconverted = self._encoded.size / self._reader.bytes_per_sample if self._reader else 0
        return self._decoded.size // self._stride + int(unconverted)

    async def write(self, data: bytes) -> None:
        """Queue `data`, and then wait while the reader is too far behind."""
        self._encoded.put(data)
        if self._encoded.is_full:
            await self._encoded.wait_for_room()

    async def flush(self, tag: object) -> None:
        """Let all the audio so far come out, followed by `tag`."""
        self._encoded.put(Flush(tag))
        await self._encoded.wait_for_room()

    def end(self) -> None:
        self._encoded.put(End())

    async def wait(self, samples: int) -> None:
        """Wait until so many samples, a flush, the end or an error can be taken. Cancel-safe."""
        while not self._worker and not self._decoded.holds(samples * self._stride):
            missing = samples - self._decoded.size // self._stride
            cost = self._reader.bytes_per_sample if self._reader else 0
            await self._encoded.wait_for(max(math.ceil(missing * cost), 1))
            self._step()
            if self._encoded.size:
                await asyncio.sleep(0)
        await self._decoded.wait_for(samples * self._stride)

    def take(self, at_most: int) -> Piece:
        """The audio at hand, up to the next flush. Raises AudioError once the good audio is out."""
        for _ in range(_STEPS_PER_TAKE):
            is_enough = self._decoded.holds(at_most * self._stride)
            if self._worker or is_enough or not self._encoded.holds(1):
                break
            self._step()
        channels = self.channels or 1
        data = self._decoded.get(at_most * channels * _FLOAT_BYTES)
        samples = np.frombuffer(data, np.float32).reshape(-1, channels).T.copy()
        mark = self._decoded.get_mark()
        if isinstance(mark, Flush):
            return Piece(samples, tag=mark.tag)
        if mark and mark.error and not data:
            raise mark.error
        return Piece(samples, last=mark is not None and mark.error is None)

    def close(self) -> None:
        if self._worker:
            self._worker.abandon()
        self._encoded.close()
        self._decoded.close()

    @property
    def _stride(self) -> int:
        return (self.channels or 1) * _FLOAT_BYTES

    def _step(self) -> None:
        item = self._encoded.get_mark() or self._encoded.get(_STEP_BYTES)
        try:
            if self._reader:
                self._convert(self._reader, item)
            else:
                self._identify(item)
        except AudioError as error:
            self._decoded.put(self._converter.flush().tobytes())
            self._decoded.put(End(error))
            self._encoded.close()

    def _identify(self, item: bytes | Mark) -> None:
        if isinstance(item, bytes):
            self._head += item
        elif isinstance(item, Flush) or not (self._head or self._needs_bytes):
            self._decoded.put(item)
            return
        reading = identify(self._head, self._format, ended=isinstance(item, End))
        if reading is None:
            return
        is_live = self._is_live and not self._head.startswith(b"ID3")  # only files are tagged
        self._encoded.put_back(self._head)
        self._head = bytearray()
        if isinstance(reading, Container):
            self._worker = ContainerWorker(
                reading, self._converter, self._encoded, self._decoded, self._whole_file, is_live
            )
        else:
            self._reader = reading

    def _convert(self, reader: PcmReader | WavReader, item: bytes | Mark) -> None:
        for block in reader.read(item if isinstance(item, bytes) else b"", isinstance(item, End)):
            self._decoded.put(self._converter.convert(block).tobytes())
        if isinstance(item, bytes):
            return
        self._decoded.put(self._converter.flush().tobytes())
        if isinstance(item, End):
            reader.finish(self._whole_file)
            self._converter.finish(self._whole_file)
        self._decoded.put(item)


async def read_clip(file: bytes, longest_seconds: float) -> Samples:
    """A short audio file as mono samples, decoded away from the event loop."""
    decoder = Decoder(AudioFormat("auto"), whole_file=True, longest_seconds=longest_seconds)
    pieces: list[Piece] = []

    async def write() -> None:
        await decoder.write(file)
        decoder.end()

    async def read() -> None:
        while not (pieces and pieces[-1].last):
            await decoder.wait(SAMPLE_RATE)
            pieces.append(decoder.take(SAMPLE_RATE))

    with closing(decoder):
        await together(write(), read())
    return np.concatenate([piece.samples[0] for piece in pieces])
