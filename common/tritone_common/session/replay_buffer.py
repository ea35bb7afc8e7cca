"""One channel's audio from its resume point on, for failover and the second pass."""

from collections.abc import Sequence

import numpy as np

from tritone_common.protocol.audio_format import NO_SAMPLES, Samples
from tritone_common.protocol.options import Range

_SAMPLE_BYTES = 4


class ReplayBuffer:
    """Positions are samples from the start of the stream."""

    def __init__(self) -> None:
        self._audio = bytearray()
        self._first = 0
        self._played = 0
        self._cuts: list[tuple[int, str]] = []  # position and reason, in order
        self._cuts_played = 0
        self._earlier: dict[Range, Samples] = {}  # speech from before the resume point

    def __len__(self) -> int:
        return len(self._audio) // _SAMPLE_BYTES

    @property
    def played_out(self) -> bool:
        return self._played == self._stop and self._cuts_played == len(self._cuts)

    @property
    def _stop(self) -> int:
        return self._first + len(self)

    def record(self, samples: Samples, closes: str | None = None) -> None:
        self._audio += samples.tobytes()
        if closes is None:
            return
        if self.played_out and self._cuts and self._cuts[-1][0] == self._stop:
            self._cuts.pop()  # cuts with no audio between them must not pile up
            self._cuts_played -= 1
        self._cuts.append((self._stop, closes))

    def play(self, most: int) -> tuple[Samples, str | None]:
        """The next samples, if any, and the reason of the cut at which they stop, if one does."""
        first, closes = self._played, None
        stop = min(first + most, self._stop)
        if self._cuts_played < len(self._cuts) and self._cuts[self._cuts_played][0] <= stop:
            stop, closes = self._cuts[self._cuts_played]
            self._cuts_played += 1
        self._played = stop
        return self.copy(first, stop), closes

    def copy(self, first: int, stop: int) -> Samples:
        begin, end = (max(0, position - self._first) * _SAMPLE_BYTES for position in (first, stop))
        return np.frombuffer(self._audio[begin:end], np.float32)

    def excerpts(self, ranges: Sequence[Range]) -> Samples:
        """End to end. Each lies after the resume point, or within what `forget` was to keep."""
        return np.concatenate([NO_SAMPLES, *(self._excerpt(*each) for each in ranges)])

    def _excerpt(self, first: int, stop: int) -> Samples:
        for (begins, ends), samples in self._earlier.items():
            if begins <= first and stop <= ends:
                return samples[first - begins : stop - begins]
        return self.copy(first, stop)

    def forget(self, before: int, but: Sequence[Range] = ()) -> None:
        """Drop what has been played up to the new resume point."""
        if list(but) != list(self._earlier):
            self._earlier = {each: self._excerpt(*each) for each in but}
        before = min(max(before, self._first), self._played)
        del self._audio[: (before - self._first) * _SAMPLE_BYTES]
        self._first = before
        while self._cuts_played and self._cuts[0][0] <= before:
            del self._cuts[0]
            self._cuts_played -= 1

    def shift(self, samples: int) -> None:
        """Move all that it holds to a later place in the stream."""
        self._first, self._played = self._first + samples, self._played + samples
        self._cuts = [(position + samples, reason) for position, reason in self._cuts]

    def rewind(self) -> None:
        self._played, self._cuts_played = self._first, 0
