"""Bytes in, events out, whatever carries the bytes and whichever nodes do the work."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from dataclasses import asdict, replace

import msgspec

from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.decoder import read_clip
from tritone_common.process.tasks import together
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Finalized, Ready
from tritone_common.protocol.node_protocol import Window
from tritone_common.protocol.options import Options, Scope
from tritone_common.session.interface import Cut, Nodes, Progress, Report, Start
from tritone_common.session.onsets import Onsets
from tritone_common.session.post_processing import PostProcessing, learn_voices
from tritone_common.session.pump import Pump
from tritone_common.session.second_pass import SecondPass
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.turn_events import TurnEvents

LONGEST_CLIP_SECONDS = 30  # of a known speaker

_MOST_WAITING_EVENTS = 8
_KEPT_OPTIONS = ("speakers", "min_speakers", "max_speakers", "redact", "replace", "gateway_key")


class Session:
    """One task writes to it and another reads `events`. Only `open` and `events` raise."""

    def __init__(self, start: Start, nodes: Nodes, id: str | None = None) -> None:
        self.id = id or new_id()
        self._start, self._nodes = start, nodes
        self._post_processing: PostProcessing | None = None
        is_in_order = start.options.needs_postprocessing or start.options.eager_ms
        overtake = start.partials_overtake and not is_in_order
        self._second_pass = SecondPass(nodes, self._finish, overtake, start.audio.split_channels)
        self.pump = Pump(
            replace(start, options=self._for_nodes(start.options)), nodes, self._second_pass.put
        )
        self._outbox: asyncio.Queue[tuple[Report | Exception, float | None]] = asyncio.Queue(
            _MOST_WAITING_EVENTS
        )
        self._turn_events = TurnEvents()
        self._onsets: Onsets | None = None
        self._work: asyncio.Task[None] | None = None
        self._ended = False
        self._ending_error: TritoneError | None = None

    @property
    def duration(self) -> float:
        return round(self.pump.samples / SAMPLE_RATE, 3)

    @property
    def can_hand_over(self) -> bool:
        """Whether its caller could go on in a new stream from here, and lose no mask by that."""
        return not self._post_processing or self._post_processing.can_hand_over(self.duration)

    async def open(self) -> Ready:
        start, result = self._start, await self.pump.open()
        assert result.node is not msgspec.UNSET
        self.node = result.node  # its models stay the stream's through any failover
        settings = asdict(start.audio) | start.options.as_dict(Scope.STREAM)
        settings |= result.settings or {}
        unsupported = result.unsupported or []
        if result.node.final_model and self._nodes.runs_second_pass:
            settings["model"] = result.node.final_model
            unsupported = result.node.final_unsupported
        elif result.node.final_model:
            unsupported = [*unsupported, "final_model"]
        # A node may mask for everyone, but it sees only one channel of one stream.
        redact = tuple(dict.fromkeys([*start.options.redact, *settings["redact"]]))
        options = msgspec.structs.replace(start.options, redact=redact)
        if options.needs_postprocessing:
            known = [] if "speakers" in unsupported else await self._known_voices()
            self._post_processing = PostProcessing(
                Postprocessor(options, known, start.memory, start.on_masked),
                options,
                result.node.lead_in_seconds,
                lambda: self.pump.channels,
                self._emit,
            )
        if start.options.speech_events and start.options.vad and not start.options.recording:
            told_until = self._turn_events.told_until
            self._onsets = Onsets(start, self._nodes.transport, self._emit, told_until)
        self._work = asyncio.create_task(self._run())
        if unspellable := tuple(result.unspellable_hotwords or ()):
            unsupported = list(dict.fromkeys([*unsupported, "hotwords"]))
        return Ready(self.id, settings, tuple(unsupported), unspellable or None)

    async def write(self, audio: bytes) -> None:
        """Waits while the backlog is full. Audio after the end is dropped."""
        if audio and not self._ended:
            if self._onsets:
                await self._onsets.write(audio)
            await self.pump.write(audio)

    async def finalize(self, id: str | int | None = None) -> None:
        if not self._ended:
            await self._cut(Finalized(id), None)

    async def configure(self, options: Options) -> None:
        """Close the open segment, and hear the audio after it with these options.

        Speakers, redaction and replacements stay as they were at the start.
        """
        if not self._ended:
            if self._post_processing:
                self._post_processing.configure(options)
            await self._cut(None, self._for_nodes(options))

    def end(self, error: TritoneError | None = None) -> None:
        """No more audio. The remaining finals follow, and then Done or else `error`."""
        if not self._ended:
            self._ended, self._ending_error = True, error
            self.pump.end()

    def fail(self, error: TritoneError) -> None:
        """End at once, without the finals that are still to come."""
        self.close()
        while not self._outbox.empty():
            self._outbox.get_nowait()
        self._outbox.put_nowait((error, None))

    async def events(self) -> AsyncIterator[tuple[Report, float | None]]:
        """Up to Done, unless an error is raised. Each has the time at which it became due."""
        while True:
            event, due = await self._outbox.get()
            if isinstance(event, Exception):
                raise event
            yield event, due
            if isinstance(event, Done):
                return

    def close(self) -> asyncio.Future[list[None]]:
        """Stop all work. The result may be awaited, until the nodes' slots are free."""
        self._ended = True
        if self._work and self._work is not asyncio.current_task():
            self._work.cancel()
        return asyncio.gather(*self.pump.release(), *(self._onsets.close() if self._onsets else ()))

    async def _known_voices(self) -> list[list[Window]]:
        clips = [await read_clip(each, LONGEST_CLIP_SECONDS) for each in self._start.known_speakers]
        return await learn_voices(clips, self._start.options.language, self._nodes)

    async def _cut(self, answer: Finalized | None, options: Options | None) -> None:
        if self._onsets:
            await self._onsets.cut(options)
        await self.pump.cut("finalize", answer, options)

    def _for_nodes(self, options: Options) -> Options:
        first = self._start.options
        kept = {name: getattr(first, name) for name in _KEPT_OPTIONS}
        is_ours = first.needs_postprocessing or options.itn or options.eager_ms is not None
        language = options.language or first.language
        return msgspec.structs.replace(options, postprocess=not is_ours, language=language, **kept)

    async def _run(self) -> None:
        try:
            try:
                await together(self._feed(), self._second_pass.run())
            except TritoneError:
                await self._flush(is_complete=False)  # the finals that were held back are not lost
                raise
            await self._flush(is_complete=True)
            # Only now, since a draining node stays for the second pass while its slots are held.
            await asyncio.shield(self.close())
            await self._outbox.put((self._ending_error or Done(self.duration), None))
        except Exception as error:
            await self._outbox.put((error, None))

    async def _feed(self) -> None:
        fault = await self.pump.run()
        self._ending_error = self._ending_error or fault
        await self._second_pass.end()

    async def _finish(self, event: Report, due: float | None) -> None:
        if self._post_processing:
            await self._post_processing.put(event, due)
        elif not isinstance(event, Cut):
            await self._emit(event, due)

    async def _flush(self, is_complete: bool) -> None:
        if self._post_processing:
            await self._post_processing.flush(is_complete)

    async def _emit(self, event: Report, due: float | None) -> None:
        if self._start.progress or not isinstance(event, Progress):
            for checked in self._turn_events.check(event):
                await self._outbox.put((checked, due))


def new_id() -> str:
    return secrets.token_hex(8)
