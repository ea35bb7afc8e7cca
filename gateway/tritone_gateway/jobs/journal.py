"""Lets a job go on near where it stopped, by keeping what the nodes have said of its audio.

A later run sends all the audio through the session again, and the journal answers in the node's
place. So masks, speakers and joined numbers see the whole call, with no state of theirs stored.
Where the journal has no answer, the channel starts again on a node, just as after a failover.

With masks on, an answer is kept only once the masks have let all its text through unchanged. The
stretches that hold a secret are missing, and a node hears those again.
"""

import asyncio
import contextlib
import hashlib
import secrets
from collections import defaultdict, deque
from collections.abc import Awaitable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.models import choose_model
from tritone_common.protocol.node_protocol import VERSION, Credit, NodeFinal, StepResult
from tritone_common.protocol.options import Options, Resume
from tritone_common.session.interface import Nodes, Request, SequenceLink, Transport

_SILENCE_BETWEEN_STEPS = 30 * SAMPLE_RATE  # after which even a result without finals is kept
_MOST_UNDECIDED = 256  # entries; one with a mask in it waits until newer ones push it out


class _Step(Struct, tag="step"):
    """A result of a channel's sequence."""

    channel: int
    after: int  # the last segment that had its final before these
    sent: int  # the samples that the node had been given
    resume: Resume
    finals: list[NodeFinal]


class _Reading(Struct, tag="reading"):
    """An answer of the second pass."""

    clip: str  # a digest of the request
    finals: list[NodeFinal]


_read = msgspec.json.Decoder(_Step | _Reading).decode


class _Line(NamedTuple):
    """Entries stay on the disk until they are needed."""

    path: Path
    offset: int

    def read(self) -> _Step | _Reading:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            entry: _Step | _Reading = _read(file.readline())
        return entry


class _Place(NamedTuple):
    after: int
    resume: int
    sent: int
    line: _Line


class Journal:
    """Stands between one run's session and its nodes. Another thread calls `flush`."""

    runs_second_pass = True

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, Path()
        self._links: list[_Link] = []
        self.steps: dict[int, deque[_Place]] = defaultdict(deque)  # of earlier runs, by channel
        self._readings: dict[str, _Line] = {}
        self._undecided = deque[tuple[_Step | _Reading, set[object]]](maxlen=_MOST_UNDECIDED)
        self._unwritten = deque[bytes]()
        self._is_masked = True
        # Audio may end early, as in a drain. What is said from then on would be wrong to repeat.
        self.has_ended = False

    def around(self, nodes: Nodes) -> Nodes:
        self._nodes = nodes
        return self

    @property
    def transport(self) -> Transport:
        return self._nodes.transport

    @property
    def seconds(self) -> float:
        """Of the audio, that every channel is done with."""
        places = (each.resume.sample for each in self._links if not each.is_released)
        return min(places, default=0) / SAMPLE_RATE

    def link(self, waits: bool) -> SequenceLink:
        self._links.append(_Link(self, len(self._links), self._nodes.link(waits)))
        return self._links[-1]

    async def recognize(
        self, samples: Samples, options: Options, live: bool
    ) -> Sequence[NodeFinal]:
        clip = _digest(samples.tobytes() + msgspec.json.encode([options.resume, options.turns]))
        if line := self._readings.get(clip):
            return (await asyncio.to_thread(line.read)).finals
        finals = await self._nodes.recognize(samples, options, live)
        self.add(_Reading(clip, list(finals)))
        return finals

    async def open(self, options: Options, first: StepResult) -> None:
        """Earlier runs count only if they had the same release, models and settings."""
        assert first.node is not msgspec.UNSET
        settings = first.settings or {}
        self._is_masked = bool(options.redact or settings.get("redact"))
        model = choose_model(first.node.models, first.node.model, None)
        setup = [version("tritone"), VERSION, model, settings, options.redact]
        name = f"journal-{_digest(msgspec.json.encode(setup, order='sorted'))}"
        self._file = self._folder / f"{name}-{secrets.token_hex(4)}"  # a frozen run may write on
        await asyncio.to_thread(self._index, name)

    def add(self, entry: _Step | _Reading) -> None:
        texts: set[object] = {(each.samples, each.text) for each in entry.finals if each.text}
        if self._is_masked and texts:
            self._undecided.append((entry, texts))
        else:
            self._keep(entry)

    def see_masked(self, final: NodeFinal) -> None:
        """Is shown each final as the masks have left it."""
        for entry, texts in self._undecided:
            if (final.samples, final.text) in texts:
                texts.remove((final.samples, final.text))
                if not texts:
                    self._keep(entry)

    def flush(self) -> None:
        """It blocks. Lines that are lost or torn only cost the next run some time."""
        if lines := [self._unwritten.popleft() for _ in range(len(self._unwritten))]:
            with contextlib.suppress(OSError), self._file.open("ab") as file:
                file.write(b"".join(lines))

    def _keep(self, entry: _Step | _Reading) -> None:
        if not self.has_ended:
            self._unwritten.append(msgspec.json.encode(entry) + b"\n")

    def _index(self, name: str) -> None:
        places = defaultdict[int, list[_Place]](list)
        for path in self._folder.glob("journal-*"):
            if not path.name.startswith(name):
                path.unlink(missing_ok=True)
                continue
            for entry, line in _entries(path):
                if isinstance(entry, _Reading):
                    self._readings[entry.clip] = line
                else:
                    place = _Place(entry.after, entry.resume.sample, entry.sent, line)
                    places[entry.channel].append(place)
        self.steps.update({channel: deque(sorted(own)) for channel, own in places.items()})


