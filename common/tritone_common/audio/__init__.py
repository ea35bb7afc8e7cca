"""Turns audio as people have it into what the models take: float32 at 16 kHz.

The decoders are not imported here: FFmpeg would take memory in each of a node's processes.
"""

from tritone_common.protocol.audio_format import SAMPLE_RATE, AudioError, AudioFormat, Samples

__all__ = ["SAMPLE_RATE", "AudioError", "AudioFormat", "Samples"]
