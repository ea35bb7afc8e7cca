"""The transcription of one stream, whatever carries it: bytes in, events out."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tritone_common.audio import SAMPLE_RATE, AudioError, Decoder, Piece, Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Done, Event, Final, Finalized, Partial, Ready
from tritone_common.session.replay_buffer import MAX_REQUEST_SAMPLES
from tritone_gateway import logs, metrics
from tritone_gateway.cluster.load import RealtimeBudget
from tritone_gateway.cluster.routing import Cluster
from tritone_gateway.dialects.interface import Progress, Report, Start
from tritone_gateway.session.channel import Track
from tritone_gateway.session.second_pass import FirstPassFinal, SecondPass

_GATHER_S = 1.0  # the longest that audio waits for more
_KEEP_ALIVE_S = 20.0  # a node drops a sequence after 60 s without a request
_FINALIZE_COST_S = 0.25  # counted as audio, so that a flood of them gives way to live streams
_MOST_WAITING_EVENTS = 8  # each may hold a segment's audio
_PRIVATE_SETTINGS = ("recognize", "resume")


@dataclass(frozen=True)
class _Cut:
    """A point in the audio at which the open segment closes."""

    reason: str
    answer: Finalized | None = None
    made: float = field(default_factory=time.monotonic)


class Stream:
    """One task writes to it and another reads `events`. Only `open` and `events` raise."""

    def __init__(self, start: Start, cluster: Cluster) -> None:
        self.id = secrets.token_hex(8)
        self.outcome = "dropped"  # or "done", or an error's code
        self._start = start
        self._cluster = cluster
        self._decoder = Decoder(start.audio, whole_file=start.whole_file)
        self._second_pass = SecondPass(cluster, start.options)
        self._tracks: list[Track] = []
        self._pump: asyncio.Task[None] | None = None
        self._pace = RealtimeBudget(time.monotonic())
        self._samples = 0
        self._ended = False
        self._ending_error: TritoneError | None = None
        self._written: float | None = None  # when audio last came, if any has since the last cut
        self._asked = time.monotonic()
        self._due: float | None = None  # when the live audio now being heard had all come
        self._outbox: asyncio.Queue[tuple[Report | FirstPassFinal, float | None]] = asyncio.Queue(
            _MOST_WAITING_EVENTS
        )

    @property
    def duration(self) -> float:
        return round(self._samples / SAMPLE_RATE, 3)

    @property
    def live_backlog(self) -> float:
        return 0.0 if self._in_background else self._decoder.buffered / SAMPLE_RATE

    @property
    def _in_background(self) -> bool:
        return self._start.recording or self._pace.ahead

    async def open(self) -> None:
        start = self._start
        result = await self._add_track().open(start.recording)
        await self._open_tracks(self._decoder.channels or 1 if start.audio.split_channels else 1)
        settings = {**asdict(start.audio), **result.settings, "idle_ms": start.idle_ms}
        settings = {name: settings[name] for name in settings if name not in _PRIVATE_SETTINGS}
        unsupported = result.unsupported
        if result.node["final_model"] is not None:
            unsupported = result.node["final_unsupported"]
        await self._emit(Ready(self.id, settings, tuple(unsupported)))
        self._pump = asyncio.create_task(self._run())

    async def write(self, audio: bytes) -> None:
        """Waits while the backlog is full. Audio after the end is dropped."""
        if audio and not self._ended:
            self._written = None  # the time for which we keep the caller waiting is not idle
            await self._decoder.write(audio)
            self._written = time.monotonic()

    async def finalize(self, id: str | int | None = None) -> None:
        await self._cut(_Cut("finalize", Finalized(id)))

    def end(self, error: TritoneError | None = None) -> None:
        """No more audio. The remaining finals follow, and then Done or else `error`."""
        if not self._ended:
            self._ended, self._ending_error = True, error
            self._decoder.end()

    def fail(self, error: TritoneError) -> None:
        """End at once, without the finals that are still to come."""
        self.close()
        while not self._outbox.empty():
            self._outbox.get_nowait()
        self._outbox.put_nowait((error, None))

    async def events(self) -> AsyncIterator[Event | Progress]:
        """From Ready to Done, unless a TritoneError is raised."""
        try:
            while self.outcome != "done":
                event, due = await self._outbox.get()
                if isinstance(event, TritoneError):
                    raise event
                if isinstance(event, FirstPassFinal):
                    event = await self._second_pass.reread(event, live=due is not None)
                self._outbox.task_done()
                if isinstance(event, Done):
                    self.outcome = "done"
                elif due is not None and isinstance(event, Partial | Final):
                    final = isinstance(event, Final)
                    latency = metrics.FINAL_LATENCY if final else metrics.PARTIAL_LATENCY
                    latency.observe(time.monotonic() - due)
                yield event
        except TritoneError as error:
            self.outcome = error.code
            raise

    def close(self) -> None:
        self._ended = True
        if self._pump:
            self._pump.cancel()
        self._decoder.close()
        for track in self._tracks:
            track.release()

    async def _run(self) -> None:
        try:
            await self._feed_tracks()
            await (
                self._outbox.join()
            )  # a draining node stays for the second pass while slots are held
            for track in self._tracks:
                await track.finish(self.duration)
            await self._emit(self._ending_error or Done(self.duration))
        except TritoneError as error:
            await self._emit(error)
        except Exception:
            logs.exception("stream failed", stream=self.id)
            await self._emit(TritoneError("internal", f"stream {self.id} failed in the gateway"))

    async def _feed_tracks(self) -> None:
        """Keep one request in flight. What arrives meanwhile waits in the decoder for the next."""
        while True:
            wanted = min(MAX_REQUEST_SAMPLES, *(track.next_samples for track in self._tracks))
            await self._gather(wanted)
            waited = max(0, self._decoder.buffered - wanted) / SAMPLE_RATE
            try:
                piece = self._decoder.take(MAX_REQUEST_SAMPLES)
            except AudioError as error:
                self._ending_error = self._ending_error or TritoneError(error.code, str(error))
                self._ended = True
                piece = Piece(_no_audio(), None, True)
            if piece.samples.size or piece.tag or piece.last or self._must_ask():
                await self._hear(piece, waited)
            if piece.last:
                return

    async def _gather(self, wanted: int) -> None:
        """Wait for enough audio, or for as long as anything else can wait."""
        waits = [_GATHER_S, *(track.poll_interval for track in self._tracks if track.pending)]
        if idle_s := self._start.idle_ms / 1000:
            waits.append(max(idle_s, 0.1) if self._written is None else idle_s - self._quiet_for())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(waits)):
                await self._decoder.wait(wanted)
                return
        if idle_s and self._quiet_for() >= idle_s:
            await self._cut(_Cut("idle"))

    async def _hear(self, piece: Piece, waited: float) -> None:
        cut = piece.tag if isinstance(piece.tag, _Cut) else None
        count = piece.samples.shape[1]
        self._asked = now = time.monotonic()
        self._pace.spend(count / SAMPLE_RATE + (_FINALIZE_COST_S if cut else 0), now)
        background = self._in_background
        self._due = None if background else min(now - waited, cut.made if cut else now)
        closes = cut.reason if cut else "end" if piece.last else None

        await self._open_tracks(len(piece.samples))
        rows = piece.samples if count else [piece.samples[0]] * len(self._tracks)
        steps = [
            track.advance(samples, closes, background)
            for track, samples in zip(self._tracks, rows, strict=True)
        ]
        await (steps[0] if len(steps) == 1 else _together(steps))
        self._samples += count
        metrics.AUDIO.inc(piece.samples.size / SAMPLE_RATE)
        if cut and cut.answer:
            await self._emit(cut.answer)

    async def _cut(self, cut: _Cut) -> None:
        if not self._ended:
            self._written = None
            await self._decoder.flush(cut)

    def _quiet_for(self) -> float:
        return 0.0 if self._written is None else time.monotonic() - self._written

    def _must_ask(self) -> bool:
        overdue = time.monotonic() - self._asked > _KEEP_ALIVE_S
        return overdue or any(track.pending for track in self._tracks)

    def _add_track(self) -> Track:
        channel = len(self._tracks)
        self._tracks.append(Track(self.id, channel, self._start.options, self._cluster, self._emit))
        return self._tracks[-1]

    async def _open_tracks(self, count: int) -> None:
        while len(self._tracks) < count:
            await self._add_track().open(self._start.recording)

    async def _emit(self, event: Report | FirstPassFinal) -> None:
        if self._start.progress or not isinstance(event, Progress):
            await self._outbox.put((event, self._due))


def _no_audio() -> Samples:
    return np.zeros((1, 0), np.float32)


async def _together(steps: list[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            for step in steps:
                tasks.create_task(step)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
