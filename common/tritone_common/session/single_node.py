"""A channel's link to one node, without failover."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from tritone_common.protocol.node_protocol import StepResult
from tritone_common.session.interface import Request
from tritone_common.session.triton import NodeSequence

Asking = Coroutine[Any, Any, StepResult]
Watch = Callable[[Asking], Asking]


class SingleNodeLink:
    is_stranded = False

    def __init__(self, sequence: NodeSequence, watch: Watch = lambda asking: asking) -> None:
        """`watch` wraps each request, and also sees one to its end whose caller has gone."""
        self._sequence, self._watch = sequence, watch
        self._request: asyncio.Task[StepResult] | None = None
        self._released: asyncio.Task[None] | None = None

    async def send(self, request: Request) -> StepResult:
        if self._released:  # the stream has closed, and its cancellation is on its way here
            raise asyncio.CancelledError
        # A cancelled request would leave the sequence in an unknown state, so it runs on.
        sending = self._sequence.send(
            request.samples, start=request.start, end=request.end, **request.flags
        )
        self._request = asyncio.create_task(self._watch(sending))
        return await asyncio.shield(self._request)

    def recover(self, error: Exception, failures: int) -> None:
        raise error

    def release(self) -> Awaitable[None]:
        self._released = self._released or asyncio.create_task(self._abandon())
        return self._released

    async def _abandon(self) -> None:
        if self._request:
            await asyncio.gather(self._request, return_exceptions=True)
        await self._sequence.abandon()
