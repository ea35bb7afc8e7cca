"""What a transport must do to carry a connection."""

from typing import Protocol, TypeVar

from tritone_gateway.dialects.interface import Close

MAX_AUDIO_FRAME_BYTES = 16 << 20

_Received = TypeVar("_Received", covariant=True)
_Sent = TypeVar("_Sent", contravariant=True)


class Closed(Exception):
    """One side has closed the connection."""


class Frames(Protocol[_Received, _Sent]):
    """A transport. Both methods raise Closed once the caller has gone."""

    async def receive(self, may_wait: bool = False) -> _Received:
        """With `may_wait`, a little audio may be held back for BATCH_SECONDS."""

    async def send(self, reply: _Sent | Close) -> None: ...
