"""Live FLAC, each frame as soon as it is whole.

A frame does not state its length, so FFmpeg's parser holds ten back to be sure of their bounds.
That is over two seconds. Here a frame ends where its checksum holds and it decodes.
"""

import re
from collections.abc import Iterator

import av

from tritone_common.audio.containers import MAX_DAMAGED_PACKETS, Source, Unreadable, floats_of
from tritone_common.protocol.audio_format import Block, check_shape

_READ_BYTES = 1 << 16
_MAGIC, _LAST_METADATA, _STREAM_INFO_BYTES = b"fLaC", 0x80, 34
_SYNC = re.compile(rb"\xff[\xf8\xf9]")
# The next frame, what taggers append, another stream, or the end of what has come so far.
_BOUNDARY = re.compile(rb"(?=\xff[\xf8\xf9]|TAG|APETAGEX|fLaC|\xff?\Z)")
_MOST_FALSE_BOUNDARIES = 1_000
_FRAME_OVERHEAD_BYTES = 1_024
_CRC_DEGREE = 15


class FlacReader:
    def __init__(self, source: Source) -> None:
        self._source, self._buffer = source, bytearray()

    def blocks(self) -> Iterator[Block]:
        damaged = 0
        self._read_metadata()
        while self._has(2):
            if self._buffer[:2] == _MAGIC[:2]:
                self._read_metadata()
            elif frames := self._next_frame():
                damaged = 0
                for frame in frames:
                    check_shape(frame.sample_rate, frame.layout.nb_channels)
                    yield Block(floats_of(frame), frame.sample_rate)
            elif (damaged := damaged + 1) > MAX_DAMAGED_PACKETS:
                raise Unreadable(ValueError("no frame can be decoded"))
            else:
                following = _SYNC.search(self._buffer, 1)
                del self._buffer[: following.start() if following else -1]

    def _read_metadata(self) -> None:
        if not self._has(len(_MAGIC) + 4 + _STREAM_INFO_BYTES):
            raise Unreadable(ValueError("it ends inside its header"))
        del self._buffer[: len(_MAGIC)]
        info, is_last = bytes(self._buffer[4:][:_STREAM_INFO_BYTES]), False
        while not is_last:
            if not (self._has(4) and self._has(size := 4 + int.from_bytes(self._buffer[1:4]))):
                raise Unreadable(ValueError("it ends inside its header"))
            is_last = bool(self._buffer[0] & _LAST_METADATA)
            del self._buffer[:size]
        samples, shape = int.from_bytes(info[2:4]), int.from_bytes(info[12:14])
        channels, bits = (shape >> 9 & 7) + 1, (shape >> 4 & 31) + 1
        self._longest_frame = samples * channels * (bits + 1) // 8 + _FRAME_OVERHEAD_BYTES
        self._codec = av.CodecContext.create("flac", "r")
        self._codec.extradata, self._codec.thread_count = info, 1

    def _next_frame(self) -> list[av.AudioFrame]:
        """Nothing if the buffer does not begin with one."""
        checked = remainder = misses = 0
        while checked <= self._longest_frame and misses < _MOST_FALSE_BOUNDARIES:
            if checked == len(self._buffer) and not self._has(checked + 1):
                break
            boundary = _BOUNDARY.search(self._buffer, checked + 1)
            stop = boundary.start() if boundary else len(self._buffer)
            misses += stop < len(self._buffer) - 1
            remainder = _crc_remainder(remainder, self._buffer[checked:stop])
            checked = stop
            if not remainder and (frames := self._decode(stop)):
                del self._buffer[:stop]
                return frames
        return []

    def _decode(self, size: int) -> list[av.AudioFrame]:
        try:
            return self._codec.decode(av.Packet(bytes(self._buffer[:size])))
        except av.FFmpegError:
            return []

    def _has(self, size: int) -> bool:
        while len(self._buffer) < size and (data := self._source.read(_READ_BYTES)):
            self._buffer += data
        return len(self._buffer) >= size


def _crc_remainder(before: int, data: bytearray) -> int:
    """Modulo x^15 + x + 1, the larger factor of FLAC's CRC-16. A whole frame leaves none."""
    value = before << 8 * len(data) | int.from_bytes(data)
    while value >> _CRC_DEGREE:
        # For a power of two n, x^(15 n) = x^n + 1, which folds many bits at once.
        n = 1 << ((value.bit_length() - 1) // _CRC_DEGREE).bit_length() - 1
        high = value >> _CRC_DEGREE * n
        value ^= high << _CRC_DEGREE * n ^ high << n ^ high
    return value
