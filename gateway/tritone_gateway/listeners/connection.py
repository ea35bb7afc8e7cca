"""The one loop that serves a connection, in any dialect and over any transport."""

import asyncio
import contextlib
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from tritone_common.protocol.errors import TritoneError
from tritone_common.session.interface import Start
from tritone_common.transcript.redaction.runs import CallMemory
from tritone_gateway import logs
from tritone_gateway.cluster.stream import Stream
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Configure,
    Dialect,
    End,
    Finalize,
    Reply,
)
from tritone_gateway.listeners.pacing import CpuBudget
from tritone_gateway.service import Service

_FIRST_FRAME_S = 1.0

# Answers with the seconds for which more audio may wait, or with None to leave this to `receive`.
AudioTaker = Callable[[bytes], float | None]


class Closed(Exception):
    """One side has closed the connection."""


class Frames(Protocol):
    """A transport. Both methods raise Closed once the caller has gone."""

    async def receive(self, taker: AudioTaker | None) -> bytes | str:
        """While it waits, it may offer `taker` the next binary frames, joined."""

    async def send(self, reply: Reply) -> None: ...


class Connection:
    """One task reads the caller's frames while another relays the open stream's events."""

    def __init__(
        self, frames: Frames, dialect: Dialect, service: Service, key_name: str | None = None
    ) -> None:
        self._frames = frames
        self._dialect = dialect
        self._service = service
        self._key_name = key_name
        self._tasks = asyncio.TaskGroup()
        self._waiting = contextlib.ExitStack()  # while it has no stream
        self._budget = CpuBudget()
        self._memory = CallMemory()  # its streams are the utterances of one call
        self._stream: Stream | None = None
        self._ending: asyncio.Task[None] | None = None  # relays a stream that takes no more audio
        self._relay: asyncio.Task[None] | None = None

    async def run(self) -> None:
        try:
            with self._waiting:
                async with self._tasks:
                    await self._read()
        except* Closed:
            pass
        except* Exception:
            logs.exception("connection failed", dialect=self._dialect.name)
            with contextlib.suppress(Closed):
                await self._frames.send(Close.after(TritoneError("internal", "the gateway failed")))

    async def _read(self) -> None:
        try:
            await self._take_frames()
        except TritoneError as error:
            if self._stream:
                self._stream.end(error)  # what was said before the mistake is not lost
                while True:
                    with contextlib.suppress(TritoneError):
                        await self._frames.receive(None)
            await self._until_ended()
            await self._fail(error)

    async def _take_frames(self) -> None:
        try:
            await self._take_place()
            for command in self._dialect.greet():
                await self._obey(command)
            while True:
                taker = self._take_audio if self._stream and self._dialect.streams_audio else None
                await self._take(await self._frames.receive(taker))
        except (TritoneError, Closed, asyncio.CancelledError) as error:
            # Tasks keep these in reference cycles, and with them a frame of up to 32 MiB.
            error.__context__ = None
            traceback.clear_frames(error.__traceback__)
            raise

    async def _take_place(self) -> None:
        try:
            self._waiting.enter_context(self._service.waiting(self._key_name))
        except TritoneError:
            # Clients send their first frame before they read, and would see only a closed socket.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_FRAME_S):
                    await self._frames.receive(None)
            raise

    async def _take(self, frame: bytes | str) -> None:
        if self._ending:
            await self._until_ended()
        commands = self._dialect.decode(frame)
        for command in commands if isinstance(frame, bytes) else self._budget.charge(commands):
            await self._obey(command)
        if isinstance(frame, str):
            await self._budget.repay()

    def _take_audio(self, frame: bytes) -> float | None:
        if not (self._stream and self._stream.takes_at_once):
            return None
        for audio in self._dialect.decode(frame):
            assert isinstance(audio, bytes), "this dialect said that it streams audio"
            self._stream.pump.put(audio)
        return self._stream.pump.patience

    async def _obey(self, command: Command) -> None:
        if self._ending:
            await self._until_ended()
        if isinstance(command, bytes | Finalize | Configure | End):
            assert self._stream, "a dialect must give Start first"
            if isinstance(command, bytes):
                await self._stream.write(command)
            elif isinstance(command, Finalize):
                await self._stream.finalize(command.id)
            elif isinstance(command, Configure):
                await self._stream.configure(command.options)
            else:
                self._stream.end()
                self._stream, self._ending = None, self._relay
        elif isinstance(command, Start):
            assert not self._stream, "a dialect must give End before another Start"
            opened: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
            start = replace(command, memory=self._memory)
            self._relay = self._tasks.create_task(self._transcribe(start, opened))
            self._stream = await opened
        else:
            await self._send([command])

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
                async for event in stream.reports(ready):
                    await self._send(self._dialect.encode(event))
                self._waiting.enter_context(self._service.waiting(self._key_name))
            except TritoneError as error:
                await self._fail(error)

    async def _fail(self, error: TritoneError) -> None:
        await self._send([*self._dialect.encode(error), Close.after(error)])

    async def _send(self, replies: Iterable[Reply]) -> None:
        for reply in replies:
            await self._frames.send(reply)
            if isinstance(reply, Close):
                raise Closed
