"""What a protocol must do to have recordings transcribed over HTTP."""

from collections.abc import Iterable
from typing import Protocol

from tritone_gateway.dialects.interface import Report, Start


class FileDialect(Protocol):
    """Answers one request. It has no socket, clock or `await`."""

    name: str
    start: Start
    media_type: str

    def encode(self, event: Report) -> Iterable[str]:
        """Pieces of the body. It sees an error only if it has begun one."""
