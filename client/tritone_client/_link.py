"""The seam between a stream and whatever carries it."""

from collections.abc import AsyncIterator
from typing import Protocol

from tritone_common.protocol.events import Event, Ready


class Link(Protocol):
    """One task writes while another reads `events`. Only `open` and `events` raise."""

    async def open(self) -> Ready: ...

    async def send(self, audio: bytes) -> None: ...

    async def finalize(self, id: str | int | None) -> None: ...

    async def end(self) -> None: ...

    def events(self) -> AsyncIterator[Event]:
        """Up to and including Done."""

    async def close(self) -> None: ...
