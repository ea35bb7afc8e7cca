"""Joins tracks that arrive apart into one stream's interleaved audio."""

import asyncio
from collections.abc import Iterator

import numpy as np

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_gateway.cluster.stream import Stream
from tritone_gateway.dialects.interface import TrackAudio

MAX_SKEW_S = 0.5  # a track that is further behind the first is taken to be silent
MAX_GAP_S = 3_600
_JITTER_S = 0.06  # a timestamp that is late by less opens no gap

_SILENT_SAMPLES = {"s16le": bytes(2), "f32le": bytes(4), "mulaw": b"\xff", "alaw": b"\xd5"}


class Interleaver:
    """No audio is dropped: what comes too late for its timestamp follows its track's last."""

    def __init__(self, audio: AudioFormat) -> None:
        self._silence, self._rate = _SILENT_SAMPLES[audio.encoding], audio.sample_rate
        self._held = [bytearray() for _ in range(audio.channels)]
        self._given = 0  # samples of each track

    @property
    def is_waiting(self) -> bool:
        """Whether it holds more than lies between the packets of two tracks that both send."""
        return max(map(self._samples, self._held)) > _JITTER_S * self._rate

    def push(self, audio: TrackAudio) -> Iterator[bytes]:
        if not 0 <= audio.track < len(self._held):
            raise invalid_argument(f"the stream has no track {audio.track}")
        if len(audio.data) % len(self._silence):
            raise invalid_argument("a track's audio must hold whole samples")
        held = self._held[audio.track]
        end = (self._given + self._samples(held)) / self._rate
        if audio.seconds is not None and audio.seconds > end + _JITTER_S:
            if audio.seconds > end + MAX_GAP_S:
                raise invalid_argument(f"a timestamp may skip at most {MAX_GAP_S:,} s")
            for left in range(round((audio.seconds - end) * self._rate), 0, -self._rate):
                held += self._silence * min(left, self._rate)
                yield from self._release(MAX_SKEW_S)
        held += audio.data
        yield from self._release(MAX_SKEW_S)

    def flush(self) -> Iterator[bytes]:
        return self._release(0)

    def _release(self, skew: float) -> Iterator[bytes]:
        lengths = list(map(self._samples, self._held))
        if count := max(min(lengths), max(lengths) - round(skew * self._rate)):
            size, rows = count * len(self._silence), []
            for held in self._held:
                row = held[:size].ljust(size, self._silence[:1])
                rows.append(np.frombuffer(row, f"u{len(self._silence)}"))
                del held[:size]
            self._given += count
            yield np.stack(rows, axis=1).tobytes()

    def _samples(self, held: bytearray) -> int:
        return len(held) // len(self._silence)


class TrackWriter:
    """Writes one stream's tracks, if it has any. A drain may flush them from another task."""

    def __init__(self, audio: AudioFormat) -> None:
        self._audio = audio
        self._open: tuple[Stream, Interleaver] | None = None
        self._writing = asyncio.Lock()

    @property
    def is_waiting(self) -> bool:
        return self._open is not None and self._open[1].is_waiting

    async def write(self, stream: Stream, track: TrackAudio) -> None:
        if not self._open:
            self._open, stream.flush = (stream, Interleaver(self._audio)), self.flush
        async with self._writing:
            for audio in self._open[1].push(track):
                await stream.write(audio)
                await asyncio.sleep(0)  # a long gap must leave time for other callers

    async def flush(self) -> None:
        if self._open:
            stream, interleaver = self._open
            async with self._writing:
                for audio in interleaver.flush():
                    await stream.write(audio)
