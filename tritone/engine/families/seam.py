"""What a model family gives the three stages. Nothing outside its module looks further in.

The features stage cuts a stream into segments and turns each into frames. A family sees nothing
but segments: each starts afresh, and its times count from its own first sample.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from tritone.engine.audio import Frames
from tritone.engine.filterbank import Filterbank
from tritone.engine.options import Options
from tritone.engine.runtime import Runtime
from tritone.engine.stretches import Stretch

State = TypeVar("State")
Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Build:
    """How a model is to be prepared."""

    precision: Precision = "int8"
    full_window: bool = False  # for families that can shorten a fixed encoder window


@dataclass(frozen=True)
class Traits:
    """What the stages need to know of a model without loading its networks."""

    filterbank: Filterbank
    # Set where the model streams: it reads its first chunk after the first number of a segment's
    # samples, and another after each second number.
    chunk_samples: tuple[int, int] | None = None
    longest_segment_seconds: float = 120.0
    languages: frozenset[str] = frozenset()  # empty where the model cannot be told one
    honours: frozenset[str] = frozenset()  # among "hotwords", "beam_size" and "itn"
    punctuates: bool = False
    language: str | None = None  # for requests that name none, where detection cannot be trusted
    caveat: str | None = None  # completes "NAME with ...", for the user who starts the server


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


@dataclass(frozen=True)
class Step(Generic[State]):
    """The next frames of one stream's open segment. There may be none."""

    state: State
    frames: Frames
    last: bool  # they close the segment, and the stream's next step opens another
    partial: bool = False  # the text so far is wanted although the segment stays open
    # With `partial`: the frames that will probably close the segment, so a final can be read ahead.
    ending: Frames | None = None
    speech: Sequence[Stretch] = ()  # all of the segment's so far, in samples from its start


class Model(Protocol[State]):
    """Holds the weights. Each stream holds a state that only its model looks inside."""

    def open(self, options: Options) -> State:
        """Begin a stream. At most `Runtime.max_streams` are open at once."""

    def advance(self, steps: Sequence[Step[State]]) -> list[Hypothesis | None]:
        """Answer each step that is `last` or `partial` with its whole segment so far.

        One stream may have several steps, which come in order. On the CPU a closed segment's
        hypothesis must not depend on how it was split into steps, on partials or on other streams.
        A model that does not stream may be called from two threads, for different streams.
        """

    def close(self, state: State) -> None:
        """End a stream, perhaps in the middle of a segment."""


class Vocabulary(Protocol):
    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        """Each token's UTF-8 bytes. Joined, they are the text; a space starts a word."""


class Family(Protocol):
    """A family is a module with these functions and a row in `FAMILIES`."""

    def choose_files(self, names: Sequence[str], build: Build) -> list[str]:
        """Of a folder's or a hub repository's files, those to fetch; none if it cannot be ours."""

    def recognises(self, files: Sequence[Path]) -> bool:
        """Whether the chosen files, now at hand, are a model of this family."""

    def prepare(
        self, files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
    ) -> None:
        """Write all that serving needs into `target`, or raise SetupError.

        Only the recognizer is given the files named `*.onnx*`, so `traits` and `vocabulary` must
        do without them. `report` shows the user what is being done.
        """

    def traits(self, folder: Path) -> Traits: ...

    def vocabulary(self, folder: Path) -> Vocabulary: ...

    def load(self, folder: Path, runtime: Runtime) -> Model[Any]: ...
