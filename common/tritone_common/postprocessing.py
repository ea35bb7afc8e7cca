"""Redaction and speaker labels, which need all of a channel's events in their order.

A session runs this after its second pass, so neither is touched by failover. The detokenizer runs
it for Triton's own callers, and hands them what it remembers in `resume`.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from tritone_common.errors import invalid_argument
from tritone_common.node_protocol import NodeEagerFinal, NodeFinal, NodePartial, Window
from tritone_common.options import Options, Resume
from tritone_common.redaction.redactor import Redactor
from tritone_common.redaction.runs import Run
from tritone_common.speakers.labels import Labeller

# About four hours of speech. A longer recording is labelled a stretch at a time.
MOST_HELD_WINDOWS = 12_000


class Postprocessor:
    """For one channel. Give it each event, and `release` the finals whenever it `is_due`.

    A recording's finals wait for its end, so that all of it decides who its speakers are.
    """

    def __init__(self, options: Options, known: Sequence[Sequence[Window]] = ()) -> None:
        self._is_recording = options.recording
        self._labeller = Labeller(options, known) if options.labels_speakers else None
        try:
            run = msgspec.json.decode(options.resume.redaction or b"{}", type=Run)
            if self._labeller and options.resume.speakers:
                self._labeller.restore(options.resume.speakers)
        except (ValueError, msgspec.MsgspecError):
            raise invalid_argument(
                "resume must be the object that an earlier result gave"
            ) from None
        self._redactor = Redactor(options.redact, run) if options.redact else None
        self._held: list[NodeFinal] = []
        self._held_windows = 0
        self._added = 0  # segments, by changes of speaker
        self._shown = ""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def is_due(self) -> bool:
        waits = self._is_recording and 0 < self._held_windows < MOST_HELD_WINDOWS
        return self.is_holding and not waits

    def partial(self, partial: NodePartial) -> NodePartial | None:
        """None if it has nothing new to show, or would overtake a final."""
        partial = self._redactor.partial(partial) if self._redactor else partial
        if self._held or partial.text == self._shown:
            return None
        self._shown = partial.text
        return replace(partial, segment=partial.segment + self._added)

    def eager(self, eager: NodeEagerFinal) -> NodeEagerFinal | None:
        eager = self._redactor.eager(eager) if self._redactor else eager
        return None if self._held else replace(eager, segment=eager.segment + self._added)

    def hold(self, final: NodeFinal) -> None:
        self._held.append(self._redactor.final(final) if self._redactor else final)
        self._held_windows += len(final.windows or ()) or bool(self._held_windows)
        self._shown = ""

    def release(self) -> list[NodeFinal]:
        held, self._held, self._held_windows = self._held, [], 0
        released: list[NodeFinal] = []
        for parts in self._labeller.label(held) if self._labeller else ([each] for each in held):
            first = parts[0].segment + self._added
            released += (replace(part, segment=first + n) for n, part in enumerate(parts))
            self._added += len(parts) - 1
        return released

    def checkpoint(self, resume: Resume) -> Resume:
        """The resume point, with all that it takes to go on from there."""
        return msgspec.structs.replace(
            resume,
            segment=resume.segment + self._added,
            speakers=self._labeller.save() if self._labeller else None,
            redaction=msgspec.json.encode(self._redactor.run) if self._redactor else None,
        )
