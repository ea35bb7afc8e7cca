"""Copies a recording's sound to a WAV file, with some stretches silent. Everything here blocks."""

import contextlib
import math
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from more_itertools import peekable

from tritone_common.audio.files import ANY_FORMAT, AudioFile
from tritone_common.audio.pcm import to_s16le
from tritone_common.protocol.audio_format import AudioError, AudioFormat, Block

_LENGTH_SLACK_SECONDS = 0.1  # compression pads the audio that a server hears


class Stretch(NamedTuple):
    start: float  # seconds
    end: float


def write_silenced(
    source: Path,
    target: Path,
    silences: Callable[[int], Sequence[Stretch]],
    duration: float,
    declared: AudioFormat = ANY_FORMAT,
) -> None:
    """`silences` gives those of a channel, and `duration` the seconds that they were chosen from.

    The copy has the source's rate and channels, in 16 bits, and no picture, tags or other tracks.
    It appears whole or not at all.
    """
    unfinished = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with (
            contextlib.closing(AudioFile(source, declared)) as audio,
            unfinished.open("xb") as file,
        ):
            _write_wav(_silenced(audio.blocks(), silences, duration), file)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def _silenced(
    blocks: Iterable[Block], silences: Callable[[int], Sequence[Stretch]], duration: float
) -> Iterator[Block]:
    table = cache(lambda channel: np.reshape(silences(channel), (-1, 2)))
    now = 0.0
    for block in blocks:
        samples, rate = np.clip(block.samples, -1, 1), block.sample_rate
        for channel in range(samples.shape[1]):
            bounds = (table(channel) - now) * rate
            for first, stop in bounds[(bounds[:, 0] < len(samples)) & (bounds[:, 1] > 0)]:
                samples[max(int(first), 0) : math.ceil(stop), channel] = 0
        now += len(samples) / rate
        if len(samples):
            yield Block(samples, rate)
    if abs(now - duration) > _LENGTH_SLACK_SECONDS:
        raise AudioError(f"it holds {now:.1f} s of audio, but {duration:.1f} s were transcribed")


def _write_wav(blocks: Iterable[Block], file: BinaryIO) -> None:
    frames = peekable(map(_frame, blocks))
    if not frames:
        raise AudioError("the file holds no audio")
    rate, layout = frames.peek().sample_rate, frames.peek().layout.name
    with av.open(file, "w", format="wav", container_options={"rf64": "auto"}) as wav:
        track = wav.add_stream("pcm_s16le", rate, layout=layout)
        assert isinstance(track, av.AudioStream)
        # A file may change its rate or its channels midway, which a WAV cannot.
        for _, alike in groupby(frames, lambda each: (each.sample_rate, each.layout.name)):
            resampler = av.AudioResampler("s16", layout, rate)
            for frame in chain(alike, [None]):
                for converted in resampler.resample(frame):
                    converted.pts = None
                    wav.mux(track.encode(converted))
        wav.mux(track.encode(None))


def _frame(block: Block) -> av.AudioFrame:
    interleaved = np.frombuffer(to_s16le(block.samples), np.int16)[None]
    frame = av.AudioFrame.from_ndarray(interleaved, "s16", f"{block.samples.shape[1]}c")
    frame.sample_rate = block.sample_rate
    return frame
