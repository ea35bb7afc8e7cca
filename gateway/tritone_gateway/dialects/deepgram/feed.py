"""A live stream's audio frames. With `encoding=opus`, each may be one raw packet."""

from collections.abc import Callable, Iterator

import av

from tritone_common.audio import AudioFormat
from tritone_common.audio.containers import floats_of
from tritone_common.protocol.errors import invalid_argument
from tritone_common.session.interface import Start

_OPUS_RATE = 48_000  # of every decoder
_CONTAINERS = (b"OggS", b"\x1a\x45\xdf\xa3", b"RIFF", b"fLaC", b"ID3")


class Feed:
    """Starts the stream as soon as its format is known."""

    def __init__(
        self, audio: AudioFormat, opus_channels: int | None, start: Callable[[AudioFormat], Start]
    ) -> None:
        self._audio, self._opus_channels, self._start = audio, opus_channels, start
        self._opus: _OpusPackets | None = None
        self.is_started = False

    def take(self, frame: bytes | str, is_control: bool) -> Iterator[Start | bytes]:
        """`is_control` is for a text frame that can be answered without a stream."""
        # Only the first audio tells raw Opus packets from a container.
        if not (self.is_started or (self._opus_channels and (is_control or not frame))):
            audio = self._audio
            if self._opus_channels and isinstance(frame, bytes) and _is_raw_packet(frame):
                self._opus = _OpusPackets(self._opus_channels)
                audio = AudioFormat("f32le", _OPUS_RATE, self._opus_channels, audio.split_channels)
            start, self.is_started = self._start(audio), True
            yield start
        if self.is_started and isinstance(frame, bytes):
            yield self._opus.decode(frame) if self._opus else frame


def _is_raw_packet(first_frame: bytes) -> bool:
    """Many clients name the codec of a container that they send, such as a browser's WebM."""
    is_marked = any(first_frame[: len(mark)] == mark[: len(first_frame)] for mark in _CONTAINERS)
    return not is_marked and first_frame[4:8] != b"ftyp"


class _OpusPackets:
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
