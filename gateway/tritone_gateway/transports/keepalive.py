"""Drops peers that have died or stopped reading.

uvicorn's own ping timeout would drop a fast sender too: its pongs wait behind audio that we
are not reading yet. So uvicorn only pings, and any bytes at all count as a sign of life.
"""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

_MOST_UNSENT_BYTES = 8 << 20  # events wait for room, but pongs would pile up


def watchful_protocols(timeout: float) -> tuple[type[asyncio.Protocol], type[asyncio.Protocol]]:
    """uvicorn's HTTP and WebSocket protocols, with `timeout` seconds of patience."""

    class Watchful(asyncio.Protocol):
        _heard = True
        _stalled: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._peer: asyncio.Transport = transport
            self._check_pulse()

        def data_received(self, data: bytes) -> None:
            self._heard = True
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

        def _check_pulse(self) -> None:
            if not self._heard and self._expects_bytes():
                self._peer.abort()
            else:
                self._heard = not self._expects_bytes()
                self._pulse = asyncio.get_running_loop().call_later(timeout, self._check_pulse)

    class Http(Watchful, H11Protocol):
        def handle_websocket_upgrade(self, event: h11.Request) -> None:
            self._pulse.cancel()
            super().handle_websocket_upgrade(event)

        def _expects_bytes(self) -> bool:
            return self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and super()._expects_bytes()

    class WebSocket(Watchful, WebSocketsSansIOProtocol):
        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._stalled and self._peer.get_write_buffer_size() > _MOST_UNSENT_BYTES:
                self._peer.abort()

    return Http, WebSocket
