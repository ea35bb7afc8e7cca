"""What needs all of a call's events in their order, and what must follow its masks.

The steps are redaction, joined numbers, speaker labels, written forms and replacements.

A session runs this after its second pass, so failover touches none of it. The detokenizer runs
it for Triton's own callers, and hands them what it remembers in `resume`.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.node_protocol import NodeEagerFinal, NodeFinal, NodePartial, Window
from tritone_common.protocol.options import Options, Resume
from tritone_common.transcript.redaction.redactor import Redactor
from tritone_common.transcript.redaction.runs import CallMemory
from tritone_common.transcript.speakers.labels import Labeller
from tritone_common.transcript.written.forms import with_written_forms
from tritone_common.transcript.written.joined_numbers import NumberJoiner
from tritone_common.transcript.written.replacements import Replacements

# About four hours of speech. A longer recording is labelled a stretch at a time.
MOST_HELD_WINDOWS = 12_000

_Event = TypeVar("_Event", NodePartial, NodeEagerFinal, NodeFinal)


@dataclass
class _Channel:
    labeller: Labeller | None
    joiner: NumberJoiner | None
    held: list[NodeFinal] = field(default_factory=list)  # masked, and yet to be labelled
    held_windows: int = 0
    added: int = 0  # segments, by changes of speaker
    shown: str = ""

    @property
    def shift(self) -> int:
        """Of the numbers of its later segments."""
        return self.added - (self.joiner.removed if self.joiner else 0)

    def keep(self, finals: Iterable[NodeFinal]) -> None:
        for final in finals:
            self.held.append(final)
            self.held_windows += len(final.windows or ()) or bool(self.held_windows)

    def release(self) -> list[NodeFinal]:
        held, self.held, self.held_windows = self.held, [], 0
        released: list[NodeFinal] = []
        for parts in self.labeller.label(held) if self.labeller else ([each] for each in held):
            first = parts[0].segment + self.added
            released += (replace(part, segment=first + n) for n, part in enumerate(parts))
            self.added += len(parts) - 1
        return released


class Postprocessor:
    """For one call. Give it each event, `release_due` whenever it `is_due`, and `release` last.

    A recording's finals wait for its end, so that all of it decides who its speakers are.
    """

    def __init__(
        self,
        options: Options,
        known: Sequence[Sequence[Window]] = (),
        memory: CallMemory | None = None,
        on_masked: Callable[[NodeFinal], None] | None = None,
    ) -> None:
        """`memory` is that of the call's earlier streams."""
        self._on_masked = on_masked
        self._is_recording = options.recording
        self._channels = defaultdict[int, _Channel](
            lambda: _Channel(
                Labeller(options, known) if options.labels_speakers else None,
                NumberJoiner() if options.joins_numbers else None,
            )
        )
        self._replacements = Replacements(options.replace)
        self._is_last = options.postprocess  # or else its caller masks again, and then writes
        try:
            memory = memory or msgspec.json.decode(
                options.resume.redaction or b"{}", type=CallMemory
            )
            if (labeller := self._channels[0].labeller) and options.resume.speakers:
                labeller.restore(options.resume.speakers)
        except (ValueError, msgspec.MsgspecError):
            raise invalid_argument(
                "resume must be the object that an earlier result gave"
            ) from None
        self.redactor = Redactor(options, memory) if options.redact else None

    @classmethod
    def on_a_node(cls, options: Options) -> "Postprocessor | None":
        """For what its caller leaves to it, and the masks that it leaves to no caller."""
        if options.postprocess:
            return cls(options) if options.needs_postprocessing else None
        if not options.is_masked_by_node:
            return None
        unlabelled = {"speakers": False, "min_speakers": None, "max_speakers": None}
        return cls(msgspec.structs.replace(options, itn=False, replace=(), **unlabelled))

    @property
    def is_due(self) -> bool:
        return any(map(self._is_due, self._channels.values()))

    def is_holding(self, channel: int) -> bool:
        is_undecided = self.redactor and self.redactor.is_holding(channel)
        own = self._channels[channel]
        return bool(is_undecided or own.held or (own.joiner and own.joiner.held))

    def partial(self, partial: NodePartial) -> NodePartial | None:
        """None if it has nothing new to show, or would overtake a final."""
        if self.is_holding(partial.channel):
            return None
        channel = self._channels[partial.channel]
        partial = self._written(self.redactor.partial(partial) if self.redactor else partial)
        if partial.text == channel.shown:
            return None
        channel.shown = partial.text
        return replace(partial, segment=partial.segment + channel.shift)

    def eager(self, eager: NodeEagerFinal) -> NodeEagerFinal | None:
        if self.is_holding(eager.channel):
            return None
        eager = self._written(self.redactor.eager(eager) if self.redactor else eager)
        return replace(eager, segment=eager.segment + self._channels[eager.channel].shift)

    def hold(self, final: NodeFinal) -> None:
        self._channels[final.channel].shown = ""
        if self.redactor:
            self.redactor.add(final)
        self._keep(self.redactor.decided() if self.redactor else [final])

    def advance(self, channel: int, seconds: float) -> None:
        """No word of the channel's later finals begins before this time."""
        if self.redactor:
            self.redactor.advance(channel, seconds)
            self._keep(self.redactor.decided())
        own, is_undecided = (
            self._channels[channel],
            self.redactor and self.redactor.is_holding(channel),
        )
        if own.joiner and not is_undecided:
            own.keep(own.joiner.advance(seconds))

    def cut(self, is_complete: bool = True) -> None:
        """No more finals will come for the audio so far. If not `is_complete`, some were lost."""
        if self.redactor:
            self._keep(
                self.redactor.decided(is_cut=True) if is_complete else self.redactor.abandon()
            )
        for channel in self._channels.values():
            channel.keep(channel.joiner.flush() if channel.joiner else ())

    def release_due(self) -> list[NodeFinal]:
        return self._release(filter(self._is_due, self._channels.values()))

    def release(self) -> list[NodeFinal]:
        self.cut()
        return self._release(self._channels.values())

    def checkpoint(self, resume: Resume) -> Resume:
        """A single channel's resume point, with all that it takes to go on from there."""
        channel, memory = (
            self._channels[0],
            self.redactor and self.redactor.memory.without_secrets(),
        )
        return msgspec.structs.replace(
            resume,
            segment=resume.segment + channel.shift,
            speakers=channel.labeller.save() if channel.labeller else None,
            redaction=msgspec.json.encode(memory) if memory else None,
        )

    def _keep(self, finals: Iterable[NodeFinal]) -> None:
        for final in finals:
            if self._on_masked:
                self._on_masked(final)
            channel = self._channels[final.channel]
            channel.keep(channel.joiner.add(final) if channel.joiner else [final])

    def _is_due(self, channel: _Channel) -> bool:
        waits = self._is_recording and 0 < channel.held_windows < MOST_HELD_WINDOWS
        return bool(channel.held) and not waits

    def _release(self, channels: Iterable[_Channel]) -> list[NodeFinal]:
        finals = heapq.merge(*(each.release() for each in channels), key=lambda final: final.start)
        return list(map(self._written, finals))

    def _written(self, event: _Event) -> _Event:
        if event.awaits_forms and self._is_last:
            event = replace(with_written_forms(event), awaits_forms=None)
        return self._replacements.apply(event)
