"""Turns audio as people have it into what the models take: float32 at 16 kHz."""

from tritone_common.audio.decoder import Decoder, Piece
from tritone_common.audio.files import AudioFile, read_audio
from tritone_common.audio.format import SAMPLE_RATE, AudioError, AudioFormat, Samples

__all__ = [
    "SAMPLE_RATE",
    "AudioError",
    "AudioFile",
    "AudioFormat",
    "Decoder",
    "Piece",
    "Samples",
    "read_audio",
]
