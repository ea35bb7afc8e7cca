"""What a session is asked for, what it says, and what it needs of the nodes."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tritone_common.protocol.audio_format import NO_SAMPLES, AudioFormat, Samples
from tritone_common.protocol.events import Event, Finalized
from tritone_common.protocol.node_protocol import NodeFinal, StepResult
from tritone_common.protocol.options import LIVE, Options
from tritone_common.transcript.redaction.runs import CallMemory


@dataclass(frozen=True)
class Start:
    """Opens a stream."""

    audio: AudioFormat = field(default_factory=AudioFormat)
    options: Options = LIVE
    whole_file: bool = False  # no audio, or less than its header promised, is an error
    may_be_empty: bool = False  # even so, no bytes at all are no error
    longest_seconds: float = math.inf  # more audio is an error
    progress: bool = False  # also report Progress
    # A partial may come before the final of an earlier segment, while the second pass reads that.
    partials_overtake: bool = False
    # Another server's client names that server's models, so an unknown name is no error.
    model_if_served: object = None
    known_speakers: Sequence[bytes] = ()  # an audio file of each; they get the first numbers
    # What redaction remembers. Streams that follow each other in one call are given the same.
    memory: CallMemory | None = None
    tag: str | None = None  # the caller's own id for it; no node is told
    # Is shown each final as its masks have left it, before anything else changes its text.
    on_masked: Callable[[NodeFinal], None] | None = None


@dataclass(frozen=True)
class Progress:
    """All finals of speech that began before `settled` seconds have been given."""

    channel: int
    settled: float


class Cut(Finalized):
    """Follows the finals of all channels where the caller has asked for no answer."""


Report = Event | Progress


@dataclass(frozen=True)
class Request:
    """One request of a sequence."""

    # With `start`, the speech that its resume point names as `earlier`.
    samples: Samples = field(default_factory=lambda: NO_SAMPLES)
    start: Options | None = None  # it starts the sequence, or starts it afresh
    finalize: bool = False
    background: bool = False
    wait: float = 0  # seconds, before it is sent
    skip: int = 0  # samples of digital silence before these
    end: bool = False  # it ends the sequence

    @property
    def flags(self) -> dict[str, Any]:
        """Those of `RequestFlags`."""
        return {
            "finalize": self.finalize,
            "background": self.background,
            "polls": True,
            "earlier": bool(self.start and len(self.samples)),
            "skip": self.skip,
        }


class Transport(Protocol):
    """The way to one node, shared by any number of calls. Failures raise TritoneError."""

    async def infer(
        self, model: str, samples: Samples, parameters: Mapping[str, object], timeout: float | None
    ) -> bytes:
        """Make one request and return its one output."""

    async def recognize(
        self, samples: Samples, options: Options, live: bool, timeout: float | None = None
    ) -> list[NodeFinal]:
        """Have the final model read a clip of at most 120 s. A live one goes before files.

        The samples begin with the speech that `options.resume` names as `earlier`.
        """

    async def is_silent(self, seconds: float) -> bool:
        """Whether a ping gets neither an answer nor a refusal in this time."""

    async def close(self) -> None: ...


class SequenceLink(Protocol):
    """Carries one channel's requests to a node. Failures raise TritoneError."""

    @property
    def is_stranded(self) -> bool:
        """Whether its node is out of service, so that the next audio should move it."""

    async def send(self, request: Request) -> StepResult: ...

    def recover(self, error: Exception, failures: int) -> None:
        """Be ready to start the channel again on some node, or raise."""

    def release(self) -> Awaitable[None] | None:
        """Begin to free the node's slot."""


class Links(Protocol):
    runs_second_pass: bool  # with a node's final model, if it has one

    def link(self, waits: bool) -> SequenceLink:
        """One that `waits` belongs to a stream that is under way, and should not be refused."""


class Nodes(Links, Protocol):
    """The gateway's cluster, or the client's one node."""

    @property
    def transport(self) -> Transport:
        """The way to the node that last took one of the stream's channels."""

    async def recognize(
        self, samples: Samples, options: Options, live: bool
    ) -> Sequence[NodeFinal]: ...


def now() -> float:
    """The event loop's clock, which a test may replace."""
    return asyncio.get_running_loop().time()
