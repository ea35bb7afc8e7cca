"""Where a connection's replies go: to its caller, and to its callback."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from tritone_gateway.callbacks.outbox import Outbox
from tritone_gateway.dialects.interface import Close, Post
from tritone_gateway.listeners.frames import Closed, Frames

_Out = TypeVar("_Out")


class Replies(Generic[_Out]):
    def __init__(self, frames: Frames[Any, _Out]) -> None:
        self.outbox: Outbox | None = None
        self._frames = frames

    async def send(self, replies: Iterable[_Out | Post | Close]) -> None:
        """Raises Closed after a Close, or if the caller has gone and there is no callback."""
        for reply in replies:
            if isinstance(reply, Post):
                if self.outbox:
                    self.outbox.put(reply.message, reply.is_partial)
                continue
            try:
                await self._frames.send(reply)
            except Closed:
                if not self.outbox:
                    raise
            if isinstance(reply, Close):
                raise Closed
