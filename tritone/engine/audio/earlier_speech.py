"""The last few seconds of a channel's speech, behind which a doubtful turn is read again.

What is kept depends on the audio alone. A caller that has that audio can hand it to another node.
"""

from collections.abc import Sequence

import numpy as np

from tritone.engine.audio import NO_SAMPLES, Samples, to_samples
from tritone.engine.audio.span import Span
from tritone.engine.audio.stretches import FAINTEST_CLARITY
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import MAX_EARLIER_RANGES, Range

_MOST_SAMPLES = to_samples(2.0)
_MARGIN = to_samples(0.08)  # around each stretch; two of them are no more than the shortest pause


class EarlierSpeech:
    def __init__(self, ranges: tuple[Range, ...] = (), samples: Samples = NO_SAMPLES) -> None:
        self.ranges, self.samples = ranges, samples
        self._open: list[Samples] = []

    @classmethod
    def given(cls, ranges: tuple[Range, ...], audio: Samples) -> "EarlierSpeech":
        """From the start of a request's audio."""
        length = min(sum(stop - first for first, stop in ranges), _MOST_SAMPLES)
        return cls(ranges, np.concatenate([NO_SAMPLES, *cut(audio[:length], ranges)]))

    @property
    def is_in_segment(self) -> bool:
        return bool(self._open)

    def add(self, span: Span, samples: Samples) -> None:
        """Take a segment's next audio. Its speech counts once it has closed."""
        self._open.append(samples.copy())
        if not span.reason:
            return
        audio, self._open = np.concatenate(self._open), []
        is_speech = any(each.clarity >= FAINTEST_CLARITY for each in span.speech)
        own = [
            (max(each.first - _MARGIN, 0), min(each.stop + _MARGIN, len(audio)))
            for each in span.speech
            if is_speech
        ]
        joined = np.concatenate([self.samples, *(audio[first:stop] for first, stop in own)])
        ranges = [*self.ranges, *((span.first + a, span.first + b) for a, b in own if a < b)]
        kept, length = list[Range](), 0
        for first, stop in reversed(ranges[-MAX_EARLIER_RANGES:]):
            if wanted := min(stop - first, _MOST_SAMPLES - length):
                kept.insert(0, (stop - wanted, stop))
                length += wanted
        self.ranges, self.samples = tuple(kept), joined[len(joined) - length :].copy()


def cut(samples: Samples, ranges: Sequence[Range]) -> list[Samples]:
    """Audio that holds these ranges of a stream, end to end."""
    lengths = [stop - first for first, stop in ranges]
    if sum(lengths) != len(samples) or min(lengths, default=1) < 1:
        raise invalid_argument("the audio must hold the samples that resume.earlier and turns name")
    return np.split(samples, np.cumsum(lengths))[:-1]
