"""Compressed audio and video files, through FFmpeg's libraries. Everything here blocks."""

import math
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn, Protocol, cast

import av
import numpy as np
import numpy.typing as npt
from av.container import InputContainer
from av.stream import Disposition
from more_itertools import peekable

from tritone_common.audio.pcm import to_floats
from tritone_common.audio.scaling import Scaler
from tritone_common.audio.sniffing import Container
from tritone_common.audio.timeline import Timeline
from tritone_common.audio.wav import LENGTH_SLACK
from tritone_common.protocol.audio_format import AudioError, Block, Samples, check_shape, cut_short

MAX_DAMAGED_PACKETS = 50  # in a row
_MAX_TRACKS = 64
_SKIP_BYTES = 1 << 16
_LENGTH_SLACK_SECONDS = 0.25
_STATE_THEIR_LENGTH = ("flac", "mov", "aiff", "matroska")
_UNSCALED = ("pcm_f", "pcm_s64")
_FIND_TRACKS_LATE = ("mpeg", "mpegts", "flv")  # these have no header that lists the tracks


class Unreadable(AudioError):
    def __init__(self, cause: Exception) -> None:
        reason = cause.strerror if isinstance(cause, av.FFmpegError) else cause
        super().__init__(f"the audio is damaged or truncated ({reason})")


class Source(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _Counted:
    """A source that cannot seek."""

    def __init__(self, source: Source) -> None:
        self._source, self._size = source, 0

    def read(self, size: int, /) -> bytes:
        self._size += len(data := self._source.read(size))
        return data

    def size(self) -> int:
        while self.read(_SKIP_BYTES):  # a demuxer need not read a trailer
            pass
        return self._size


class ContainerReader:
    """Decodes the default audio track of what `source` holds, or else the first."""

    def __init__(self, source: Source, container: Container) -> None:
        self._demuxer, self._stated = container.demuxer, container.stated
        self._source = source if hasattr(source, "seek") else _Counted(source)
        try:
            self._container = _open(self._source, self._demuxer)
        except (av.FFmpegError, ValueError) as error:
            raise Unreadable(error) from None
        tracks = [track for track in self._container.streams.audio if track.codec_context]
        if not tracks:
            self.close()
            raise AudioError("the file has no audio track that can be decoded")
        self._track = max(tracks, key=lambda track: Disposition.default in track.disposition)
        self._track.codec_context.thread_count = 1
        self._scaler = Scaler() if self._track.codec_context.name.startswith(_UNSCALED) else None
        self._reach = 0.0  # of the track's timestamps so far
        self._others: tuple[float, float] | None = None  # where the other tracks begin and reach

    @property
    def duration(self) -> float | None:
        """In seconds, where the file says so or FFmpeg can estimate it."""
        track = self._track
        if track.duration and track.time_base and self._demuxer != "matroska":
            late = track.start_time if self._demuxer == "mov" else 0
            return float(((late or 0) + track.duration) * track.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def stated_duration(self) -> float | None:
        return self.duration if self._demuxer in _STATE_THEIR_LENGTH else self._stated.seconds

    def blocks(self) -> Iterator[Block]:
        try:
            timeline, frames = None, peekable(self._frames())
            for frame in frames:
                check_shape(frame.sample_rate, frame.layout.nb_channels)
                timeline = timeline or self._begin(self._time(frame) or 0)
                yield from _silence(self._place(frame, timeline, frames), frame)
                yield self._to_block(frame)
        except av.FFmpegError as error:
            raise Unreadable(error) from None

    def finish(self, whole_file: bool) -> None:
        held, promised = self._reach, self.stated_duration or 0
        if self._others and not self._track.frames:  # the length is that of the longest track
            held = max(held, self._others[1])
        if whole_file and held < promised - _LENGTH_SLACK_SECONDS:
            raise cut_short(held, promised)
        if whole_file and (size := self._stated.size) and self._size() < size - LENGTH_SLACK:
            raise cut_short(held, held * size / self._size())

    def close(self) -> None:
        self._container.close()

    def _size(self) -> int:
        if isinstance(self._source, _Counted):
            return self._source.size()
        return cast(BinaryIO, self._source).seek(0, os.SEEK_END)

    def _frames(self) -> Iterator[av.AudioFrame]:
        damaged = 0
        for packet in self._container.demux():
            if packet.stream is not self._track:
                self._note_other(packet)
                continue
            try:
                yield from self._track.decode(packet)
                damaged = 0
            except av.FFmpegError:
                damaged += 1
                if damaged > MAX_DAMAGED_PACKETS:
                    raise

    def _note_other(self, packet: "av.Packet[Any]") -> None:
        is_cover = Disposition.attached_pic in packet.stream.disposition
        if packet.pts is not None and packet.time_base and not is_cover:
            start = float(packet.pts * packet.time_base)
            end = start + float((packet.duration or 0) * packet.time_base)
            first, reach = self._others or (start, end)
            self._others = first, max(reach, end)

    def _begin(self, first_frame: float) -> Timeline:
        if self._demuxer == "mov":  # its edit list may hide packets that come before the start
            origin = (self._container.start_time or 0) / av.time_base
        else:
            origin = min(first_frame, self._others[0]) if self._others else first_frame
        # A fragmented MP4 states only the length of what has been read so far.
        is_stated = self._demuxer == "matroska" or (self._demuxer == "mov" and self._track.frames)
        length = self._container.duration if is_stated else None
        return Timeline(origin, max(origin, 0) + length / av.time_base if length else None)

    def _place(
        self, frame: av.AudioFrame, timeline: Timeline, later: "peekable[av.AudioFrame]"
    ) -> float:
        time, length = self._time(frame), frame.samples / frame.sample_rate
        self._reach = max(self._reach, (self._reach if time is None else time) + length)
        if time is None:
            timeline.skip(length)
            return 0
        following = None
        if timeline.is_long_gap(time):  # looking ahead at every frame would delay a live stream
            following = self._time(later.peek()) if later else math.inf
        return timeline.place(time, length, self._others[1] if self._others else None, following)

    def _time(self, frame: av.AudioFrame) -> float | None:
        base = self._track.time_base
        return None if frame.pts is None or base is None else float(frame.pts * base)

    def _to_block(self, frame: av.AudioFrame) -> Block:
        floats = floats_of(frame)
        return Block(self._scaler.scale(floats) if self._scaler else floats, frame.sample_rate)


def floats_of(frame: av.AudioFrame) -> Samples:
    """[samples, channels]"""
    if frame.format.name == "s64":  # PyAV has no array for it
        count = frame.samples * frame.layout.nb_channels
        samples: npt.NDArray[Any] = np.frombuffer(bytes(frame.planes[0]), np.int64, count)
    else:
        samples = frame.to_ndarray()
    return to_floats(samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1))


def _silence(seconds: float, like: av.AudioFrame) -> Iterator[Block]:
    rate = like.sample_rate
    for left in range(round(seconds * rate), 0, -rate):
        yield Block(np.zeros((min(left, rate), like.layout.nb_channels), np.float32), rate)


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
