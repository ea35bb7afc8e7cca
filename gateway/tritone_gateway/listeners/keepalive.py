"""Drops peers that have died, have stopped reading or only trickle.

uvicorn's own ping timeout would drop a fast sender too: its pongs wait behind audio that we
are not reading yet. So uvicorn only pings, and any bytes at all count as a sign of life.
"""

import asyncio
from abc import ABC, abstractmethod
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from tritone_gateway.listeners.audio_shortcut import AudioShortcut

_MOST_UNSENT_BYTES = 8 << 20  # events wait for room, but pongs would pile up
_SCRAPS_A_SECOND, _SCRAPS_AHEAD_S = 1_000, 5
_SLOWEST_UPLOAD = 256  # bytes a second, which is a third of the thriftiest speech codec's


class Peer(asyncio.Protocol, ABC):
    """An HTTP connection, as the listener sees it."""

    @property
    @abstractmethod
    def has_asked(self) -> bool:
        """Whether the head of its first request has come."""

    @abstractmethod
    async def until_first_request(self) -> None:
        """Or until it is closed."""

    @abstractmethod
    def drop(self) -> None: ...


def watchful_protocols(timeout: float) -> tuple[type[asyncio.Protocol], type[asyncio.Protocol]]:
    """uvicorn's HTTP and WebSocket protocols, with `timeout` seconds of patience."""

    class Watchful(asyncio.Protocol):
        _heard = 0  # bytes since the last check
        _owed = 0
        _stalled: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._peer: asyncio.Transport = transport
            self._check_pulse()

        def data_received(self, data: bytes) -> None:
            self._heard += len(data)
            super().data_received(data)

        def pause_writing(self) -> None:
            self._stalled = asyncio.get_running_loop().call_later(timeout, self._peer.abort)
            super().pause_writing()

        def resume_writing(self) -> None:
            if self._stalled:
                self._stalled.cancel()
            super().resume_writing()

        def connection_lost(self, exc: Exception | None) -> None:
            self._pulse.cancel()
            super().connection_lost(exc)

        def _expects_bytes(self) -> bool:
            return self._peer.is_closing() or self._peer.is_reading()

        def _is_overdue(self) -> bool:
            return self._heard < self._owed

        def _expect(self) -> int:
            """The bytes that must come before the next check."""
            return int(self._expects_bytes())

        def _check_pulse(self) -> None:
            if self._expects_bytes() and self._is_overdue():
                self._peer.abort()
            else:
                self._heard, self._owed = 0, self._expect()
                self._pulse = asyncio.get_running_loop().call_later(timeout, self._check_pulse)

    class Http(Watchful, H11Protocol, Peer):
        _stage: object = None  # which request it was at, and how far, at the last check

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            self._asked = asyncio.Event()

        @property
        def has_asked(self) -> bool:
            return self._asked.is_set()

        async def until_first_request(self) -> None:
            await self._asked.wait()

        def drop(self) -> None:
            if self.transport:
                self.transport.abort()

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self.cycle:
                self._asked.set()

        def connection_lost(self, exc: Exception | None) -> None:
            self._asked.set()
            super().connection_lost(exc)

        def handle_websocket_upgrade(self, event: h11.Request) -> None:
            self._asked.set()
            self._pulse.cancel()
            super().handle_websocket_upgrade(event)

        def _is_overdue(self) -> bool:
            """A request's head must be whole by the next check, however it trickles in."""
            is_head = self.conn.their_state is h11.IDLE
            is_unmoved = self._stage == (self.cycle, self.conn.their_state)
            return is_unmoved and (is_head or super()._is_overdue())

        def _expect(self) -> int:
            self._stage = self.cycle, self.conn.their_state
            return super()._expect() * round(_SLOWEST_UPLOAD * timeout)

        def _expects_bytes(self) -> bool:
            return self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and super()._expects_bytes()

    class WebSocket(Watchful, WebSocketsSansIOProtocol):
        _shortcut: AudioShortcut | None = None
        _scraps_paid_until = 0.0

        def connection_made(self, transport: Any) -> None:
            self._lost = self.app_state["lost"] = asyncio.Event()
            super().connection_made(transport)

        def connection_lost(self, exc: Exception | None) -> None:
            self._lost.set()
            # This object and its parser are in reference cycles, and a frame may hold 32 MiB.
            self.conn.parser.close()
            self.conn.reader.discard()
            self.conn.parser_exc, self.frames = None, []
            while self.handshake_complete and not self.queue.empty():
                self.queue.get_nowait()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            if not self._shortcut:  # uvicorn begins by giving it the head of the request
                self._shortcut = self.app_state["shortcut"] = AudioShortcut()
            elif not (data := self._shortcut.sift(data)):
                self._heard += 1
                if rest := self._shortcut.rest(self.loop.time(), len(self.connections)):
                    self._peer.pause_reading()
                    self.loop.call_later(rest, self._end_rest)
                return
            elif self._shortcut.scraps and self._is_flooded(self._shortcut):
                self.conn.fail(1008, "too many control frames or tiny fragments")
                self.handle_parser_exception()
                return
            super().data_received(data)
            if self._stalled and self._peer.get_write_buffer_size() > _MOST_UNSENT_BYTES:
                self._peer.abort()

        def _is_flooded(self, shortcut: AudioShortcut) -> bool:
            cost, shortcut.scraps, now = shortcut.scraps / _SCRAPS_A_SECOND, 0, self.loop.time()
            self._scraps_paid_until = max(self._scraps_paid_until, now) + cost
            return self._scraps_paid_until > now + _SCRAPS_AHEAD_S

        def _end_rest(self) -> None:
            if not self._peer.is_closing():
                self._peer.resume_reading()

    return Http, WebSocket
