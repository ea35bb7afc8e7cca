"""One stream's events on their way to its callback: in order, and tried again until they arrive."""

import asyncio
import json
import math
import random
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus

from tritone_common.session.interface import now
from tritone_gateway import logs, metrics

MAX_QUEUED_BYTES = 8 << 20  # about ten hours of talk
PATIENCE_S = 600  # with a receiver that only fails
LINGER_S = 3_600  # after the stream's end

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_BEHIND = 8  # events that wait, from which on partials are skipped

# Takes an id and a body, and returns the reply's status or else why there was none.
Send = Callable[[str, bytes], Awaitable[int | str]]


class Outbox:
    """`put` never waits. An event that is lost is counted, logged and told to the receiver."""

    def __init__(self, send: Send, tag: str | None = None, key_name: str | None = None) -> None:
        self.tag, self.key_name = tag, key_name
        self.size = 0  # in bytes, of the events that wait and the one that is being sent
        self._send, self._id = send, secrets.token_hex(12)
        self._queue: deque[bytes] = deque()
        self._has_news = asyncio.Event()
        self._taken = self._delivered = self._lost = 0
        self._failing_since = self._closed_at = math.inf
        self._is_over = False
        self._causes: set[str] = set()  # of the losses so far

    def put(self, message: Mapping[str, object], is_partial: bool = False) -> None:
        if is_partial and (self._is_over or len(self._queue) >= _BEHIND):
            metrics.CALLBACK_EVENTS.labels("skipped").inc()
            return
        self._taken += 1
        if self._is_over:
            self._lose(1, "its delivery was stopped")
            return
        self._queue.append(json.dumps({**message, "tag": self.tag}).encode())
        self.size += len(self._queue[-1])
        while self.size > MAX_QUEUED_BYTES and len(self._queue) > 1:
            self.size -= len(self._queue.popleft())
            self._lose(1, "its queue is full")
        self._has_news.set()

    def close(self) -> None:
        """No more events will come."""
        self._closed_at = now()
        self._has_news.set()

    async def run(self) -> None:
        """Until it is closed and empty, or the receiver wants no more."""
        try:
            while (self._queue or self._closed_at > now()) and now() < self._closed_at + LINGER_S:
                if not self._queue:
                    self._has_news.clear()
                    await self._has_news.wait()
                elif await self._deliver(self._queue.popleft()) == HTTPStatus.GONE:
                    break
        finally:
            self._is_over, self.size = True, 0
            self._queue.clear()
            if left := self._taken - self._delivered - self._lost:
                self._lose(left, "its delivery was stopped")

    async def _deliver(self, queued: bytes) -> int | str:
        id, pause = f"{self._id}-{self._delivered + self._lost}", _FIRST_PAUSE_S
        body = queued[:-1] + b', "lost": %d}' % self._lost if self._lost else queued
        while not _is_success(answer := await self._send(id, body)):
            metrics.CALLBACK_FAILURES.inc()
            if self._failing_since == math.inf:
                self._failing_since = now()
                logs.warning("callback failing", tag=self.tag, key=self.key_name, answer=answer)
            if answer == HTTPStatus.GONE or now() >= self._failing_since + PATIENCE_S:
                self._lose(1, "its receiver does not take them")
                break
            await asyncio.sleep(pause * random.uniform(0.5, 1))  # so that calls do not retry as one
            pause = min(2 * pause, _LONGEST_PAUSE_S)
        else:
            metrics.CALLBACK_EVENTS.labels("delivered").inc()
            self._delivered, self._failing_since = self._delivered + 1, math.inf
        self.size -= len(queued)
        return answer

    def _lose(self, count: int, cause: str) -> None:
        metrics.CALLBACK_EVENTS.labels("lost").inc(count)
        self._lost += count
        if cause not in self._causes:
            self._causes.add(cause)
            logs.warning("callback loses events", tag=self.tag, key=self.key_name, reason=cause)


def _is_success(answer: int | str) -> bool:
    return isinstance(answer, int) and 200 <= answer < 300
