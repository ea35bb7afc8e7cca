"""Reads a crowd of live callers in rounds, instead of waking for each 20 ms of each.

A frame handled alone costs several times what it does among others, with the caches warm. The
requests of one round also reach the node together, and share a batch.
"""

from typing import ClassVar

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

_ROUND_S = 0.08  # the most that this adds to a frame's wait
_CROWD = 8  # connections; fewer are read at once
_TRICKLE_BYTES = 32 << 10  # a larger read comes from a file


class ReadInRounds(WebSocketsSansIOProtocol):
    _resting: ClassVar[set["ReadInRounds"]] = set()

    def data_received(self, data: bytes) -> None:
        trickles = len(data) < _TRICKLE_BYTES and self.handshake_complete and not self.read_paused
        if not trickles or len(self.connections) < _CROWD:
            super().data_received(data)
            return
        # uvicorn pauses unless this flag is set, and resumes if it is. Here we do both.
        self.read_paused = True
        super().data_received(data)
        self.read_paused = False
        if not self.transport.is_closing():
            self.transport.pause_reading()
            self._rest()

    def _rest(self) -> None:
        if not self._resting:
            self.loop.call_later(_ROUND_S, self._next_round)
        self._resting.add(self)

    def _next_round(self) -> None:
        rested = [each for each in self._resting if not each.transport.is_closing()]
        self._resting.clear()
        for connection in rested:
            if connection.queue.empty() or connection.close_sent:
                connection.transport.resume_reading()
            else:
                connection._rest()  # its stream's backlog is full
