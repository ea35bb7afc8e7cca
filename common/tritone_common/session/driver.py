"""Decides each request of one channel's sequence, and reads the results. It has no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from tritone_common.audio.format import SAMPLE_RATE, Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Final
from tritone_common.node_protocol import (
    VERSION,
    NodeEagerFinal,
    NodeEvent,
    NodeFinal,
    NodeInfo,
    NodePartial,
    Notice,
    OtherEvent,
    StepResult,
    read_event,
)
from tritone_common.options import Options
from tritone_common.session.interface import Progress, Request
from tritone_common.session.replay_buffer import ReplayBuffer


@dataclass(frozen=True)
class FirstPassFinal:
    """A final that is to be read again, with its audio."""

    final: NodeFinal
    samples: Samples
    options: Options
    stands: bool  # its text is right, unless the language was guessed wrong


@dataclass(frozen=True)
class FirstPassEager:
    """An eager final that is to be read again, with its audio."""

    eager: NodeEagerFinal
    samples: Samples
    options: Options


Said = NodeEvent | Notice | FirstPassFinal | FirstPassEager


class SequenceDriver:
    """Call `add`, and then send each `next_request` and `accept` its result until there is none.

    It keeps the audio from the node's resume point on. So after `restart`, a new sequence on any
    node takes up the stream, and finals that were already given are not given again.
    """

    def __init__(self, channel: int, options: Options, runs_second_pass: bool) -> None:
        self._channel, self._options = channel, options
        self._runs_second_pass = runs_second_pass
        self._buffer = ReplayBuffer()
        self._is_started = self._must_ask = False
        self._background = options.recording
        self._closes: str | None = None  # the reason of the last request that was sent with audio
        self._last_final = self._last_partial = -1  # segment numbers
        self.result = StepResult()  # the latest
        self.node = NodeInfo(model="", max_streams=0)

    @property
    def poll_after(self) -> float | None:
        """Set while the node owes finals."""
        return self.result.credit.poll_after

    def add(self, samples: Samples, closes: str | None, background: bool) -> None:
        """With `closes`, the reason for which the open segment closes after these samples."""
        self._buffer.record(samples, closes)
        self._background, self._must_ask = background, True

    def restart(self, options: Options | None = None) -> None:
        self._options, self._is_started = options or self._options, False
        self._closes = None
        self._buffer.rewind()

    def next_request(self) -> Request | None:
        if not self._is_started:
            start = msgspec.structs.replace(self._options, resume=self.result.resume)
            return Request(start=start, background=self._background)
        credit = self.result.credit
        if credit.poll_after is not None and (self._closes or not credit.samples):
            return Request(background=self._background, wait=credit.poll_after)
        if self._buffer.played_out and not self._must_ask:
            return None
        samples, self._closes = self._buffer.play(credit.samples)
        self._must_ask = False
        return Request(samples, finalize=bool(self._closes), background=self._background)

    def accept(self, result: StepResult) -> list[Said | Progress]:
        if result.node is not msgspec.UNSET:
            check_version(result.node)
            self.node, self._is_started = result.node, True
        events: list[Said | Progress] = [*self._events(result)]
        if result.resume.sample > self.result.resume.sample:
            settled = result.resume.sample / SAMPLE_RATE + self.node.lead_in_seconds
            events.append(Progress(self._channel, settled))
        self.result = result
        self._buffer.forget(result.resume.sample)
        return events

    def unfinished(self, duration: float) -> Final | None:
        """An empty final for a segment that had partials, if a replay heard no speech there."""
        if self._last_partial <= self._last_final:
            return None
        return Final(self._channel, self._last_partial, "", duration, duration)

    def _events(self, result: StepResult) -> Iterator[Said]:
        for event in map(read_event, result.events):
            event = replace(event, channel=self._channel) if self._channel else event
            if isinstance(event, OtherEvent | Notice):
                yield event
            elif event.segment <= self._last_final:
                continue  # said before the replay
            elif isinstance(event, NodePartial):
                self._last_partial = event.segment
                yield event
            elif isinstance(event, NodeEagerFinal):
                again = FirstPassEager(event, self._buffer.copy(*event.samples), self._options)
                yield again if self._runs_second_pass and self.node.final_model else event
            else:
                self._last_final = event.segment
                yield self._final(event)

    def _final(self, final: NodeFinal) -> NodeFinal | FirstPassFinal:
        if final.reason == "finalize" and self._closes:
            final = replace(final, reason=self._closes)
        stands = not (self._runs_second_pass and self.node.final_model)
        if stands and (not final.language_guessed or self.node.final_model):
            return final
        return FirstPassFinal(final, self._buffer.copy(*final.samples), self._options, stands)


def check_version(node: NodeInfo) -> None:
    if node.version < VERSION:
        message = f"the node speaks version {node.version} of the protocol, not {VERSION}"
        raise TritoneError("unavailable", f"{message}: upgrade the nodes first", retryable=False)
