"""Decides each request of one channel's sequence, and reads the results. It has no I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from tritone_common.protocol.audio_format import SAMPLE_RATE, Samples
from tritone_common.protocol.events import Final
from tritone_common.protocol.models import choose_model
from tritone_common.protocol.node_protocol import (
    NodeEagerFinal,
    NodeEvent,
    NodeFinal,
    NodeInfo,
    NodePartial,
    Notice,
    StepResult,
    read_event,
)
from tritone_common.protocol.options import Options, Range
from tritone_common.session.interface import Progress, Request
from tritone_common.session.replay_buffer import ReplayBuffer


@dataclass(frozen=True)
class Excerpt:
    """What one request reads again: a turn or a window of them, behind the speech before it."""

    earlier: tuple[Range, ...]
    turns: tuple[Range, ...]
    samples: Samples = field(compare=False)  # of both, end to end
    options: Options


@dataclass(frozen=True)
class FirstPassFinal:
    """A final that is to be read again. The turns of a window share their excerpt."""

    final: NodeFinal
    excerpt: Excerpt
    stands: bool  # its text is right, unless the language was guessed wrong


@dataclass(frozen=True)
class FirstPassEager:
    """An eager final that is to be read again."""

    eager: NodeEagerFinal
    excerpt: Excerpt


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
        self._is_started = self._must_ask = self._has_ended = False
        self._background = options.recording
        self._closes: str | None = None  # the reason of the last request that was sent with audio
        # Of the digital silence since then: the node's whole steps, and the rest.
        self._skipped = self._unskipped = 0
        self._last_final = self._last_partial = -1  # segment numbers
        self.result = StepResult()  # the latest
        self.node = NodeInfo(model="", max_streams=0)

    @property
    def poll_after(self) -> float | None:
        """Set while the node owes finals."""
        return self.result.credit.poll_after

    @property
    def can_skip(self) -> bool:
        return bool(self.result.silence_step) and self.poll_after is None

    def skip(self, samples: int) -> Progress:
        """`add` so much digital silence, which needs no request and no memory."""
        self._unskipped += samples
        whole = self._unskipped - self._unskipped % self.result.silence_step
        self._skipped, self._unskipped = self._skipped + whole, self._unskipped - whole
        self._buffer.shift(whole)
        self.result = msgspec.structs.replace(self.result, resume=self.result.resume.later(whole))
        return self._progress()

    def add(self, samples: Samples, closes: str | None, background: bool) -> None:
        """With `closes`, the reason for which the open segment closes after these samples."""
        if self._unskipped:
            samples, self._unskipped = np.pad(samples, (self._unskipped, 0)), 0
        self._buffer.record(samples, closes)
        self._background, self._must_ask = background, True

    def restart(self, options: Options | None = None) -> None:
        self._options, self._is_started = options or self._options, False
        self._closes, self._skipped, self._has_ended = None, 0, False
        self._buffer.rewind()

    def next_request(self) -> Request | None:
        if not self._is_started:
            start = msgspec.structs.replace(self._options, resume=self.result.resume)
            earlier = self._buffer.excerpts(start.resume.earlier)
            return Request(earlier, start=start, background=self._background)
        credit = self.result.credit
        if credit.poll_after is not None and (self._closes or not credit.samples):
            return Request(background=self._background, wait=credit.poll_after)
        if self._has_ended or (self._buffer.played_out and not self._must_ask):
            return None
        samples, self._closes = self._buffer.play(credit.samples)
        skip, self._skipped, self._must_ask = self._skipped, 0, False
        # An END of its own would make the caller wait for one more of the node's batches.
        self._has_ended = self._closes == "end" and self._is_answered_at_once
        return Request(
            samples,
            finalize=bool(self._closes),
            background=self._background,
            skip=skip,
            end=self._has_ended,
        )

    def accept(self, result: StepResult) -> list[Said | Progress]:
        if result.node is not msgspec.UNSET:
            self.node, self._is_started = result.node, True
        events: list[Said | Progress] = [*self._events(result)]
        earlier, self.result = self.result, result
        if result.resume.sample > earlier.resume.sample:
            events.append(self._progress())
        self._buffer.forget(result.resume.sample, but=result.resume.earlier)
        return events

    def unfinished(self, duration: float) -> Final | None:
        """An empty final for a segment that had partials, if a replay heard no speech there."""
        if self._last_partial <= self._last_final:
            return None
        return Final(self._channel, self._last_partial, "", duration, duration)

    @property
    def _is_answered_at_once(self) -> bool:
        """Whether no final can come later than the result of the request with its audio."""
        is_streaming = choose_model(self.node.models, self.node.model, None).streaming
        is_deferred = self.node.final_model or self._options.turn_detection == "model"
        return is_streaming and not (is_deferred or self._background) and self.poll_after is None

    def _progress(self) -> Progress:
        settled = self.result.resume.sample / SAMPLE_RATE + self.node.lead_in_seconds
        return Progress(self._channel, settled)

    def _events(self, result: StepResult) -> Iterator[Said]:
        window: list[NodeFinal] = []  # its turns all come in one result
        for event in map(read_event, result.events):
            event = replace(event, channel=self._channel) if self._channel else event
            if isinstance(event, Notice):
                yield event
            elif event.segment <= self._last_final:
                continue  # said before the replay
            elif isinstance(event, NodePartial):
                self._last_partial = event.segment
                # No word is sure if another model writes the final.
                is_read_again = self._runs_second_pass and self.node.final_model
                yield replace(event, stable=0) if is_read_again else event
            elif isinstance(event, NodeEagerFinal):
                is_read_again = self._runs_second_pass and self.node.final_model
                yield FirstPassEager(event, self._excerpt([event])) if is_read_again else event
            else:
                self._last_final = event.segment
                if event.reason == "finalize" and self._closes:
                    event = replace(event, reason=self._closes)
                window.append(event)
                if not event.joins_next:
                    yield from self._finals(window)
                    window = []

    def _finals(self, window: Sequence[NodeFinal]) -> Iterator[NodeFinal | FirstPassFinal]:
        stands = not self.node.final_model
        if any(each.language_guessed for each in window) if stands else self._runs_second_pass:
            excerpt = self._excerpt(window)
            yield from (FirstPassFinal(final, excerpt, stands) for final in window)
        else:
            yield from window

    def _excerpt(self, window: Sequence[NodeFinal | NodeEagerFinal]) -> Excerpt:
        earlier, turns = window[0].earlier or (), tuple(each.samples for each in window)
        return Excerpt(earlier, turns, self._buffer.excerpts([*earlier, *turns]), self._options)
