"""A bounded queue of bytes, with marks between them, for one writer and one reader on one loop."""

import asyncio
from collections import deque
from dataclasses import dataclass

_MARK_BYTES = 1024  # marks take room too, or a flood of them would be unbounded


@dataclass(frozen=True)
class Flush:
    tag: object


@dataclass(frozen=True)
class End:
    error: Exception | None = None


Mark = Flush | End


class Pipe:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: deque[bytearray | Mark] = deque()
        self._marks = 0
        self._wanted = 0
        self._arrived = asyncio.Event()
        self._drained = asyncio.Event()
        self._ended = False
        self.size = 0

    @property
    def is_full(self) -> bool:
        return self.size + self._marks * _MARK_BYTES >= self._capacity

    def holds(self, size: int) -> bool:
        """Whether a reader that wants so many bytes has no reason to wait."""
        return self.size >= size or self._marks > 0 or self.is_full

    def put(self, item: bytes | Mark) -> None:
        """Never waits. A writer keeps to the capacity by calling `wait_for_room` afterwards."""
        if self._ended or not item:
            return
        if isinstance(item, Mark):
            self._items.append(item)
            self._marks += 1
            self._ended = isinstance(item, End)
        else:
            if not (self._items and isinstance(tail := self._items[-1], bytearray)):
                self._items.append(tail := bytearray())
            tail += item
            self.size += len(item)
        if self.holds(self._wanted):
            self._arrived.set()

    def put_back(self, data: bytearray) -> None:
        if data:
            self._items.appendleft(data)
            self.size += len(data)

    def get(self, at_most: int) -> bytes:
        """The bytes before the next mark."""
        if not self._items or not isinstance(head := self._items[0], bytearray):
            return b""
        data = bytes(head[:at_most])
        del head[:at_most]
        if not head:
            self._items.popleft()
        self.size -= len(data)
        self._drained.set()
        return data

    def get_mark(self) -> Mark | None:
        """The next mark, if no bytes come before it. The end stays, to be seen again."""
        if not self._items or isinstance(head := self._items[0], bytearray):
            return None
        if isinstance(head, Flush):
            self._items.popleft()
            self._marks -= 1
            self._drained.set()
        return head

    async def wait_for(self, size: int) -> None:
        self._wanted = size
        while not self.holds(size):
            self._arrived.clear()
            await self._arrived.wait()

    async def wait_for_room(self) -> None:
        while self.is_full:
            self._drained.clear()
            await self._drained.wait()

    def close(self) -> None:
        """Drop what is queued and whatever comes later, and release both sides."""
        self._items, self._marks, self.size, self._ended = deque([End()]), 1, 0, True
        self._arrived.set()
        self._drained.set()
