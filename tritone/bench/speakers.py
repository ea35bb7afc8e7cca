"""How well a transcript's speakers match those of an RTTM file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from more_itertools import split_when

from tritone.bench.errors import needing_extra
from tritone.bench.rttm import Turn

with needing_extra():
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate
    from scipy.optimize import linear_sum_assignment

_COLLAR_SECONDS = 0.5  # around each boundary of the reference, half of it on each side
_PAUSE_IN_A_TURN = 0.5


@dataclass(frozen=True)
class SpeakerErrors:
    wrong_words: int = 0
    words: int = 0  # that one person spoke alone
    wrong_seconds: float = 0  # missed, falsely heard, or given to another speaker
    seconds: float = 0

    def __add__(self, other: "SpeakerErrors") -> "SpeakerErrors":
        return SpeakerErrors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def word_percent(self) -> float:
        return 100 * self.wrong_words / max(self.words, 1)

    @property
    def der_percent(self) -> float:
        return 100 * self.wrong_seconds / (self.seconds or 1)

    def __str__(self) -> str:
        words = f"{self.word_percent:.1f}% of {self.words} words have the wrong one"
        return f"{words}, DER {self.der_percent:.1f}%"


def speaker_errors(reference: Sequence[Turn], words: Sequence[Turn]) -> SpeakerErrors:
    """`words` has each word with the speaker that it was given. Overlap counts in the DER."""
    pairs = Counter[tuple[str, str]]()
    for word in words:
        middle = (word.start + word.end) / 2
        speaking = {turn.speaker for turn in reference if turn.start <= middle < turn.end}
        if len(speaking) == 1:
            pairs[speaking.pop(), word.speaker] += 1
    turns = split_when(
        words, lambda a, b: a.speaker != b.speaker or b.start - a.end > _PAUSE_IN_A_TURN
    )
    heard = [Turn(turn[0].start, turn[-1].end, turn[0].speaker) for turn in turns]
    whole = Timeline([Segment(0, max(turn.end for turn in [*reference, *heard]))])
    der = DiarizationErrorRate(collar=_COLLAR_SECONDS)(
        _annotation(reference), _annotation(heard), uem=whole, detailed=True
    )
    wrong = der["missed detection"] + der["false alarm"] + der["confusion"]
    return SpeakerErrors(pairs.total() - _most_matched(pairs), pairs.total(), wrong, der["total"])


def _most_matched(pairs: Counter[tuple[str, str]]) -> int:
    """Under the best one-to-one pairing of names."""
    if not pairs:
        return 0
    truths, labels = map(set, zip(*pairs, strict=True))
    counts = [[pairs[truth, label] for label in labels] for truth in truths]
    rows, columns = linear_sum_assignment(counts, maximize=True)
    return sum(counts[row][column] for row, column in zip(rows, columns, strict=True))


def _annotation(turns: Iterable[Turn]) -> Annotation:
    annotation = Annotation()
    for track, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), track] = turn.speaker
    return annotation
