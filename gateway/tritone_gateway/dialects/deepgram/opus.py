"""Deepgram's `encoding=opus` on a live stream: one raw packet in each frame."""

import av

from tritone_common.audio.containers import floats_of
from tritone_common.errors import invalid_argument

SAMPLE_RATE = 48_000  # of every Opus decoder

_CONTAINERS = (b"OggS", b"\x1a\x45\xdf\xa3", b"RIFF", b"fLaC", b"ID3")


def is_raw_packet(first_frame: bytes) -> bool:
    """Many clients name the codec of a container that they send, such as a browser's WebM."""
    is_marked = any(first_frame[: len(mark)] == mark[: len(first_frame)] for mark in _CONTAINERS)
    return not is_marked and first_frame[4:8] != b"ftyp"


class OpusPackets:
    def __init__(self, channels: int) -> None:
        if channels > 2:
            raise invalid_argument("raw Opus packets have one or two channels")
        self._codec = av.AudioCodecContext.create("opus", "r")
        self._codec.layout = "mono" if channels == 1 else "stereo"

    def decode(self, packet: bytes) -> bytes:
        """To interleaved float32."""
        try:
            frames = self._codec.decode(av.Packet(packet)) if packet else []
        except av.FFmpegError:
            raise invalid_argument(
                "with encoding=opus, each frame must be one Opus packet"
            ) from None
        return b"".join(floats_of(frame).tobytes() for frame in frames)
