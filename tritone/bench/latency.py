"""What each live stream says, and how late the answers to it were. No sockets and no clock."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from tritone.bench.clips import BYTES_PER_SECOND, Clip, to_bytes
from tritone.bench.manifest import Utterance
from tritone.bench.target import Result

_SLACK_SECONDS = 1.0  # by which a final may end before the speech seems to
_EARLY_SECONDS = 0.4  # by which the server's detector may differ from our loudness

Heard = tuple[float, Result]  # with the second of the stream at which it came


class Playable(Protocol):
    """What one connection sends."""

    @property
    def said(self) -> Utterance: ...

    @property
    def seconds(self) -> float: ...

    @property
    def bytes_per_second(self) -> int: ...

    def packets(self, seconds: float) -> Iterator[bytes]: ...

    def measure(
        self, delays: "Delays", heard: Sequence[Heard], onsets: Sequence[float]
    ) -> None: ...


@dataclass(frozen=True)
class Script:
    """One caller's clips, each followed by `pause` seconds of silence."""

    clips: Sequence[Clip]
    pause: float
    bytes_per_second: int = BYTES_PER_SECOND

    @property
    def said(self) -> Utterance:
        text = " ".join(clip.utterance.text for clip in self.clips)
        return replace(self.clips[0].utterance, text=text)

    @property
    def seconds(self) -> float:
        return sum(clip.seconds + self.pause for clip in self.clips)

    def packets(self, seconds: float) -> Iterator[bytes]:
        size, rest = to_bytes(seconds), b""
        for clip in self.clips:
            for audio in (clip.audio, bytes(to_bytes(self.pause))):
                position = 0
                while position + (missing := size - len(rest)) <= len(audio):
                    yield rest + audio[position : position + missing]
                    position, rest = position + missing, b""
                rest += audio[position:]
        if rest:
            yield rest

    def measure(self, delays: "Delays", heard: Sequence[Heard], onsets: Sequence[float]) -> None:
        delays.add(self.turns(), heard, onsets)

    def turns(self) -> list[tuple[float, float]]:
        """When each clip's speech starts and ends."""
        offsets = itertools.accumulate((c.seconds + self.pause for c in self.clips), initial=0.0)
        return [
            (offset + clip.speech[0], offset + clip.speech[1])
            for clip, offset in zip(self.clips, offsets, strict=False)
        ]


def write_scripts(
    clips: Sequence[Clip], streams: int, seconds: float, pause: float
) -> list[Script]:
    """Clips that would run over are passed by, so that the load stays whole to the end."""
    supply, scripts = deque(clips), []
    for _ in range(streams):
        chosen: list[Clip] = []
        left = seconds - pause
        while clip := next((each for each in supply if each.seconds <= left), None):
            chosen.append(clip)
            supply.remove(clip)
            supply.append(clip)
            left -= clip.seconds + pause
        if not chosen:  # all are longer than a stream
            chosen.append(supply[0])
            supply.rotate(-1)
        scripts.append(Script(chosen, pause))
    return scripts


@dataclass(frozen=True)
class Spread:
    """Percentiles in seconds, by nearest rank. An answer that never came is infinitely late."""

    count: int
    p50: float
    p95: float
    p99: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        ranks = (math.ceil(len(ordered) * percent / 100) for percent in (50, 95, 99))
        return cls(len(ordered), *(ordered[rank - 1] if ordered else math.inf for rank in ranks))


@dataclass
class Delays:
    first_partial: list[float] = field(default_factory=list)
    partial_interval: list[float] = field(default_factory=list)
    final: list[float] = field(default_factory=list)
    onset: list[float] = field(default_factory=list)
    cut_off: int = 0  # turns that the server ended before their speech had
    speech_seconds: float = 0.0
    partials: int = 0

    def add(
        self,
        turns: Iterable[tuple[float, float]],
        heard: Sequence[Heard],
        onsets: Sequence[float] = (),
    ) -> None:
        """Measure one stream. `onsets` are the seconds at which it was told that speech started."""
        endings = [result.end or 0 for _, result in heard if result.ends_turn]
        placed = _place(heard)
        self.partials += sum(each.has_text and not each.final for each in placed)
        for start, end in turns:
            self.speech_seconds += end - start
            if onsets:
                told = (
                    at - start
                    for at in onsets
                    if start - _EARLY_SECONDS < at < end + _SLACK_SECONDS
                )
                self.onset.append(max(next(told, math.inf), 0))
            self.cut_off += any(start < each < end - _EARLY_SECONDS for each in endings)
            about = [each for each in placed if each.start < end and each.end > start]
            finals = [each.at for each in about if each.final and each.end >= end - _SLACK_SECONDS]
            self.final.append(max(finals[-1] - end, 0) if finals else math.inf)
            # A final counts as text too, so that partials which never come show as long waits.
            texts = [each.at for each in about if each.has_text and each.at > start]
            self.first_partial.append(texts[0] - start if texts else math.inf)
            waits = itertools.pairwise([start, *(texts or [math.inf])])
            self.partial_interval += [after - before for before, after in waits if before < end]


@dataclass(frozen=True)
class _Placed:
    at: float
    final: bool
    has_text: bool
    start: float
    end: float


def _place(heard: Sequence[Heard]) -> list[_Placed]:
    """A partial without times is about the same audio as the next final."""
    placed, start, end = [], math.inf, math.inf
    for at, result in reversed(heard):
        if result.start is not None and result.end is not None:
            start, end = result.start, result.end
        placed.append(_Placed(at, result.final, bool(result.text), start, end))
    return placed[::-1]
