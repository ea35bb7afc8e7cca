"""A stage's open streams. Triton drops an idle sequence without a word, so they also expire."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from tritone_common.protocol.errors import TritoneError, error_in

IDLE_SECONDS = 60

Key = int | str | None
Stream = TypeVar("Stream")

_log = logging.getLogger(__name__)


def explain(error: Exception) -> str:
    """What the caller is told. Our own faults are logged in full."""
    if isinstance(error, TritoneError):
        return str(error)
    _log.error("a request failed", exc_info=error)
    return f"internal: the node failed with {type(error).__name__}; its log has the details"


class Streams(Generic[Stream]):
    """Holds for each key a stream, or the error that it failed with, which sticks until its end."""

    def __init__(
        self,
        release: Callable[[Stream], None] = lambda stream: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._release, self._clock = release, clock
        self._live: dict[Key, Stream] = {}
        self._errors: dict[Key, str] = {}
        self._last_used: OrderedDict[Key, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._live)

    def __iter__(self) -> Iterator[Stream]:
        return iter(self._live.values())

    def add(self, key: Key, stream: Stream) -> None:
        self._live[key] = stream
        self._touch(key)

    def get(self, key: Key) -> Stream:
        if key in self._errors:
            raise error_in(self._errors[key]) or KeyError(key)
        if key not in self._live:
            raise TritoneError(
                "expired", f"the stream was dropped after {IDLE_SECONDS} s without a request"
            )
        self._touch(key)
        return self._live[key]

    def fail(self, key: Key, error: str) -> None:
        self.remove(key)
        self._errors[key] = error
        self._touch(key)

    def remove(self, key: Key) -> None:
        self._last_used.pop(key, None)
        self._errors.pop(key, None)
        if key in self._live:
            self._release(self._live.pop(key))

    def expire(self) -> None:
        deadline = self._clock() - IDLE_SECONDS
        while self._last_used and next(iter(self._last_used.values())) < deadline:
            self.remove(next(iter(self._last_used)))

    def _touch(self, key: Key) -> None:
        self._last_used[key] = self._clock()
        self._last_used.move_to_end(key)
