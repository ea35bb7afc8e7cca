"""What the stages tell each other.

A failure travels as data: a stage that answered with an error would hide that request, and so
the start or the end of its stream, from the stages behind it.
"""

from typing import Any

from msgspec import Struct

from tritone.engine.audio.segmenter import Span
from tritone.engine.types import Hypothesis
from tritone_common.options import Options, Resume


class Envelope(Struct, frozen=True):
    """Which stream a message belongs to, and what has become of it."""

    stream: int | str | None  # None for a whole recording
    start: bool = True
    end: bool = True
    options: Options | None = None  # at the start
    error: str | None = None


class Piece(Struct, frozen=True):
    span: Span
    frames: bytes  # the segment's new frames, float32 [frames, bins]
    closing_frames: bytes | None = (
        None  # of a whole but open segment: the frames that would close it
    )


class Segments(Struct, frozen=True):
    """From the features to the recognizer."""

    envelope: Envelope
    pieces: list[Piece] = []
    resume: Resume = Resume()
    background: bool = False
    discard: bool = False
    sent_at: float = 0.0  # on the machine's monotonic clock
    status: dict[str, Any] = {}  # for the caller


class Hypotheses(Struct, frozen=True):
    """From the recognizer to the detokenizer."""

    envelope: Envelope
    segments: list[tuple[Span, Hypothesis]] = []
    status: dict[str, Any] = {}
