"""What the families, the stages and the text have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritone_common.protocol.node_protocol import Window

Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Build:
    """How a model is to be prepared."""

    precision: Precision = "int8"
    full_window: bool = False  # for families that can shorten a fixed encoder window
    for_gpu: bool = False


class Token(NamedTuple):
    id: int
    start: float | None = None  # seconds into the segment
    end: float | None = None
    logprob: float | None = None

    def shifted(self, seconds: float) -> "Token":
        start, end = (None if time is None else time + seconds for time in (self.start, self.end))
        return Token(self.id, start, end, self.logprob)

    def within(self, seconds: float) -> "Token":
        start, end = (time and min(max(time, 0), seconds) for time in (self.start, self.end))
        return Token(self.id, start, end, self.logprob)


class Switch(NamedTuple):
    """A change of language within a segment."""

    token: int  # the index of the first in the new language
    time: float  # seconds into the segment, in a pause
    language: str | None


@dataclass(frozen=True)
class Hypothesis:
    tokens: Sequence[Token] = ()
    language: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)  # such as the speaker's emotion
    language_guessed: bool = False  # the audio was too brief or unclear to tell it
    switches: Sequence[Switch] = ()  # `language` is that of the tokens before the first
    windows: Sequence[Window] = ()  # if speakers are asked for; in seconds of the stream

    @property
    def last_certain_language(self) -> str | None:
        if not self.tokens or self.language_guessed:
            return None
        return self.switches[-1].language if self.switches else self.language
