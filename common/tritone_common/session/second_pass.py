"""Has segments read again as clips, and releases a stream's events in their order.

With a final model, every segment is read again. Without one, only a segment whose language was
guessed is, if the rest of the recording or another channel speaks a different one.
"""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import msgspec

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import (
    EagerFinal,
    Final,
    Finalized,
    Partial,
    SpeechStarted,
    SpeechStopped,
)
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.protocol.options import Resume
from tritone_common.session.driver import Excerpt, FirstPassEager, FirstPassFinal
from tritone_common.session.interface import Nodes, Report
from tritone_common.session.pump import CaughtUp, Item

MOST_SEGMENTS = 16  # or windows of them, under way at once; each holds its audio
_MOST_ITEMS = 256

_Reading = asyncio.Task[Sequence[NodeFinal]]


@dataclass(eq=False)
class _Entry:
    item: Item | None  # None marks the end of the stream
    due: float | None
    reading: _Reading | None = None

    async def finals(self) -> Sequence[NodeFinal]:
        if self.reading and isinstance(self.item, FirstPassFinal):
            return _within(self.item.final, await self.reading)
        final = self.item.final if isinstance(self.item, FirstPassFinal) else self.item
        return [final] if isinstance(final, NodeFinal) else []


class SecondPass:
    """The pump calls `put` and `end`, while `run` releases. Segments are read side by side."""

    def __init__(
        self,
        nodes: Nodes,
        emit: Callable[[Report, float | None], Awaitable[None]],
        partials_overtake: bool,
        is_split: bool,
    ) -> None:
        self._nodes, self._emit = nodes, emit
        self._partials_overtake, self._is_split = partials_overtake, is_split
        self._queue: deque[_Entry] = deque()
        self._changed = asyncio.Condition()
        self._owed: Counter[int] = Counter()  # finals in the queue, by channel
        self._added: Counter[int] = Counter()  # segments that a second reading has cut in two
        self._newest_partial: dict[int, Partial] = {}
        self._languages: dict[int, str | None] = {}  # what each channel last spoke for certain
        # By channel and expected language.
        self._latest: dict[tuple[int, str | None], tuple[Excerpt, _Reading]] = {}
        self._first_certain: NodeFinal | None = None

    async def put(self, item: Item, due: float | None) -> None:
        """Waits while the queue is full."""
        passes = not self._queue and not isinstance(item, FirstPassFinal | FirstPassEager)
        passes |= isinstance(item, SpeechStarted | SpeechStopped)
        if isinstance(item, Partial):
            self._newest_partial[item.channel] = item
            passes = not self._owed[item.channel] or (self._partials_overtake and due is not None)
        if passes:
            await self._release(item, due)
            return
        async with self._changed:
            await self._changed.wait_for(lambda: not self._is_full)
        entry = _Entry(item, due)
        if isinstance(item, FirstPassEager):
            entry.reading = self._reading(item.eager.channel, item.excerpt, None, due)
        elif isinstance(item, FirstPassFinal) and not item.stands:
            entry.reading = self._reading(item.final.channel, item.excerpt, None, due)
        if (channel := _channel_of_final(item)) is not None:
            self._owed[channel] += 1
        await self._append(entry)

    async def end(self) -> None:
        await self._append(_Entry(None, None))

    async def run(self) -> None:
        """Until all that came before `end` has been released."""
        try:
            while (entry := await self._entry(0)) and entry.item is not None:
                if isinstance(entry.item, FirstPassFinal):
                    await self._release_readings(entry.item, entry)
                elif isinstance(entry.item, FirstPassEager) and entry.reading:
                    for reading in (await entry.reading)[:1]:
                        await self._release(entry.item.eager.with_text_of(reading), entry.due)
                else:
                    await self._release(entry.item, entry.due)
                if (channel := _channel_of_final(entry.item)) is not None:
                    self._owed[channel] -= 1
                async with self._changed:
                    self._queue.popleft()
                    self._changed.notify_all()
        finally:
            latest = (task for _, task in self._latest.values())
            for task in filter(None, (*latest, *(each.reading for each in self._queue))):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # or asyncio would log it as never retrieved

    def _reading(
        self, channel: int, excerpt: Excerpt, expected: str | None, due: float | None
    ) -> _Reading:
        """The turns of a window share one, and so do an eager final and a final of its audio."""
        last, task = self._latest.get((channel, expected), (None, None))
        if not task or last != excerpt:
            # The resume point puts the words on the stream's clock.
            resume = Resume(excerpt.turns[0][0], 0, expected, earlier=excerpt.earlier)
            turns = excerpt.turns if len(excerpt.turns) > 1 else ()
            options = msgspec.structs.replace(
                excerpt.options, one_segment=True, resume=resume, turns=turns
            )
            task = asyncio.create_task(
                self._nodes.recognize(excerpt.samples, options, due is not None)
            )
            self._latest[channel, expected] = excerpt, task
        return task

    @property
    def _is_full(self) -> bool:
        items = (each.item for each in self._queue)
        excerpts = {id(i.excerpt) for i in items if isinstance(i, FirstPassFinal | FirstPassEager)}
        return len(excerpts) >= MOST_SEGMENTS or len(self._queue) >= _MOST_ITEMS

    async def _append(self, entry: _Entry) -> None:
        async with self._changed:
            self._queue.append(entry)
            self._changed.notify_all()

    async def _entry(self, index: int) -> _Entry | None:
        """Wait for it. None if it cannot come before the first has been released."""
        async with self._changed:
            await self._changed.wait_for(lambda: index < len(self._queue) or self._is_full)
        return self._queue[index] if index < len(self._queue) else None

    async def _release(self, item: Item, due: float | None) -> None:
        if isinstance(item, CaughtUp | FirstPassFinal | FirstPassEager):
            return
        if isinstance(item, Partial) and item is not self._newest_partial[item.channel]:
            return
        if isinstance(item, NodeFinal) and _is_certain(item):
            self._languages[item.channel] = item.language
            self._first_certain = _earlier(self._first_certain, item)
        if isinstance(item, Partial | Final | EagerFinal) and (added := self._added[item.channel]):
            item = replace(item, segment=item.segment + added)
        await self._emit(item, due)

    async def _release_readings(self, first_pass: FirstPassFinal, entry: _Entry) -> None:
        place, readings = first_pass.final, await entry.finals()
        expected = await self._expected_language(first_pass, readings)
        if expected and readings and readings[0].text and readings[0].language != expected:
            with contextlib.suppress(TritoneError):  # the reading at hand is better than none
                again = self._reading(place.channel, first_pass.excerpt, expected, entry.due)
                readings = _within(place, await again)
        nothing = NodeFinal(place.channel, place.segment, "", place.start, place.end)
        *earlier, last = [each for each in readings if each.text] or readings[-1:] or [nothing]
        for reading in earlier:
            await self._release(_in_place(reading, place, "length"), entry.due)
            self._added[place.channel] += 1
        await self._release(_in_place(last, place, place.reason), entry.due)

    async def _expected_language(
        self, first_pass: FirstPassFinal, readings: Sequence[NodeFinal]
    ) -> str | None:
        """What the node should have been told to expect, if it did not know."""
        final, is_recording = first_pass.final, first_pass.excerpt.options.recording
        if final.channel in self._languages:
            return None if first_pass.stands else self._languages[final.channel]
        if not any(each.language_guessed for each in readings):
            return None
        # Another channel's earlier finals may still be on their way, and a recording's later ones.
        witness, index = self._first_certain, 1
        while (is_recording or self._is_split) and not (witness and is_recording):
            entry = await self._entry(index)
            if not entry or entry.item is None or isinstance(entry.item, Finalized):
                break
            if isinstance(entry.item, CaughtUp) and not is_recording:
                break
            for later in filter(_is_certain, await entry.finals()):
                witness = _earlier(witness, later)
            index += 1
        if witness and (is_recording or witness.samples[1] <= final.samples[1]):
            return witness.language
        return None


def _channel_of_final(item: Item) -> int | None:
    final = item.final if isinstance(item, FirstPassFinal) else item
    return final.channel if isinstance(final, Final) else None


def _within(turn: NodeFinal, readings: Sequence[NodeFinal]) -> list[NodeFinal]:
    return [each for each in readings if turn.samples[0] <= each.samples[0] < turn.samples[1]]


def _is_certain(final: NodeFinal) -> bool:
    return bool(final.text and final.language and not final.language_guessed)


def _earlier(one: NodeFinal | None, other: NodeFinal) -> NodeFinal:
    return one if one and one.samples <= other.samples else other


def _in_place(reading: NodeFinal, place: NodeFinal, reason: str) -> NodeFinal:
    timed_out = place.timed_out if reason == place.reason else None
    return replace(
        reading, channel=place.channel, segment=place.segment, reason=reason, timed_out=timed_out
    )
