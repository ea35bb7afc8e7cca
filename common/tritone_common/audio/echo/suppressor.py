"""Decides which blocks of each channel hold only echo, and mutes them."""

import enum
from collections import deque
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from tritone_common.audio.echo.path import ABOVE_NOISE, EchoPath
from tritone_common.audio.echo.spectra import BLOCK, FRAMES, LOOK_BACK, Spectra
from tritone_common.protocol.audio_format import NO_SAMPLES, Samples

_MOST_HELD = LOOK_BACK // FRAMES - 1  # blocks: 0.58 s, in which an unknown echo shows what it is
_LEAST_HELD = 3  # a first consonant has no harmonics to tell by
# A voice keeps one block of echo before it and two after, for its soft start and end.
_AFTER_A_VOICE, _FAINTEST_VOICE = 2, 0.05  # but not a block that would drown it
_MARGIN = 6  # by which a bin may exceed the expected echo
_OWN_SHARE = 0.25  # of a block's energy beyond that margin, if someone speaks in it


class _Sound(enum.Enum):
    NONE = enum.auto()
    ECHO = enum.auto()
    OWN = enum.auto()  # with or without echo


@dataclass
class _Block:
    samples: Samples
    energy: float
    sound: _Sound
    is_suspect: bool  # another channel has just been louder

    @property
    def voice(self) -> float:
        return self.energy if self.sound is _Sound.OWN else 0


class EchoSuppressor:
    """Takes the channels side by side. What it gives depends on the audio and the flushes alone.

    A channel comes out in whole blocks. It is held back further only while it may be an echo.
    """

    def __init__(self, channels: int) -> None:
        self._spectra = Spectra(channels)
        self._channels = [_Channel(self._spectra, index, channels) for index in range(channels)]
        self._rest = np.zeros((channels, 0), np.float32)  # of a block that is not yet whole
        self._flushed = 0  # samples of it

    def needed_for(self, samples: int) -> int:
        """How many more it must be given, for so many to come out of a channel that is not held."""
        return -(-(self._flushed + samples) // BLOCK) * BLOCK - self._rest.shape[1]

    def push(self, samples: Samples, flush: bool = False) -> list[Samples]:
        """[channels, samples] gives each channel's next samples: with `flush`, all of them."""
        audio, given = np.hstack([self._rest, samples]), [[NO_SAMPLES] for _ in self._channels]
        whole = audio.shape[1] // BLOCK * BLOCK
        for block in self._spectra.blocks(audio[:, :whole]):
            for channel, row, parts in zip(self._channels, block, given, strict=True):
                channel.hold(row[self._flushed :])
                parts += channel.release()
            self._flushed = 0
        self._rest = audio[:, whole:].copy()
        if flush:
            for channel, row, parts in zip(self._channels, self._rest, given, strict=True):
                parts += channel.flush(row[self._flushed :])
            self._flushed = self._rest.shape[1]
        return [np.concatenate(parts) for parts in given]


class _Channel:
    def __init__(self, spectra: Spectra, index: int, channels: int) -> None:
        self._spectra, self._index = spectra, index
        self._paths = {n: EchoPath(spectra, n, index) for n in range(channels) if n != index}
        self._held: deque[_Block] = deque()
        self._may_be_echo = self._is_muted = False
        self._voices = deque([0.0], _AFTER_A_VOICE + 1)  # of the last blocks released

    def hold(self, samples: Samples) -> None:
        """They are those of the spectra's last block."""
        for path in self._known_paths():
            path.forget_if_gone()
        suspect = self._suspect()
        if suspect and suspect.listen():
            for age, block in enumerate(reversed(self._held), 1):
                block.sound = self._sound(age)
        self._may_be_echo = suspect.is_possible if suspect else False
        energy = self._spectra.total[self._index]
        self._held.append(_Block(samples, energy, self._sound(0), suspect is not None))

    def release(self) -> list[Samples]:
        released = []
        while self._held and not self._must_wait(self._held[0]):
            released.append(self._pop())
        return released

    def flush(self, rest: Samples) -> list[Samples]:
        """`rest` is too brief to judge, so it fares as the block before it did."""
        released = [self._pop() for _ in range(len(self._held))]
        return [*released, np.zeros_like(rest) if self._is_muted else rest]

    def _known_paths(self) -> list[EchoPath]:
        return [path for path in self._paths.values() if path.is_known]

    def _suspect(self) -> EchoPath | None:
        """That from the loudest other channel, if the last block has a sound weaker than it."""
        own, peaks = self._spectra.peak[self._index], self._spectra.recent_peak
        if own <= ABOVE_NOISE * self._spectra.noise[self._index]:
            return None
        loudest = max(self._paths, key=peaks.__getitem__)
        return self._paths[loudest] if peaks[loudest] > own else None

    def _sound(self, age: int) -> _Sound:
        if not (paths := self._known_paths()):
            return _Sound.NONE
        echo = sum(path.expected(age) for path in paths)
        heard = self._spectra.power[self._index, np.arange(-FRAMES, 0) - age * FRAMES]
        noise = FRAMES * self._spectra.noise[self._index]
        beyond = np.maximum(heard - _MARGIN * echo, 0).sum() - ABOVE_NOISE * noise
        if beyond > _OWN_SHARE * heard.sum():
            return _Sound.OWN
        return _Sound.ECHO if np.sum(echo) > noise / ABOVE_NOISE else _Sound.NONE

    def _must_wait(self, block: _Block) -> bool:
        later = len(self._held) - 1
        if block.sound is _Sound.ECHO:  # what seems a voice after it may be a click, or echo too
            most = _MOST_HELD if self._may_be_echo else 2
            return not later or (self._held[1].voice > 0 and later < most)
        return block.is_suspect and later < (_MOST_HELD if self._may_be_echo else _LEAST_HELD)

    def _pop(self) -> Samples:
        block = self._held.popleft()
        is_echo = block.sound is _Sound.ECHO
        self._is_muted = is_echo and self._nearby_voice() <= _FAINTEST_VOICE * block.energy
        self._voices.append(block.voice)
        return np.zeros_like(block.samples) if self._is_muted else block.samples

    def _nearby_voice(self) -> float:
        """It takes two blocks to make a voice. One is a click."""
        pairs = [*pairwise(self._voices), *pairwise(each.voice for each in islice(self._held, 2))]
        return max(map(min, pairs), default=0)
