"""The one loop that serves a connection, in any dialect and over any transport."""

import asyncio
import contextlib
import traceback
from dataclasses import replace
from typing import Generic, TypeVar

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_common.session.interface import Start, now
from tritone_common.transcript.redaction.runs import CallMemory
from tritone_gateway import logs
from tritone_gateway.cluster.stream import Stream
from tritone_gateway.dialects.interface import (
    Action,
    Authenticate,
    Callback,
    Close,
    Configure,
    End,
    Finalize,
    MessageDialect,
    Post,
    TrackAudio,
)
from tritone_gateway.listeners.frames import Closed, Frames
from tritone_gateway.listeners.pacing import BATCH_FROM_STREAMS, BATCH_SECONDS, CpuBudget
from tritone_gateway.listeners.replies import Replies
from tritone_gateway.listeners.tracks import MAX_SKEW_S, TrackWriter
from tritone_gateway.service import Service

KEY_WAIT_S = 10.0  # for one that follows the handshake

_FIRST_FRAME_S = 1.0

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Connection(Generic[_In, _Out]):
    """One task reads the caller's frames while another relays the open stream's events."""

    def __init__(
        self,
        frames: Frames[_In, _Out],
        dialect: MessageDialect[_In, _Out],
        service: Service,
        key_name: str | None = None,
        awaits_key: bool = False,
    ) -> None:
        """If it `awaits_key`, no stream opens until the dialect has given a valid one."""
        self._frames, self._replies = frames, Replies(frames)
        self._dialect = dialect
        self._service = service
        self._key_name, self._awaits_key = key_name, awaits_key
        self._tasks = asyncio.TaskGroup()
        self._waiting = contextlib.ExitStack()  # while it has no stream
        self._budget = CpuBudget()
        self._memory = CallMemory()  # its streams are the utterances of one call
        self._stream: Stream | None = None
        self._idle_ms = 0  # of that stream
        self._tracks = TrackWriter(AudioFormat())
        self._has_started = asyncio.Event()
        self._ending: asyncio.Task[None] | None = None  # relays a stream that takes no more audio
        self._relay: asyncio.Task[None] | None = None
        self._relayed: Stream | None = None

    async def run(self) -> None:
        try:
            with self._waiting:
                async with self._tasks:
                    if seconds := self._dialect.heartbeat_seconds:
                        self._tasks.create_task(self._beat(seconds))
                    await self._read_to_the_end()
        except* Closed:
            pass
        except* Exception:
            logs.exception("connection failed", dialect=self._dialect.name)
            error = TritoneError("internal", "the gateway failed")
            with contextlib.suppress(Closed):
                await self._replies.send([Post(to_wire(error)), Close.after(error)])
        finally:
            if self._replies.outbox:
                self._replies.outbox.close()

    async def refuse(self, error: TritoneError) -> None:
        with contextlib.suppress(Closed):
            await self._fail(error)

    async def until_abandoned(self, lost: asyncio.Event) -> None:
        """Until the caller is `lost`, and no callback waits for the rest."""
        await lost.wait()
        await self._has_started.wait()  # its first frames may have come with its hang-up
        if self._replies.outbox:
            await asyncio.Future()

    async def _read_to_the_end(self) -> None:
        try:
            await self._read()
        except Closed:
            if self._replies.outbox:  # which still gets the last words
                if self._stream:
                    await self._obey(End())
                await self._until_ended()
            raise

    async def _beat(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self._replies.send(
                self._dialect.heartbeat(self._relayed.duration if self._relayed else 0)
            )

    async def _read(self) -> None:
        try:
            await self._take_frames()
        except TritoneError as error:
            if self._stream:
                await self._tracks.flush()
                self._stream.end(error)  # what was said before the mistake is not lost
                while True:
                    with contextlib.suppress(TritoneError):
                        await self._frames.receive()
            await self._until_ended()
            await self._fail(error)

    async def _take_frames(self) -> None:
        try:
            await self._take_place()
            for command in self._dialect.greet():
                await self._obey(command)
            if self._awaits_key:
                await self._take_frames_until_key()
            while True:
                await self._take(await self._receive())
        except (TritoneError, Closed, asyncio.CancelledError) as error:
            # Tasks keep these in reference cycles, and with them a frame of up to 32 MiB.
            error.__context__ = None
            traceback.clear_frames(error.__traceback__)
            raise

    async def _receive(self) -> _In:
        if self._stream and self._tracks.is_waiting:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MAX_SKEW_S):
                    return await self._frames.receive(self._may_wait)
            await self._tracks.flush()  # or `idle_ms` would cut its last word in two
        return await self._frames.receive(self._may_wait)

    async def _take_frames_until_key(self) -> None:
        deadline = now() + KEY_WAIT_S
        while self._awaits_key and now() < deadline:
            try:
                frame = await asyncio.wait_for(self._frames.receive(), deadline - now())
            except TimeoutError:
                break
            await self._take(frame)
        self._authenticate(None)
        if not self._has_started.is_set():  # only now, so that a callback hears of a full key
            self._waiting.enter_context(self._service.waiting(self._key_name))

    def _authenticate(self, key: str | None) -> None:
        if self._awaits_key:
            self._key_name = self._service.check_key(key)
            self._awaits_key = False

    @property
    def _may_wait(self) -> bool:
        """A busy worker's streams take their audio together, and so ask the node together."""
        is_busy = self._service.open_streams >= BATCH_FROM_STREAMS
        could_seem_idle = 0 < self._idle_ms < 4_000 * BATCH_SECONDS
        return bool(self._stream) and is_busy and not could_seem_idle

    async def _take_place(self) -> None:
        try:
            self._waiting.enter_context(self._service.waiting(self._key_name))
        except TritoneError:
            # Clients send their first frame before they read, and would see only a closed socket.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_FRAME_S):
                    await self._frames.receive()
            raise

    async def _take(self, frame: _In) -> None:
        if self._ending:
            await self._until_ended()
        if isinstance(frame, bytes):
            for command in self._dialect.decode(frame):
                await self._obey(command)
        else:
            for command in self._budget.charge(self._dialect.decode(frame)):
                await self._obey(command)
            await self._budget.repay()

    async def _obey(self, command: Action | _Out | Post | Close) -> None:
        if self._ending:
            await self._until_ended()
        if isinstance(command, bytes):
            assert self._stream, "a dialect must give Start first"
            await self._stream.write(command)
        elif isinstance(command, TrackAudio):
            assert self._stream, "a dialect must give Start first"
            await self._tracks.write(self._stream, command)
        elif isinstance(command, Authenticate):
            self._authenticate(command.key)
        elif isinstance(command, Callback):
            assert not self._replies.outbox, "a connection has one callback"
            self._authenticate(None)
            self._replies.outbox = self._service.open_callback(command, self._key_name)
        elif isinstance(command, Finalize | Configure | End):
            assert self._stream, "a dialect must give Start first"
            await self._tracks.flush()
            if isinstance(command, Finalize):
                await self._stream.finalize(command.id)
            elif isinstance(command, Configure):
                self._idle_ms = command.options.idle_ms
                await self._stream.configure(command.options)
            else:
                self._stream.end()
                self._stream, self._ending = None, self._relay
        elif isinstance(command, Start):
            assert not self._stream, "a dialect must give End before another Start"
            self._authenticate(None)
            self._has_started.set()
            self._tracks = TrackWriter(command.audio)
            opened: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
            start = replace(command, memory=self._memory)
            self._relay = self._tasks.create_task(self._transcribe(start, opened))
            self._stream, self._idle_ms = await opened, start.options.idle_ms
        else:
            await self._replies.send([command])

    async def _until_ended(self) -> None:
        if self._ending:
            await self._ending
            self._ending = None

    async def _transcribe(self, start: Start, opened: asyncio.Future[Stream]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._waiting.close()  # the stream takes its place
                stream, ready = await stack.enter_async_context(
                    self._service.open(start, self._dialect.name, self._key_name)
                )
                opened.set_result(stream)
                self._relayed = stream
                if self._replies.outbox:
                    self._replies.outbox.tag = self._replies.outbox.tag or stream.id
                async for event in stream.reports(ready):
                    await self._replies.send(self._dialect.encode(event))
                self._waiting.enter_context(self._service.waiting(self._key_name))
            except TritoneError as error:
                await self._fail(error)
            finally:
                self._relayed = None

    async def _fail(self, error: TritoneError) -> None:
        await self._replies.send([*self._dialect.encode(error), Close.after(error)])
