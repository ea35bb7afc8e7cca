"""What a telephone line does to speech: its codecs, and its echoes."""

import io
from dataclasses import dataclass
from typing import Literal

import av
import numpy as np
import soxr
from scipy.signal import butter, fftconvolve, lfilter

from tritone_common.audio import SAMPLE_RATE, Samples

_RATE = 8_000
_CODECS = {  # FFmpeg's container and encoder, and the bits of a second
    "mu-law": ("wav", "pcm_mulaw", 64_000),
    "G.723.1": ("g723_1", "g723_1", 6_300),
    "Opus": ("ogg", "libopus", 12_000),
}
_REVERBERATION_SECONDS = {"hybrid": 0.008, "room": 0.4}  # until it has fallen by 60 dB
_LOUDSPEAKER_LIMIT = 0.07
_NOISE = 2.5e-4  # -72 dB


@dataclass(frozen=True)
class Echo:
    delay_ms: float
    loss_db: float
    path: Literal["plain", "hybrid", "room", "overdriven"] = "plain"
    codec: str | None = None

    def __str__(self) -> str:
        return f"{self.delay_ms:g} ms, -{self.loss_db:g} dB, {self.path}, {self.codec}"

    def added(self, own: Samples, other: Samples) -> Samples:
        """A channel with the other's echo in it, over a line with a little noise."""
        chance, echo = np.random.default_rng(0), other.astype(np.float64)
        if self.path == "overdriven":
            echo = np.tanh(echo / _LOUDSPEAKER_LIMIT)
        if taps := int(_REVERBERATION_SECONDS.get(self.path, 0) * SAMPLE_RATE):
            response = chance.normal(size=taps) * np.logspace(0, -3, taps)
            response[0] = 0.7 * np.linalg.norm(response)
            echo = fftconvolve(echo, response)
        if self.path != "plain":
            echo = lfilter(*butter(2, [300, 3400], "band", fs=SAMPLE_RATE), echo)
        echo *= np.linalg.norm(other) / np.linalg.norm(echo) * 10 ** (-self.loss_db / 20)
        echo = np.pad(echo, (round(self.delay_ms * SAMPLE_RATE / 1000), 0))[: len(own)]
        heard: Samples = (own + echo + chance.normal(0, _NOISE, len(own))).astype(np.float32)
        return _coded(heard, self.codec) if self.codec else heard


ECHOES = [
    Echo(0, 20),
    Echo(40, 30, codec="mu-law"),
    Echo(130, 12, "hybrid", "G.723.1"),
    Echo(300, 20, "room", "Opus"),
    Echo(610, 25, "overdriven", "Opus"),
    Echo(1100, 35, "hybrid", "mu-law"),
]


def _coded(samples: Samples, codec: str) -> Samples:
    kind, encoder, bit_rate = _CODECS[codec]
    narrow = soxr.resample(samples, SAMPLE_RATE, _RATE)
    frame = av.AudioFrame.from_ndarray(narrow[None], format="flt", layout="mono")
    frame.sample_rate, file = _RATE, io.BytesIO()
    with av.open(file, "w", format=kind) as target:
        track = target.add_stream(encoder, rate=_RATE, layout="mono")
        assert isinstance(track, av.AudioStream)
        track.bit_rate = bit_rate
        target.mux([*track.encode(frame), *track.encode(None)])
    widen = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(io.BytesIO(file.getvalue()), "r", format=kind) as source:
        frames = (wide for each in source.decode(audio=0) for wide in widen.resample(each))
        decoded = np.concatenate([each.to_ndarray()[0] for each in frames], dtype=np.float32)
    return np.pad(decoded, (0, len(samples)))[: len(samples)]
