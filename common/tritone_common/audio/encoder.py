"""Compresses 16 kHz audio as Ogg FLAC or Ogg Opus.

The pages are written here because FFmpeg's muxer holds the last ones back, and with them the
end of the word before a `finalize`.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import Literal

import av
import numpy as np

from tritone_common.audio.pcm import to_s16le
from tritone_common.protocol.audio_format import SAMPLE_RATE, Samples

Compression = Literal["flac", "opus"]

_OPUS_BITS_PER_SECOND = 24_000  # for each channel
_OPUS_CLOCK = 48_000
_LIVE_FRAME_SAMPLES = 320  # 20 ms: audio short of a whole frame waits for more
_RECORDING_FRAME_SAMPLES = 2048
_NO_COMMENTS = bytes(8)

_PAGE_HEADER = struct.Struct("<4sBBqIIIB")
_FIRST_PAGE, _LAST_PAGE = 2, 4
_MAX_LACES = 255
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Encoder:
    def __init__(self, compression: Compression, channels: int, live: bool) -> None:
        self._is_opus = compression == "opus"
        codec = av.CodecContext.create("libopus" if self._is_opus else "flac", "w")
        assert isinstance(codec, av.AudioCodecContext)
        codec.sample_rate, codec.format, codec.layout = SAMPLE_RATE, "s16", f"{channels}c"
        if self._is_opus:
            codec.bit_rate = _OPUS_BITS_PER_SECOND * channels
            # Family 255 codes the channels apart: they are separate speakers.
            codec.options = {"mapping_family": "255" if channels > 1 else "0"}
        else:
            size = _LIVE_FRAME_SAMPLES if live else _RECORDING_FRAME_SAMPLES
            codec.options = {"frame_size": str(size)}
        codec.open()
        self._codec = codec
        self._pages = 0
        self._samples = 0  # in the packets so far

    def encode(self, samples: Samples, last: bool = False) -> bytes:
        """Takes [channels, samples], and gives whole pages."""
        pages = b"" if self._pages else self._headers()
        packets = self._codec.encode(self._frame(samples)) if samples.size else []
        if last:
            packets += self._codec.encode(None)
        page: list[bytes] = []
        laces = 0
        for packet in packets:
            if laces + packet.size // 255 >= _MAX_LACES:
                pages += self._page(page)
                page, laces = [], 0
            page.append(bytes(packet))
            laces += packet.size // 255 + 1
            self._samples += packet.duration or 0
        return pages + self._page(page, _LAST_PAGE * last) if page else pages

    def _frame(self, samples: Samples) -> av.AudioFrame:
        interleaved = np.frombuffer(to_s16le(samples.T), np.int16)[None]
        frame = av.AudioFrame.from_ndarray(interleaved, "s16", self._codec.layout)
        frame.sample_rate = SAMPLE_RATE
        return frame

    def _headers(self) -> bytes:
        description = self._codec.extradata or b""
        if self._is_opus:  # RFC 7845, section 5
            first, second = description, b"OpusTags" + _NO_COMMENTS
        else:  # RFC 9639, section 10.1
            first = b"\x7fFLAC\1\0\0\1fLaC" + len(description).to_bytes(4) + description
            second = b"\x84" + len(_NO_COMMENTS).to_bytes(3) + _NO_COMMENTS
        return self._page([first], _FIRST_PAGE) + self._page([second])

    def _page(self, packets: Sequence[bytes], flags: int = 0) -> bytes:
        laces = b"".join(
            b"\xff" * (len(each) // 255) + bytes([len(each) % 255]) for each in packets
        )
        position = self._samples * (_OPUS_CLOCK // SAMPLE_RATE if self._is_opus else 1)
        fields = (b"OggS", 0, flags, position, 1, self._pages)
        body = laces + b"".join(packets)
        self._pages += 1
        checksum = _checksum(_PAGE_HEADER.pack(*fields, 0, len(laces)) + body)
        return _PAGE_HEADER.pack(*fields, checksum, len(laces)) + body


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and without its inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED))
