"""A WebSocket's messages, from `websockets`' sans-I/O protocol on an asyncio transport."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import OPEN
from websockets.server import ServerProtocol

from tritone_common.protocol.errors import TritoneError
from tritone_gateway.dialects.interface import MAX_TEXT_CHARACTERS, Close
from tritone_gateway.listeners.frames import MAX_AUDIO_FRAME_BYTES, Closed
from tritone_gateway.listeners.pacing import Batch, RateLimit
from tritone_gateway.listeners.peer import Peer

MAX_FRAGMENTS = 32_768  # of a message

_FRAMES_A_SECOND, _FRAMES_AT_ONCE = 10_000, 100  # more must wait
_EMPTY_A_SECOND, _EMPTY_AT_ONCE = 1_000, 5_000  # control frames and tiny fragments; more are fatal
_TINY_BYTES = 126
_STEP_BYTES = 4_096  # parsed in one go, since one read can hold 40,000 frames
_QUEUE_BYTES, _MESSAGE_BYTES = 16_384, 128  # the latter is what even an empty one counts as
_MAX_REASON_BYTES = 123  # what a close frame holds
_DATA = (Opcode.BINARY, Opcode.TEXT, Opcode.CONT)


class WebSocketFrames(asyncio.Protocol):
    """It reads on until its queue of messages is full, and then TCP holds the sender back.

    What a caller sent before it hung up can still be received, until `discard`.
    """

    def __init__(
        self,
        peer: Peer,
        timeout: float,
        batch: Batch,
        on_request: Callable[["WebSocketFrames", Request], None],
    ) -> None:
        """`on_request` must call `accept` or `refuse`."""
        self.lost = asyncio.Event()
        self.longest_text = MAX_TEXT_CHARACTERS
        self._peer, self._timeout, self._on_request = peer, timeout, on_request
        self._loop = asyncio.get_running_loop()
        # Below this size, the dialect can word the refusal.
        self._protocol = ServerProtocol(max_size=2 * MAX_AUDIO_FRAME_BYTES)
        self._takes_messages = False
        self._unparsed = bytearray()
        self._fragments: list[Frame] = []
        self._messages: deque[bytes | str] = deque()
        self._queued = 0  # bytes
        self._batch, self._may_wait = batch, False  # the latter while `receive` waits
        self._last_size = 0  # of a read
        self._arrival: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._unpaced = 0  # frames
        self._rate = RateLimit(_FRAMES_A_SECOND, _FRAMES_AT_ONCE)
        self._empty_rate = RateLimit(_EMPTY_A_SECOND, _EMPTY_AT_ONCE)
        self._next_ping = self._loop.call_later(timeout / 2, self._ping)

    def accept(self, request: Request, subprotocol: str | None) -> bool:
        """False if the handshake was faulty, which the caller has then been told."""
        response = self._protocol.accept(request)
        if subprotocol and response.status_code == 101:
            response.headers["Sec-WebSocket-Protocol"] = subprotocol
        self._protocol.send_response(response)
        # Any byte is a sign of life: a fast sender's pongs wait behind its audio.
        self._peer.expect(0.5 / self._timeout)
        self._takes_messages = response.status_code == 101
        return self._takes_messages

    def refuse(self, status: int, json: str) -> None:
        response: Response = self._protocol.reject(status, json)
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "application/json"
        self._protocol.send_response(response)

    def limit_messages(self, size: int) -> None:
        self._protocol.max_message_size = size

    async def receive(self, may_wait: bool = False) -> bytes | str:
        if self._unpaced >= _FRAMES_AT_ONCE:
            frames, self._unpaced = self._unpaced, 0
            await asyncio.sleep(self._rate.spend(frames))
        while not self._has_message():
            if self.lost.is_set():
                raise Closed
            self._arrival, self._may_wait = self._loop.create_future(), may_wait
            try:
                await self._arrival
            finally:
                self._may_wait = False
        message = self._messages.popleft()
        self._queued -= len(message) + _MESSAGE_BYTES
        if self._unparsed:
            self._parse()
        if isinstance(message, bytes):
            if len(message) > MAX_AUDIO_FRAME_BYTES:
                raise TritoneError("too_large", "a binary frame may hold at most 16 MiB")
        elif len(message) > self.longest_text:
            most = self.longest_text >> 20
            raise TritoneError("too_large", f"a text frame may hold at most {most} MiB")
        return message

    async def send(self, reply: str | Close) -> None:
        await self._writable.wait()
        if self._protocol.state is not OPEN or self.lost.is_set():
            raise Closed
        if isinstance(reply, Close):
            reason = reply.reason.encode(errors="replace")[:_MAX_REASON_BYTES]
            self._protocol.send_close(reply.code, reason.decode(errors="ignore"))
            self._peer.expect(math.inf)
            self.discard()  # the caller's close frame is behind them
            self._parse()
        else:
            self._protocol.send_text(reply.encode())
        self._flush()

    def discard(self) -> None:
        """No more messages will be received."""
        self._takes_messages, self._queued = False, 0
        self._messages.clear()
        self._fragments.clear()
        if self.lost.is_set():  # the protocol is in a reference cycle, and may hold 32 MiB
            self._protocol.fail(CloseCode.ABNORMAL_CLOSURE)
            self._protocol.parser_exc = None
            self._unparsed.clear()

    def shutdown(self) -> None:
        self._fail(CloseCode.SERVICE_RESTART)
        self._flush()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        # Reads of one size are a steady stream's audio. Anything else may be urgent.
        is_steady, self._last_size = len(data) == self._last_size, len(data)
        if is_steady and self._may_wait and len(self._unparsed) < _QUEUE_BYTES:
            self._batch.add(self._wake)
        else:
            self._parse()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_ping.cancel()
        self._end()
        if not self._takes_messages:
            self.discard()

    def _has_message(self) -> bool:
        if self._unparsed and not self._messages:
            self._parse()
        return bool(self._messages)

    def _parse(self) -> None:
        while self._unparsed and self._queued < _QUEUE_BYTES:
            self._protocol.receive_data(self._unparsed[:_STEP_BYTES])
            del self._unparsed[:_STEP_BYTES]
            for event in self._protocol.events_received():
                if isinstance(event, Request):
                    self._on_request(self, event)
                elif isinstance(event, Frame) and self._takes_messages:
                    self._take(event)
        if self.lost.is_set():
            return
        self._flush()
        if self._unparsed:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _take(self, frame: Frame) -> None:
        self._unpaced += 1
        is_data = frame.opcode in _DATA
        is_empty = not is_data or (not frame.fin and len(frame.data) < _TINY_BYTES)
        if is_empty and self._empty_rate.spend(1):
            reason = "too many control frames or tiny fragments"
            self._fail(CloseCode.POLICY_VIOLATION, reason)
        elif is_data:
            self._fragments.append(frame)
            if len(self._fragments) > MAX_FRAGMENTS:
                reason = f"a message may have at most {MAX_FRAGMENTS:,} fragments"
                self._fail(CloseCode.MESSAGE_TOO_BIG, reason)
            elif frame.fin:
                self._assemble()

    def _assemble(self) -> None:
        fragments, self._fragments = self._fragments, []
        data = b"".join([each.data for each in fragments])
        try:
            message = data.decode() if fragments[0].opcode is Opcode.TEXT else data
        except UnicodeDecodeError:
            self._fail(CloseCode.INVALID_DATA, "a text frame must be UTF-8")
            return
        self._messages.append(message)
        self._queued += len(message) + _MESSAGE_BYTES
        if (
            self._may_wait
            and isinstance(message, bytes)
            and message
            and self._queued < _QUEUE_BYTES
        ):
            self._batch.add(self._wake)
        else:
            self._wake()

    def _fail(self, code: CloseCode, reason: str = "") -> None:
        self._takes_messages = False
        self._protocol.fail(code, reason)

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            if self._transport.is_closing():
                return
            if data:
                self._transport.write(data)
            else:  # the protocol's sign that the connection is over
                self._transport.close()
                self._end()

    def _ping(self) -> None:
        if self._protocol.state is OPEN:
            self._protocol.send_ping(b"")
            self._flush()
            self._next_ping = self._loop.call_later(self._timeout / 2, self._ping)

    def _end(self) -> None:
        self.lost.set()
        self._writable.set()
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
