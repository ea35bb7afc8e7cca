"""What a model that reads whole segments is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from tritone.engine.audio import Frames
from tritone.engine.audio.stretches import Stretch
from tritone.engine.families.joined_turns import Turn, join
from tritone.engine.types import Hypothesis, Token

State = TypeVar("State")


@dataclass(frozen=True)
class Segment(Generic[State]):
    stream: State  # what the family keeps for the whole stream
    frames: Frames
    final: bool
    previous_partial: Hypothesis | None  # never set for a final, which must not depend on it
    speech: Sequence[Stretch] = ()
    draft: Sequence[Token] = ()  # its latest text, which may save time but must change no result
    has_context: bool = False  # there is earlier speech, behind which it may be read again

    @property
    def turn(self) -> Turn:
        return Turn(self.frames, self.speech)

    def laid_out(self, turns: Sequence[Turn]) -> "Segment[State]":
        """With these turns end to end in place of its own, which is one of them."""
        if len(turns) == 1:
            return self
        frames, speech = join(turns)
        return replace(self, frames=frames, speech=speech, draft=())
