"""Uncompressed samples, from bytes that may be split anywhere."""

from collections.abc import Callable, Iterator

import numpy as np
import numpy.typing as npt

from tritone_common.audio.scaling import Scaler
from tritone_common.protocol.audio_format import SAMPLE_RATE, Block, Samples, check_shape


def _mulaw_table() -> Samples:
    code = ~np.arange(256) & 0xFF  # ITU-T G.711: a sign, a 3-bit exponent and a 4-bit mantissa
    magnitude = (((code & 0x0F) << 3) + 0x84 << (code >> 4 & 7)) - 0x84
    return to_floats(np.where(code & 0x80, -magnitude, magnitude).astype(np.int16))


def _alaw_table() -> Samples:
    code = np.arange(256) ^ 0x55
    exponent, step = code >> 4 & 7, ((code & 0x0F) << 4) + 8
    magnitude = np.where(exponent == 0, step, step + 0x100 << np.maximum(exponent - 1, 0))
    return to_floats(np.where(code & 0x80, magnitude, -magnitude).astype(np.int16))


def to_floats(samples: npt.NDArray[np.generic]) -> Samples:
    """Bring samples to the scale where 1 is the loudest. Floats and int64 need a `Scaler` too."""
    with np.errstate(over="ignore", invalid="ignore"):  # the converter reports what is not finite
        floats = samples.astype(np.float32)
    if samples.dtype.kind == "f" or samples.itemsize == 8:
        return floats
    floats /= 2 ** (8 * samples.itemsize - 1)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


def to_s16le(samples: Samples) -> bytes:
    steps: Samples = np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1)
    return steps.astype("<i2").tobytes()


def _plain(dtype: str) -> Callable[[bytes], Samples]:
    return lambda data: to_floats(np.frombuffer(data, dtype))


def _companded(table: Samples) -> Callable[[bytes], Samples]:
    return lambda data: table[np.frombuffer(data, np.uint8)]


def _s24le(data: bytes) -> Samples:
    widened = np.zeros((len(data) // 3, 4), np.uint8)
    widened[:, 1:] = np.frombuffer(data, np.uint8).reshape(-1, 3)
    return to_floats(widened.view("<i4").ravel())


_ENCODINGS: dict[str, tuple[int, Callable[[bytes], Samples]]] = {
    "u8": (1, _plain("u1")),
    "s16le": (2, _plain("<i2")),
    "s24le": (3, _s24le),
    "s32le": (4, _plain("<i4")),
    "s64le": (8, _plain("<i8")),
    "f32le": (4, _plain("<f4")),
    "f64le": (8, _plain("<f8")),
    "mulaw": (1, _companded(_mulaw_table())),
    "alaw": (1, _companded(_alaw_table())),
}


class PcmReader:
    def __init__(self, encoding: str, sample_rate: int, channels: int) -> None:
        check_shape(sample_rate, channels)
        width, self._decode = _ENCODINGS[encoding]
        self._scaler = Scaler() if encoding in ("s64le", "f32le", "f64le") else None
        self._sample_rate = sample_rate
        self._channels = channels
        self._stride = width * channels
        self._split_sample = b""
        self.bytes_per_sample = self._stride * sample_rate / SAMPLE_RATE  # of the 16 kHz output

    def read(self, data: bytes, last: bool = False) -> Iterator[Block]:
        data = self._split_sample + data
        whole = len(data) - len(data) % self._stride
        self._split_sample = data[whole:]
        if whole:
            samples = self._decode(data[:whole]).reshape(-1, self._channels)
            yield Block(self._scaler.scale(samples) if self._scaler else samples, self._sample_rate)

    def finish(self, whole_file: bool) -> None:
        """Raw samples promise nothing, so they may end anywhere."""
