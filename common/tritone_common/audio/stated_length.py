"""How long a file's header says that it is, where FFmpeg would estimate that or not tell."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from tritone_common.audio.wav import UNKNOWN_LENGTH

Part = Callable[[int, int], bytes]  # so many bytes of the file, from an offset

_MP3_RATES = (44_100, 48_000, 32_000, 0)  # of MPEG-1; the later versions halve and quarter them
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_FLV_SIZE = b"\x00\x08filesize\x00"
_UNKNOWN_LARGE_LENGTH = 2**62
_MAX_CAF_CHUNKS = 64


class StatedLength(NamedTuple):
    """Zero where the header does not say."""

    seconds: float = 0
    size: int = 0  # in bytes


def of_mp3(frame: bytes) -> StatedLength:
    """Encoders put a count of the frames into the first: a Xing, Info or VBRI header."""
    version, is_mono = frame[1] >> 3 & 3, frame[3] >> 6 == 3
    is_mpeg1 = version == 3
    xing = 4 + ((17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17))
    if frame[xing : xing + 4] in (b"Xing", b"Info") and frame[xing + 7] & 1:
        frames = int.from_bytes(frame[xing + 8 : xing + 12])
    else:
        frames = int.from_bytes(frame[50:54]) if frame[36:40] == b"VBRI" else 0
    rate = _MP3_RATES[frame[2] >> 2 & 3] // {3: 1, 2: 2}.get(version, 4)
    is_known = rate and frames < UNKNOWN_LENGTH
    return StatedLength(frames * (1152 if is_mpeg1 else 576) / rate if is_known else 0)


def of_container(demuxer: str, part: Part) -> StatedLength:
    size = _SIZES[demuxer](part) if demuxer in _SIZES else 0
    return StatedLength(size=size if 0 < size < _UNKNOWN_LARGE_LENGTH else 0)


def _riff(part: Part) -> int:
    size = int.from_bytes(part(4, 4), "big" if part(0, 4) == b"RIFX" else "little")
    return size if size < UNKNOWN_LENGTH else 0


def _au(part: Part) -> int:
    start, size = struct.unpack(">II", part(4, 8))
    return int(start + size) if size < UNKNOWN_LENGTH else 0


def _caf(part: Part) -> int:
    offset = 8
    for _ in range(_MAX_CAF_CHUNKS):
        name, size = struct.unpack(">4sQ", part(offset, 12))
        offset += 12 + size
        if name == b"data":
            return int(offset)
    return 0


def _asf(part: Part) -> int:
    header = part(0, int.from_bytes(part(16, 8), "little"))
    properties = header.partition(_ASF_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")


def _flv(part: Part) -> int:
    first_tag = part(24, int.from_bytes(part(14, 3)))
    number = first_tag.partition(_FLV_SIZE)[2][:8]
    (size,) = struct.unpack(">d", number) if len(number) == 8 else (0,)
    return int(size) if 0 < size < _UNKNOWN_LARGE_LENGTH else 0


_SIZES: dict[str, Callable[[Part], int]] = {
    "wav": _riff,
    "avi": _riff,
    "w64": lambda part: int.from_bytes(part(16, 8), "little"),
    "au": _au,
    "caf": _caf,
    "asf": _asf,
    "flv": _flv,
}
