"""Uncompressed WAV. It is read here, not by FFmpeg, so that it needs no thread and adds no lag."""

import re
import struct
from collections.abc import Iterator

from tritone_common.audio.format import SAMPLE_RATE, AudioError, Block, cut_short
from tritone_common.audio.pcm import PcmReader

RIFF_TAGS = (b"RIFF", b"RF64", b"BW64")
RIFF_HEADER_BYTES = 12
CHUNK_HEADER = struct.Struct("<4sI")

_FORMAT = struct.Struct("<HHIIHH")
_MAX_FORMAT_BYTES = 4096
_EXTENSIBLE = 0xFFFE
_ENCODINGS = {
    (1, 1): "u8",
    (1, 2): "s16le",
    (1, 3): "s24le",
    (1, 4): "s32le",
    (1, 8): "s64le",
    (3, 4): "f32le",
    (3, 8): "f64le",
    (6, 1): "alaw",
    (7, 1): "mulaw",
}
# Programs that write to a pipe cannot know the length: they put 0, or about 2 or 4 GiB.
_UNKNOWN_LENGTH = 0x7FF00000
_LENGTH_SLACK = 64  # some count the header as data
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_MAX_TRAILER_BYTES = 2**26


def describe(chunk: bytes) -> tuple[str, int, int] | None:
    """The encoding, rate and channels in a `fmt ` chunk, or None if the audio is compressed."""
    if len(chunk) < _FORMAT.size:
        raise AudioError("the WAV header is damaged")
    tag, channels, sample_rate, _, _, bits = _FORMAT.unpack_from(chunk)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(chunk[24:26], "little")
    encoding = _ENCODINGS.get((tag, (bits + 7) // 8))
    return (encoding, sample_rate, channels) if encoding else None


class WavReader:
    """Reads a WAV file, or several of one format that follow each other."""

    def __init__(self, encoding: str, sample_rate: int, channels: int) -> None:
        self._format = (encoding, sample_rate, channels)
        self._pcm = PcmReader(*self._format)
        self.bytes_per_sample = self._pcm.bytes_per_sample
        self._unread = bytearray()
        self._in_header = True
        self._promised = 0  # the length of the current data chunk
        self._audio_left = 0
        self._to_skip = 0
        self._endless = False

    def read(self, data: bytes) -> Iterator[Block]:
        unread = self._unread
        unread += data
        while unread:
            if self._endless or self._audio_left:
                audio = bytes(unread if self._endless else unread[: self._audio_left])
                del unread[: len(audio)]
                self._audio_left = max(self._audio_left - len(audio), 0)
                yield from self._pcm.read(audio)
            elif self._to_skip:
                skipped = min(self._to_skip, len(unread))
                del unread[:skipped]
                self._to_skip -= skipped
            elif not self._enter_chunk():
                return

    def finish(self, whole_file: bool) -> None:
        if self._in_header:
            raise AudioError("the WAV file is truncated: it ends inside its header")
        if whole_file and self._audio_left > _LENGTH_SLACK:
            per_second = self.bytes_per_sample * SAMPLE_RATE
            held = self._promised - self._audio_left
            raise cut_short(held / per_second, self._promised / per_second)

    def _enter_chunk(self) -> bool:
        """Act on the next chunk's header. False if it has not all arrived."""
        unread = self._unread
        # An odd length should be followed by a zero, which some writers leave out.
        padding = int(unread[0] == 0)
        if len(unread) < padding + CHUNK_HEADER.size:
            return False
        name, size = CHUNK_HEADER.unpack_from(unread, padding)
        body = padding + CHUNK_HEADER.size
        if name in RIFF_TAGS:
            self._in_header, self._to_skip = True, RIFF_HEADER_BYTES - CHUNK_HEADER.size
        elif not self._in_header:
            if name.startswith((b"ID3", b"TAG")):  # an MP3 tag, tacked on by a tag editor
                self._to_skip = _MAX_TRAILER_BYTES
            elif _CHUNK_NAME.fullmatch(name) and size <= _MAX_TRAILER_BYTES:
                self._to_skip = size
            else:  # the header gave the length of the first write, and the audio goes on
                self._endless = True
                return True
        elif name == b"fmt ":
            if len(unread) < body + min(size, _MAX_FORMAT_BYTES):
                return False
            if describe(bytes(unread[body : body + size])) != self._format:
                raise AudioError("the audio's format changes from one WAV header to the next")
            self._to_skip = size
        elif name == b"data":
            self._in_header = False
            self._endless = size >= _UNKNOWN_LENGTH
            self._promised = self._audio_left = 0 if self._endless else size
        else:
            self._to_skip = size
        del unread[:body]
        return True
