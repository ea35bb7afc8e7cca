"""Uncompressed WAV. It is read here, not by FFmpeg, so that it needs no thread and adds no lag."""

import math
import re
import struct
from collections.abc import Iterator

from tritone_common.audio.pcm import PcmReader
from tritone_common.protocol.audio_format import SAMPLE_RATE, AudioError, Block, cut_short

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
UNKNOWN_LENGTH = 0x7FF00000
LENGTH_SLACK = 64  # some count the header as data
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
# After a length of 0 comes audio, whose bytes may spell any other name.
_USUAL_TRAILERS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML", b"JUNK", b"PAD ", b"_PMX")
_MAX_TRAILER_BYTES = 2**26
_SIGNATURE = re.compile(rb"(?:RIFF|RF64|BW64)....WAVE", re.DOTALL)


def describe(chunk: bytes) -> tuple[str, int, int] | None:
    """The encoding, rate and channels in a `fmt ` chunk, or None if the audio is compressed."""
    if len(chunk) < _FORMAT.size:
        raise AudioError("the WAV header is damaged")
    tag, channels, sample_rate, _, _, bits = _FORMAT.unpack_from(chunk)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(chunk[24:26], "little")
    encoding = _ENCODINGS.get((tag, (bits + 7) // 8))
    return (encoding, sample_rate, channels) if encoding else None


def float_header(channels: int) -> bytes:
    """For any number of float32 samples at 16 kHz."""
    layout = _FORMAT.pack(3, channels, SAMPLE_RATE, 4 * channels * SAMPLE_RATE, 4 * channels, 32)
    riff, data = (CHUNK_HEADER.pack(name, 2**32 - 1) for name in (b"RIFF", b"data"))
    return riff + b"WAVE" + CHUNK_HEADER.pack(b"fmt ", len(layout)) + layout + data


class WavReader:
    """Reads a WAV file, or several of one format that follow each other.

    Some clients put a header before every frame, and the length in it may be anything. So a
    header is found by its signature, wherever in the audio that stands.
    """

    def __init__(self, encoding: str, sample_rate: int, channels: int) -> None:
        self._format = (encoding, sample_rate, channels)
        self._pcm = PcmReader(*self._format)
        self.bytes_per_sample = self._pcm.bytes_per_sample
        self._unread = bytearray()
        self._in_header = True
        self._audio_bytes = 0  # so far
        self._stated = 0  # the length of the last data chunk
        self._audio_left: float = 0  # infinite if that length says nothing
        self._to_skip = 0

    def read(self, data: bytes, last: bool = False) -> Iterator[Block]:
        self._unread += data
        audio = bytearray()  # one block, however many headers cut it
        try:
            while self._unread and self._advance(audio, last):
                pass
        finally:  # the audio before a damaged header is not lost
            yield from self._pcm.read(bytes(audio))

    def finish(self, whole_file: bool) -> None:
        if self._in_header and (whole_file or not self._audio_bytes):
            raise AudioError("the WAV file is truncated: it ends inside its header")
        if whole_file and LENGTH_SLACK < self._audio_left < math.inf:
            per_second, held = self.bytes_per_sample * SAMPLE_RATE, self._audio_bytes
            raise cut_short(held / per_second, (held + self._audio_left) / per_second)

    def _advance(self, audio: bytearray, last: bool) -> bool:
        """Take some of the unread bytes. False if more must come first."""
        unread = self._unread
        if not (self._audio_left or self._to_skip):
            return self._enter_chunk(last)
        size = int(min(self._audio_left or self._to_skip, len(unread)))
        if not self._in_header:
            if found := _SIGNATURE.search(unread, 0, size + RIFF_HEADER_BYTES - 1):
                size = found.start()
            elif not last:
                size = min(size, _undecided_from(unread))
            if not size:
                if found:
                    self._audio_left = self._to_skip = 0
                return bool(found)
        if self._audio_left:
            audio += unread[:size]
            self._audio_left -= size
            self._audio_bytes += size
        else:
            self._to_skip -= size
        del unread[:size]
        return True

    def _enter_chunk(self, last: bool) -> bool:
        """Act on the next chunk's header. False if it has not all arrived."""
        unread = self._unread
        # An odd length should be followed by a zero, which some writers leave out.
        padding = int(unread[0] == 0 and (self._in_header or self._stated > 0))
        if len(unread) < padding + CHUNK_HEADER.size:
            if last and not (self._in_header or self._stated):
                self._audio_left = math.inf
            return bool(self._audio_left)
        name, size = CHUNK_HEADER.unpack_from(unread, padding)
        body = padding + CHUNK_HEADER.size
        if name in RIFF_TAGS:
            self._in_header, self._to_skip = True, RIFF_HEADER_BYTES - CHUNK_HEADER.size
        elif not self._in_header:
            if self._stated and name.startswith((b"ID3", b"TAG")):  # tacked on by a tag editor
                self._to_skip = _MAX_TRAILER_BYTES
            elif self._is_trailer(name) and size <= _MAX_TRAILER_BYTES:
                self._to_skip = size
            else:  # the header gave the length of the first write, and the audio goes on
                self._audio_left = math.inf
                return True
        elif name == b"fmt ":
            if len(unread) < body + min(size, _MAX_FORMAT_BYTES):
                return False
            if describe(bytes(unread[body : body + size])) != self._format:
                raise AudioError("the audio's format changes from one WAV header to the next")
            self._to_skip = size
        elif name == b"data":
            self._in_header, self._stated = False, size
            self._audio_left = math.inf if size >= UNKNOWN_LENGTH else size
        else:
            self._to_skip = size
        del unread[:body]
        return True

    def _is_trailer(self, name: bytes) -> bool:
        return bool(_CHUNK_NAME.fullmatch(name)) if self._stated else name in _USUAL_TRAILERS


def _undecided_from(data: bytearray) -> int:
    """Where the last bytes begin that may yet become a header's signature."""
    for first in range(max(len(data) - RIFF_HEADER_BYTES + 1, 0), len(data)):
        if data[first] in b"RB":
            tail = data[first:]
            if any(tag.startswith(tail[:4]) for tag in RIFF_TAGS) and b"WAVE".startswith(tail[8:]):
                return first
    return len(data)
