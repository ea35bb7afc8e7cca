"""Finds out whether one channel leaks into another, how late and how loud."""

from collections import deque

import numpy as np

from tritone_common.audio.echo.spectra import DELAYS, FRAMES, LOOK_BACK, Floats, Spectra, smoothing

ABOVE_NOISE = 4  # of a frame that holds some sound

_LEAST_LOSS = 2  # of a frame. A copy as loud as its source is a second channel, and no echo.
_ALIKE = 0.35  # a cosine of harmonics that two voices seldom keep up
_TOO_LOUD = -0.2  # the evidence of a frame that is too loud for an echo
# The evidence that it takes, by the echo's loss in dB. People are seldom that faint, so one word
# will do there. It takes more to believe in an echo that was not there when its source last spoke.
_LOSSES, _ENOUGH = (8, 18), (3.3, 1.8)
_ENOUGH_AGAINST_THE_PAST, _MOST = 6.0, 7.0
_MISSING, _MOST_MISSING = 0.1, 0.25  # of the expected energy: in a frame, and of such frames
_JITTER = 2  # frames
_MATCHES, _OUTLIER = 64, 4
_FRAMES_TO_FORGET = 30

_SMOOTHING = smoothing(6)
# [delays, frames]: where in the history a frame of the last block would have come from.
_SOURCES = np.arange(-FRAMES, 0) - np.arange(DELAYS)[:, None]
_EACH_FRAME = np.arange(FRAMES)


class EchoPath:
    """From the channel `source` to `target`. Each delay has a cumulative sum of its evidence."""

    def __init__(self, spectra: Spectra, source: int, target: int) -> None:
        self._spectra, self._source, self._target = spectra, source, target
        self._evidence = np.zeros(DELAYS, np.float32)
        self._delay = 0
        self._gain: Floats | None = None  # of each bin, while an echo is known
        self._matches: deque[tuple[Floats, Floats]] = deque(maxlen=_MATCHES)  # sent and heard
        self._missed = 0  # frames since the last match

    @property
    def is_known(self) -> bool:
        return self._gain is not None

    @property
    def is_possible(self) -> bool:
        """Whether the target's latest sound resembles the source at any delay."""
        return bool(self._evidence.any())

    def listen(self) -> bool:
        """Weigh the last block. Returns whether that has changed what `expected` gives."""
        spectra, source, target = self._spectra, self._source, self._target
        heard = spectra.energy[target, -FRAMES:]
        cosines = spectra.harmonics[source] @ spectra.harmonics[target, -FRAMES:].T
        sent = spectra.energy[source, _SOURCES]
        lingering = spectra.reverberant[source].sum(axis=1)[_SOURCES]
        # A frame in which a room would still ring with earlier ones says little either way.
        alike = (cosines[_SOURCES, _EACH_FRAME] - _ALIKE) * sent / (lingering + 1e-12)
        evidence = np.where(lingering > _LEAST_LOSS * heard, alike, _TOO_LOUD)
        gained = evidence[:, heard > ABOVE_NOISE * spectra.noise[target]].sum(axis=1)
        # All are lowered alike. Clipped, the delays beside the true one would draw level with it.
        excess = max(self._evidence.max() - _MOST, 0)
        self._evidence = np.maximum(self._evidence - excess + gained, 0)
        delay = int(self._evidence.argmax())
        return bool(self._evidence[delay] > min(_ENOUGH) and gained[delay] > 0) and self._learn(
            delay
        )

    def forget_if_gone(self) -> None:
        """An echo that has ended, or that never was one, must not mute quiet speech."""
        expected = self.expected(0, reverberant=False).sum(axis=1)
        heard = self._spectra.energy[self._target, -FRAMES:]
        self._missed += int((heard + self._spectra.noise[self._target] < _MISSING * expected).sum())
        if self._missed > _FRAMES_TO_FORGET:
            self._gain = None

    def expected(self, age: int, reverberant: bool = True) -> Floats:
        """The echo's power in the block that came `age` blocks before the last."""
        assert self._gain is not None
        frames = _SOURCES[self._delay] - age * FRAMES
        sent = self._spectra.power[self._source, frames]
        if reverberant:
            early = self._spectra.power[self._source, np.minimum(frames + 1, -1)]
            sent = np.maximum(self._spectra.reverberant[self._source, frames], early)
        power: Floats = sent * self._gain
        return power

    def _learn(self, delay: int) -> bool:
        is_new = not self.is_known or abs(delay - self._delay) > _JITTER
        matches = self._matching(delay, LOOK_BACK if is_new else FRAMES)
        if not matches:
            return False
        sent, heard = _totals(matches if is_new else [*self._matches, *matches])
        gain = float(heard.sum() / sent.sum())
        if is_new and self._evidence[delay] < self._enough(delay, gain, len(matches)):
            return False
        if is_new:
            self._matches.clear()
        self._matches.extend(matches)
        self._delay, self._missed = delay, 0
        self._gain = np.minimum((heard @ _SMOOTHING) / (sent @ _SMOOTHING + 1e-12), 1)
        return True

    def _matching(self, delay: int, count: int) -> list[tuple[Floats, Floats]]:
        """The power that was sent and heard, in those of the last frames that are alike."""
        spectra, frames = self._spectra, np.arange(-count, 0)
        sent, heard = (self._source, frames - delay), (self._target, frames)
        is_match = (spectra.harmonics[sent] * spectra.harmonics[heard]).sum(axis=1) > _ALIKE
        is_match &= spectra.energy[sent] > _LEAST_LOSS * spectra.energy[heard]
        return list(zip(spectra.power[sent][is_match], spectra.power[heard][is_match], strict=True))

    def _enough(self, delay: int, gain: float, matches: int) -> float:
        energy = self._spectra.energy
        expected = gain * energy[self._source, : energy.shape[1] - delay]
        is_missing = energy[self._target, delay:] < _MISSING * expected
        if expected[is_missing].sum() > _MOST_MISSING * expected.sum():
            return _ENOUGH_AGAINST_THE_PAST
        sounds = energy[self._target, -LOOK_BACK:] > ABOVE_NOISE * self._spectra.noise[self._target]
        if matches < sounds.sum() / 2:  # a stretch of a longer sound may match by chance
            return max(_ENOUGH)
        return float(np.interp(-10 * np.log10(gain), _LOSSES, _ENOUGH))


def _totals(matches: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Without the frames that are louder than the rest, which also hold the target's own voice."""
    sent, heard = (np.array(side) for side in zip(*matches, strict=True))
    gains = heard.sum(axis=1) / sent.sum(axis=1)
    is_usual = gains <= _OUTLIER * np.sort(gains)[len(gains) // 2]
    return sent[is_usual].sum(axis=0), heard[is_usual].sum(axis=0)
