"""What the stages tell each other.

A failure travels as data: a stage that answered with an error would hide that request, and so
the start or the end of its stream, from the stages behind it.
"""

from typing import TypeVar

from msgspec import Struct, UnsetType, structs

from tritone.engine.audio.span import Span
from tritone.engine.types import Hypothesis
from tritone_common.protocol.errors import TritoneError, error_in
from tritone_common.protocol.node_protocol import RequestFlags, StepResult
from tritone_common.protocol.options import Options


class Envelope(Struct, frozen=True):
    """Which stream a message belongs to, and what has become of it."""

    stream: int | str | None  # None for a clip: audio that came whole, in one request
    start: bool = True
    end: bool = True
    options: Options | None = None  # at the start
    error: str | None = None
    wants_transcript: bool = True  # at the start; Tritone's own callers read only the events

    def opening(self) -> Options | None:
        """The options, if the stream starts here. Raises what an earlier stage failed with."""
        if self.error:
            raise error_in(self.error) or TritoneError("internal", self.error)
        return self.options


class Piece(Struct, frozen=True):
    span: Span
    frames: bytes  # the segment's new frames, float32 [frames, bins]
    closing_frames: bytes | None = None  # in a pause: the frames that would close it
    audio: bytes = b""  # the new samples in float32, if the speaker model is to hear them
    earlier: bytes = b""  # with a segment's first piece: the samples that `span.earlier` names


class Segments(Struct, frozen=True):
    """From the features to the recognizer."""

    envelope: Envelope
    pieces: list[Piece] = []
    flags: RequestFlags = RequestFlags()
    received: int = 0  # the stream's samples so far
    sent_at: float = 0.0  # on the machine's monotonic clock
    result: StepResult = StepResult()  # as much of the answer as this stage knows
    # A clip is asked about in a sequence: with its START, until it is done, and with its END.
    clip: Envelope | None = None


class Hypotheses(Struct, frozen=True):
    """From the recognizer to the detokenizer."""

    envelope: Envelope
    segments: list[tuple[Span, Hypothesis]] = []
    result: StepResult = StepResult()


_Message = TypeVar("_Message", Segments, Hypotheses)


def with_ticket(message: _Message, ticket: int | UnsetType) -> _Message:
    return structs.replace(message, result=structs.replace(message.result, ticket=ticket))
