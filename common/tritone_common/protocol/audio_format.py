"""How a caller describes its audio, and the limits on that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tritone_common.protocol.errors import TritoneError

SAMPLE_RATE = 16_000
MIN_SAMPLE_RATE = 4_000
MAX_SAMPLE_RATE = 384_000
MAX_CHANNELS = 8
CODEC_RATES = {"gsm": 8_000, "g722": 16_000, "g729": 8_000}  # bare frames, always mono
ENCODINGS = ("s16le", "f32le", "mulaw", "alaw", *CODEC_RATES, "auto")

Samples = npt.NDArray[np.float32]


NO_SAMPLES: Samples = np.zeros(0, np.float32)


class AudioError(TritoneError):
    """The audio cannot be read. The message names the cause."""

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(code, message)


class Block(NamedTuple):
    """Some audio at its own rate."""

    samples: Samples  # [samples, channels]
    sample_rate: int


@dataclass(frozen=True)
class AudioFormat:
    encoding: str = "s16le"
    sample_rate: int = SAMPLE_RATE
    channels: int = 1
    split_channels: bool = False

    def __post_init__(self) -> None:
        if self.encoding not in ENCODINGS:
            raise AudioError(f"encoding must be one of {', '.join(ENCODINGS)}")
        check_shape(self.sample_rate, self.channels)
        if not isinstance(self.split_channels, bool):
            raise AudioError("split_channels must be true or false")
        if self.encoding in CODEC_RATES:
            rate = CODEC_RATES[self.encoding]
            if self.channels != 1 or self.sample_rate not in (rate, SAMPLE_RATE):
                raise AudioError(f"{self.encoding} has one channel at {rate} Hz")
            object.__setattr__(self, "sample_rate", rate)  # the default stands for it


def check_shape(sample_rate: object, channels: object) -> None:
    _check_range("sample_rate", sample_rate, MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)
    _check_range("channels", channels, 1, MAX_CHANNELS)


def check_finite(samples: Samples) -> None:
    if not np.isfinite(samples).all():
        raise AudioError("the audio holds samples that are NaN or infinite")


def cut_short(held: float, promised: float) -> AudioError:
    return AudioError(f"the file is truncated: it holds {held:.1f} s of {promised:.1f} s")


def _check_range(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise AudioError(
            f"{name} must be a whole number from {least} to {most}, not {repr(value)[:20]}"
        )
