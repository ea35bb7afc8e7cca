"""The text of a whole recording."""

from dataclasses import dataclass

from tritone_common.protocol.events import Final
from tritone_common.transcript.subtitles import to_text


@dataclass(frozen=True)
class Transcript:
    finals: tuple[Final, ...]  # those with text, in the order in which they began
    duration: float
    unsupported: tuple[str, ...] = ()  # options that the model could not honour

    @property
    def text(self) -> str:
        """One line for each segment."""
        return to_text(self.finals).rstrip("\n")
