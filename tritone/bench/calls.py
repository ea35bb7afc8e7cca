"""Recorded two-channel calls at real-time pace, each side in its own channel."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from more_itertools import map_reduce

from tritone.bench.errors import BenchError
from tritone.bench.latency import Delays, Heard
from tritone.bench.live import Caller, Load, Trial, play
from tritone.bench.manifest import Utterance
from tritone.bench.target import Tritone
from tritone_common.audio import AudioError
from tritone_common.audio.files import AudioFile
from tritone_common.audio.pcm import to_s16le
from tritone_common.process.tasks import together

_CHANNELS = 2
_SAMPLE_BYTES = 2 * _CHANNELS
_RAMP_SECONDS = 10.0  # or every line would say its greeting at once
_SHORTEST_SECONDS = 1.0
_MOST_SAMPLED_SECONDS = 3600


@dataclass(frozen=True, eq=False)
class RecordedCall:
    """A `Playable`."""

    said: Utterance
    audio: bytes  # 16-bit, interleaved
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.bytes_per_second

    @property
    def bytes_per_second(self) -> int:
        return self.sample_rate * _SAMPLE_BYTES

    def packets(self, seconds: float) -> Iterator[bytes]:
        size = self._size(seconds)
        return (self.audio[first : first + size] for first in range(0, len(self.audio), size))

    def measure(self, delays: Delays, heard: Sequence[Heard], onsets: Sequence[float]) -> None:
        """A call's turns are not marked, so they are those of the finals that have words."""
        for own in map_reduce(heard, lambda each: each[1].channel).values():
            finals = (result for _, result in own if result.final and result.text)
            delays.add([(each.start or 0, each.end or 0) for each in finals], own, onsets)

    def until(self, seconds: float) -> "RecordedCall":
        """A call that is cut short loses its transcript."""
        if seconds >= self.seconds:
            return self
        audio = self.audio[: self._size(seconds)]
        return replace(self, said=replace(self.said, text=""), audio=audio)

    def _size(self, seconds: float) -> int:
        return round(seconds * self.sample_rate) * _SAMPLE_BYTES


def load_calls(listed: Sequence[Utterance], longest_seconds: float) -> list[RecordedCall]:
    """About an hour at most."""
    calls, seconds = [], 0.0
    for utterance in listed:
        calls.append(_load(utterance, longest_seconds))
        if (seconds := seconds + calls[-1].seconds) >= _MOST_SAMPLED_SECONDS:
            break
    return calls


async def run_calls(
    target: Tritone, calls: Sequence[RecordedCall], lines: int, load: Load
) -> Trial:
    """Each line takes one call after another, and hangs up after `load.seconds`."""
    callers: list[Caller] = []

    async def keep_busy(line: int) -> None:
        await asyncio.sleep(line * min(_RAMP_SECONDS, load.seconds / 4) / lines)
        left = load.seconds
        for index in itertools.count(line):
            call = calls[index % len(calls)].until(left)
            callers.append(caller := Caller(call))
            audio = {"sample_rate": call.sample_rate, "channels": _CHANNELS, "split_channels": True}
            await play(target.with_options(**audio), caller, load)
            if (left := left - call.seconds) < _SHORTEST_SECONDS:
                return

    await together(*map(keep_busy, range(lines)))
    return Trial.of(callers, lines)


def _load(utterance: Utterance, longest_seconds: float) -> RecordedCall:
    path, parts, rate, seconds = utterance.path, [], 0, 0.0
    stop = min(utterance.end or np.inf, utterance.start + longest_seconds + _SHORTEST_SECONDS)
    try:
        with closing(AudioFile(path)) as file:
            for samples, rate in file.blocks():
                if samples.shape[1] != _CHANNELS:
                    raise BenchError(f"{path} is not a call in two channels")
                parts.append(samples)
                if (seconds := seconds + len(samples) / rate) >= stop:
                    break
    except AudioError as error:
        raise BenchError(f"cannot read {path}: {error.message}") from None
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error}") from None
    if min(seconds, stop) - utterance.start < _SHORTEST_SECONDS:
        raise BenchError(f"{path} has less than a second of the call")
    samples = np.concatenate(parts)[round(utterance.start * rate) : round(stop * rate)]
    return RecordedCall(utterance, to_s16le(samples), rate).until(longest_seconds)
