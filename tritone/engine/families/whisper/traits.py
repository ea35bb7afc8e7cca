"""What the stages know of a prepared Whisper without its networks."""

from collections.abc import Sequence
from pathlib import Path

from tritone.engine.audio.filterbank import whisper_filterbank
from tritone.engine.families.interface import Traits
from tritone.engine.families.whisper.spec import (
    POSITION_SECONDS,
    WINDOW_POSITIONS,
    Spec,
    read_pieces,
)

_SUPPRESSED = frozenset('"#()*+/:;<=>@[\\]^_`{|}~「」『』')  # as they mark sounds and speakers
_SLOW = "the full 30 s window, as the short one failed its check"


def traits(folder: Path) -> Traits:
    spec = Spec.read(folder)
    return Traits(
        filterbank=whisper_filterbank(spec.mel_bins),
        longest_segment_seconds=WINDOW_POSITIONS * POSITION_SECONDS,
        languages=frozenset(spec.languages or ["en"]),
        supported_options=frozenset(
            {"hotwords", "beam_size", "prompt", *["task"] * spec.translates}
        ),
        lacks=_SUPPRESSED.__contains__,
        punctuates=True,
        joins_turns=True,
        language=spec.language,
        caveat=_SLOW if spec.tail_failed else None,
    )


class _Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._pieces = read_pieces(folder)

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        return [self._pieces[token] for token in ids]


def vocabulary(folder: Path) -> _Vocabulary:
    return _Vocabulary(folder)
