"""Where a segment lies in its stream."""

from dataclasses import dataclass
from typing import Literal

from tritone.engine.audio.stretches import Stretch
from tritone_common.protocol.options import Range

Reason = Literal["endpoint", "length", "finalize", "end"]


@dataclass(frozen=True)
class Span:
    """A segment so far, in samples from the start of the stream."""

    number: int
    first: int
    stop: int
    speech_first: int
    speech_stop: int
    reason: Reason | None  # why it closed; None while it is open
    speech: tuple[Stretch, ...] = ()  # in samples from `first`
    # Set once in a pause, when it has all the audio that it will get if that closes it.
    awaits: Literal["finalize", "endpoint"] | None = None
    is_eager: bool = False
    timed_out: bool = False  # see NodeFinal
    earlier: tuple[Range, ...] = ()  # the speech before it that its reading may draw on
    joins_next: bool = False  # it is read in one window with the next segment
