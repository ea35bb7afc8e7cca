"""Drops peers that have died, have stopped reading or only trickle."""

import asyncio
import math
from collections.abc import Callable
from typing import Any


class Peer(asyncio.Protocol):
    """Stands between a socket and the protocol that is spoken on it, which may change.

    That protocol must also have `shutdown`, as uvicorn's do.
    """

    def __init__(self, timeout: float, on_lost: Callable[["Peer"], None]) -> None:
        self.protocol: Any = None
        self._timeout, self._on_lost = timeout, on_lost
        self._transport: asyncio.Transport | None = None
        self._rate = self._owed = math.inf  # so a request's head must be whole by the first check
        self._heard = 0  # bytes since the last check
        self._next_check: asyncio.TimerHandle | None = None
        self._stalled: asyncio.TimerHandle | None = None

    def expect(self, bytes_per_second: float) -> None:
        """Drop it if it sends less than this, on average over the timeout, while it is read."""
        self._rate = bytes_per_second
        if self._next_check:
            self._next_check.cancel()
        if self._transport:
            self._heard, self._owed = 0, self._due(self._transport)
            self._next_check = asyncio.get_running_loop().call_later(self._timeout, self._check)

    def shutdown(self) -> None:
        if self._transport:
            self.protocol.shutdown()

    def abort(self) -> None:
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self.expect(self._rate)
        self.protocol.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._heard += len(data)
        self.protocol.data_received(data)

    def pause_writing(self) -> None:
        self._stalled = asyncio.get_running_loop().call_later(self._timeout, self.abort)
        self.protocol.pause_writing()

    def resume_writing(self) -> None:
        if self._stalled:
            self._stalled.cancel()
        self.protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._next_check, self._stalled)):
            timer.cancel()
        self.protocol.connection_lost(exc)
        self._transport = self.protocol = None
        self._on_lost(self)

    def _due(self, transport: asyncio.Transport) -> float:
        if transport.is_closing():
            return math.inf
        return self._rate * self._timeout if transport.is_reading() else 0

    def _check(self) -> None:
        if self._transport and self._heard < min(self._owed, self._due(self._transport)):
            self.abort()
        else:
            self.expect(self._rate)
