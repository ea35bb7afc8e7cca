"""Recordings as they are sent, and where the speech in them begins and ends."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tritone.bench.errors import BenchError
from tritone.bench.manifest import Utterance
from tritone_common.audio import SAMPLE_RATE, AudioError
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

BYTES_PER_SECOND = 2 * SAMPLE_RATE

_FRAME = SAMPLE_RATE // 50
_SPEECH_RANGE_DB = 25  # below the loud frames
_ABOVE_NOISE_DB = 12
_NARROWEST_RANGE_DB = 10
_SHORTEST_SOUND_FRAMES = 3  # so that a click is not speech
_MOST_SAMPLED_SECONDS = 3600


@dataclass(frozen=True, eq=False)
class Clip:
    utterance: Utterance
    audio: bytes  # 16-bit mono at 16 kHz

    @property
    def seconds(self) -> float:
        return len(self.audio) / BYTES_PER_SECOND

    @cached_property
    def speech(self) -> tuple[float, float]:
        """Its first and last second, told from loudness alone so that no server has a say."""
        samples = np.frombuffer(self.audio, "<i2")
        count = len(samples) // _FRAME
        if count < _SHORTEST_SOUND_FRAMES:
            return 0.0, self.seconds
        frames = samples[: count * _FRAME].reshape(count, _FRAME).astype(np.float32)
        levels = 10 * np.log10(frames.var(axis=1) + 1)
        noise, loud = np.percentile(levels, [5, 95])
        threshold = max(loud - _SPEECH_RANGE_DB, noise + _ABOVE_NOISE_DB)
        sounding = levels >= min(threshold, loud - _NARROWEST_RANGE_DB)
        runs = np.lib.stride_tricks.sliding_window_view(sounding, _SHORTEST_SOUND_FRAMES)
        starts = np.flatnonzero(runs.all(axis=1)).tolist()
        if not starts:
            return 0.0, self.seconds
        first, stop = starts[0], starts[-1] + _SHORTEST_SOUND_FRAMES
        return first * _FRAME / SAMPLE_RATE, stop * _FRAME / SAMPLE_RATE


def load_clips(utterances: Iterable[Utterance]) -> Iterator[Clip]:
    """One at a time. Neighbours that are parts of one recording decode it once."""
    path, audio = None, b""
    for utterance in utterances:
        if utterance.path != path:
            path = utterance.path
            try:
                audio = to_s16le(read_audio(path))
            except AudioError as error:
                raise BenchError(f"cannot read {path}: {error.message}") from None
            except OSError as error:
                raise BenchError(f"cannot read {path}: {error}") from None
        stop = None if utterance.end is None else to_bytes(utterance.end)
        if not (part := audio[to_bytes(utterance.start) : stop]):
            raise BenchError(f"{path} has no audio in the part that starts at {utterance.start} s")
        yield Clip(utterance, part)


def sample_speech(utterances: Sequence[Utterance]) -> list[Clip]:
    """About an hour at most of those that have words, shuffled the same way every time."""
    spoken = [utterance for utterance in utterances if utterance.text.strip()]
    if not spoken:
        raise BenchError("latency needs speech, and every transcript is empty")
    paths = list(dict.fromkeys(utterance.path for utterance in spoken))
    random.Random(0).shuffle(paths)
    rank = {path: index for index, path in enumerate(paths)}
    clips, seconds = [], 0.0
    for clip in load_clips(sorted(spoken, key=lambda utterance: rank[utterance.path])):
        clips.append(clip)
        if (seconds := seconds + clip.seconds) >= _MOST_SAMPLED_SECONDS:
            break
    return clips


def to_bytes(seconds: float) -> int:
    return 2 * round(seconds * SAMPLE_RATE)
