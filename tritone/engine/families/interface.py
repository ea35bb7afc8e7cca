"""What a model family gives the three stages. Nothing outside its module looks further in.

The features stage cuts a stream into segments and turns each into frames. A family sees nothing
but segments: each comes with the speech before it, and its times count from its own first sample.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from tritone.engine.audio import NO_SAMPLES, Frames, Samples
from tritone.engine.audio.filterbank import Filterbank
from tritone.engine.audio.stretches import Stretch
from tritone.engine.runtime import Runtime
from tritone.engine.types import Build, Hypothesis
from tritone_common.protocol.options import Options

State = TypeVar("State")
Fetch = Callable[[str], Path]  # downloads one of a model's files, unless it is at hand


class Chunks(NamedTuple):
    """How a streaming model takes in a segment."""

    first_chunk_samples: int
    chunk_shift_samples: int


@dataclass(frozen=True)
class Traits:
    """What the stages need to know of a model without loading its networks."""

    filterbank: Filterbank
    chunks: Chunks | None = None  # set where the model streams
    longest_segment_seconds: float = 120.0
    languages: frozenset[str] = frozenset()  # empty where the model cannot be told one
    supported_options: frozenset[str] = frozenset()  # among the optional ones
    lacks: Callable[[str], bool] = lambda character: False  # so that no hotword can have it
    punctuates: bool = False
    reads_ahead: bool = False  # it can use spare time on an open segment, even with no partials
    # The frames that it reads before and after a turn's speech, given whether speech came earlier.
    margins: Callable[[Sequence[Stretch], bool], tuple[int, int]] | None = None
    joins_turns: bool = False  # it reads a recording's turns together, and times every word
    language: str | None = None  # for requests that name none, where detection cannot be trusted
    caveat: str | None = None  # completes "NAME with ...", for the user who starts the server


@dataclass(frozen=True)
class Step(Generic[State]):
    """The next frames of one stream's open segment. There may be none."""

    state: State
    frames: Frames
    last: bool  # they close the segment, and the stream's next step opens another
    partial: bool = False  # the text so far is wanted although the segment stays open
    # With `partial`: the frames that will probably close the segment, so a final can be read ahead.
    closing_frames: Frames | None = None
    speech: Sequence[Stretch] = ()  # all of the segment's so far, in samples from its start
    spare: bool = False  # no text is wanted, but there is time to read ahead
    earlier: Samples = field(default_factory=lambda: NO_SAMPLES)  # the last speech before it
    joins_next: bool = False  # with `last`: the next step is a turn to be read together with it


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


class Detection(Protocol):
    """A family's `detect` module."""

    def choose_files(self, names: Sequence[str], build: Build) -> list[str]:
        """Of a folder's or a hub repository's files, those to fetch; none if it cannot be ours."""

    def recognises(self, chosen: Sequence[str], fetch: Fetch) -> bool:
        """Whether the chosen files are a model of this family. It fetches as little as it can."""


class Preparation(Protocol):
    """Its `prepare` module, which a serving process never imports."""

    def prepare(
        self, files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
    ) -> None:
        """Write all that serving needs into `target`, or raise SetupError.

        Only the recognizer is given the files named `*.onnx*`, so `traits` and `vocabulary` must
        do without them. `report` shows the user what is being done.
        """


class Description(Protocol):
    """Its `traits` module, which is all that the first and the last stage import."""

    def traits(self, folder: Path) -> Traits: ...

    def vocabulary(self, folder: Path) -> Vocabulary: ...


class Loading(Protocol):
    """Its `model` module."""

    def load(self, folder: Path, runtime: Runtime) -> Model[Any]: ...


def rounds(steps: Sequence[Step[Any]]) -> Iterator[list[int]]:
    """Split the steps' indices so that a round has each stream at most once, in their order."""
    by_stream: dict[int, list[int]] = {}
    for index, step in enumerate(steps):
        by_stream.setdefault(id(step.state), []).append(index)
    for turn in range(max(map(len, by_stream.values()), default=0)):
        yield [indices[turn] for indices in by_stream.values() if turn < len(indices)]
