"""Compressed audio and video files, through FFmpeg's libraries. Everything here blocks."""

from collections.abc import Iterator
from typing import Any, NoReturn, Protocol

import av
import numpy as np
from av.container import InputContainer

from tritone_client._audio.format import AudioError, Block, check_shape, cut_short
from tritone_client._audio.pcm import to_floats

MAX_GAP_SECONDS = 60  # a longer jump in the timestamps is taken as a new clock
_MIN_GAP_SECONDS = 0.1  # a shorter one is jitter
_MAX_DAMAGED_PACKETS = 50  # in a row
_MAX_TRACKS = 64
_LENGTH_SLACK_SECONDS = 0.25
_STATE_THEIR_LENGTH = ("flac", "mov", "aiff", "matroska")
_FIND_TRACKS_LATE = ("mpeg", "mpegts", "flv")  # these have no header that lists the tracks


class Unreadable(AudioError):
    def __init__(self, cause: Exception) -> None:
        reason = cause.strerror if isinstance(cause, av.FFmpegError) else cause
        super().__init__(f"the audio is damaged or truncated ({reason})")


class Source(Protocol):
    def read(self, size: int, /) -> bytes: ...


class ContainerReader:
    """Decodes the first audio track of what `source` holds."""

    def __init__(self, source: Source, demuxer: str) -> None:
        self._demuxer = demuxer
        try:
            self._container = _open(source, demuxer)
        except (av.FFmpegError, ValueError) as error:
            raise Unreadable(error) from None
        tracks = [track for track in self._container.streams.audio if track.codec_context]
        if not tracks:
            self.close()
            raise AudioError("the file has no audio track that can be decoded")
        self._track = tracks[0]
        self._track.codec_context.thread_count = 1
        self._start = (self._container.start_time or 0) / av.time_base
        self._clock = self._start  # the time at which the next frame should begin

    @property
    def duration(self) -> float | None:
        """In seconds, where the file says so or FFmpeg can estimate it."""
        if self._track.duration and self._track.time_base:
            return float(self._track.duration * self._track.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    def blocks(self) -> Iterator[Block]:
        try:
            for frame in self._frames():
                check_shape(frame.sample_rate, frame.layout.nb_channels)
                yield from self._gap_before(frame)
                self._clock += frame.samples / frame.sample_rate
                yield _to_block(frame)
        except av.FFmpegError as error:
            raise Unreadable(error) from None

    def finish(self, whole_file: bool) -> None:
        # Without a length of its own, the track may be shorter than the video beside it.
        is_known = self._track.duration or len(self._container.streams) == 1
        if whole_file and is_known and self._demuxer in _STATE_THEIR_LENGTH:
            held, promised = self._clock - min(self._start, 0), self.duration or 0
            if held < promised - _LENGTH_SLACK_SECONDS:
                raise cut_short(held, promised)

    def close(self) -> None:
        self._container.close()

    def _frames(self) -> Iterator[av.AudioFrame]:
        damaged = 0
        for packet in self._container.demux(self._track):
            try:
                yield from packet.decode()
                damaged = 0
            except av.FFmpegError:
                damaged += 1
                if damaged > _MAX_DAMAGED_PACKETS:
                    raise

    def _gap_before(self, frame: av.AudioFrame) -> Iterator[Block]:
        """Silence in place of lost or unsent packets, so that later words keep their times."""
        if frame.pts is None or self._track.time_base is None:
            return
        gap = float(frame.pts * self._track.time_base) - self._clock
        if abs(gap) < _MIN_GAP_SECONDS:
            return
        self._clock += gap
        if gap <= MAX_GAP_SECONDS:
            rate = frame.sample_rate
            for left in range(round(gap * rate), 0, -rate):
                yield Block(np.zeros((min(left, rate), frame.layout.nb_channels), np.float32), rate)


def _open(source: Any, demuxer: str) -> InputContainer:
    options = {
        "format_whitelist": demuxer,
        "protocol_whitelist": "none",
        "max_streams": str(_MAX_TRACKS),
        "fflags": "-genpts",  # which would hold packets back
    }
    if demuxer not in _FIND_TRACKS_LATE:
        options |= {"probesize": "32", "analyzeduration": "1"}  # or it reads seconds ahead
    container: InputContainer = av.open(
        source,
        "r",
        format=demuxer,
        container_options=options,
        options={"max_pixels": "1"},  # pictures are never decoded, even to learn their size
        metadata_errors="ignore",
        io_open=_refuse_to_open,
    )
    return container


def _refuse_to_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise AudioError("the file refers to another file")


def _to_block(frame: av.AudioFrame) -> Block:
    samples = frame.to_ndarray()
    by_time = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    return Block(to_floats(by_time), frame.sample_rate)