class _Unrecorded(TritoneError):
    """Has the channel start again from its resume point, which a node then answers."""


class _Link:
    def __init__(self, journal: Journal, channel: int, link: SequenceLink) -> None:
        self._journal, self._channel, self._link = journal, channel, link
        self.resume = Resume()
        self._sent = self._kept_until = 0  # in samples
        self._last_final = -1
        self._is_open = self._node_is_behind = self.is_released = False

    @property
    def is_stranded(self) -> bool:
        return self._link.is_stranded

    async def send(self, request: Request) -> StepResult:
        self._journal.has_ended |= request.finalize
        if request.start:
            self._sent, self._node_is_behind = request.start.resume.sample, False
        else:
            self._sent += len(request.samples)
            if self._next_place():
                return await self._replay()
        if self._node_is_behind:
            raise _Unrecorded("unavailable", "the journal has no answer")
        result = await self._link.send(request)
        if request.start and not (self._is_open or self._channel):
            await self._journal.open(request.start, result)
        self._is_open = True
        self._record(result)
        # Silence that was skipped would leave no step, and a replay would have to hold all of it.
        return msgspec.structs.replace(result, silence_step=0)

    def recover(self, error: Exception, failures: int) -> None:
        if not isinstance(error, _Unrecorded):
            self._link.recover(error, failures)

    def release(self) -> Awaitable[None] | None:
        self.is_released = True
        return self._link.release()

    def _next_place(self) -> _Place | None:
        """Of a step that leads further, and that leaves out no final."""
        places = self._journal.steps[self._channel]
        while places and places[0].resume <= self.resume.sample:
            places.popleft()
        return places[0] if places and places[0].after <= self._last_final else None

    async def _replay(self) -> StepResult:
        self._node_is_behind = True
        finals: list[NodeFinal] = []
        while (place := self._next_place()) and place.sent <= self._sent:
            step = await asyncio.to_thread(place.line.read)
            assert isinstance(step, _Step)
            finals += step.finals
            self._advance(step.resume, step.finals)
            self._kept_until = step.resume.sample
        events = [{"type": "final", **msgspec.to_builtins(each)} for each in finals]
        credit = Credit() if place else Credit(poll_after=0)  # the node owes the rest
        return StepResult(
            events=events, resume=self.resume, next_samples=SAMPLE_RATE, credit=credit
        )

    def _record(self, result: StepResult) -> None:
        finals = [msgspec.convert(e, NodeFinal) for e in result.events if e["type"] == "final"]
        if finals or result.resume.sample >= self._kept_until + _SILENCE_BETWEEN_STEPS:
            self._kept_until = result.resume.sample
            step = _Step(self._channel, self._last_final, self._sent, result.resume, finals)
            self._journal.add(step)
        self._advance(result.resume, finals)

    def _advance(self, resume: Resume, finals: Sequence[NodeFinal]) -> None:
        self.resume = resume
        self._last_final = max([self._last_final, *(each.segment for each in finals)])


def _entries(path: Path) -> Iterable[tuple[_Step | _Reading, _Line]]:
    offset = 0
    with path.open("rb") as file:
        for text in file:
            with contextlib.suppress(msgspec.MsgspecError, UnicodeError):
                yield _read(text), _Line(path, offset)
            offset += len(text)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
