"""One channel of a stream: a sequence on a node, replayed elsewhere if that node is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Final, Partial
from tritone_common.session.replay_buffer import MAX_REQUEST_SAMPLES, ReplayBuffer, Request
from tritone_common.triton import NO_SAMPLES, Result
from tritone_gateway import logs, metrics
from tritone_gateway.cluster.node import Lease, Node, is_node_fault
from tritone_gateway.cluster.routing import Cluster, no_node
from tritone_gateway.dialects.interface import Progress
from tritone_gateway.session.second_pass import FirstPassFinal

# Seconds of closed segments that wait in a node's background. More of them make fuller batches.
_NODE_PENDING_S = 200.0  # shared among its streams
_LEAST_PENDING_S = 75.0  # for each
_LONG_BACKLOG_S = 8.0  # of the node's time; a shutdown could not wait for much more
_TAPE_BEYOND_PENDING_S = 35.0  # silence piles up on the tape too, behind a pending segment
_BRIEF_REQUEST_SAMPLES = SAMPLE_RATE
_MOST_REPLAYS = 3  # of the same audio, which may be what kills the nodes

Emit = Callable[[Partial | Final | FirstPassFinal | Progress], Awaitable[None]]


class Track:
    def __init__(
        self,
        stream_id: str,
        channel: int,
        options: Mapping[str, object],
        cluster: Cluster,
        emit: Emit,
    ) -> None:
        self.next_samples = 1
        self.pending = 0.0
        self._backlog = 0.0
        self._stream_id = stream_id
        self._channel = channel
        self._options = options
        self._cluster = cluster
        self._emit = emit
        self._tape = ReplayBuffer()
        self._lease: Lease | None = None
        self._resume: dict[str, Any] | None = None
        self._last_final = self._last_partial = -1  # segment numbers

    @property
    def poll_interval(self) -> float:
        """How long to leave the node's background to its work before asking again."""
        return min(0.02 + self._backlog / 3, 1.0)

    async def open(self, recording: bool) -> Result:
        """Start on the best node that takes the stream, or raise its refusal."""
        refused: frozenset[Node] = frozenset()
        while True:
            node = self._cluster.admit(recording, avoiding=refused)
            try:
                return await self._start_on(node)
            except TritoneError as error:
                if not error.retryable:
                    raise
                refused |= {node}
                if error.code != "overloaded" and refused.issuperset(self._cluster.serving):
                    raise no_node() from None

    async def advance(self, samples: Samples, closes: str | None, background: bool) -> None:
        """Have this audio heard. If it `closes` a segment, all finals are emitted first."""
        self._tape.record(samples, closes)
        if self._lease and not self._lease.node.serving and self._cluster.has_room():
            await self._move("its node is out of service")
        for replays in range(_MOST_REPLAYS + 1):
            try:
                await self._play_out(background)
                return
            except TritoneError as error:
                if not is_node_fault(error):
                    raise
                if replays == _MOST_REPLAYS:
                    message = "every node that was given this audio failed"
                    code = "unavailable" if error.retryable else error.code
                    raise TritoneError(code, message) from None
                await self._move(error.message)

    async def finish(self, duration: float) -> None:
        """Free the slot, once `advance` has closed the last segment."""
        if self._last_partial > self._last_final:  # a replay heard no speech there after all
            await self._emit(Final(self._channel, self._last_partial, "", duration, duration))
        if released := self.release():
            await asyncio.shield(released)

    def release(self) -> asyncio.Task[None] | None:
        lease, self._lease = self._lease, None
        return self._cluster.release(lease) if lease else None

    async def _start_on(self, node: Node) -> Result:
        options = {**self._options, "resume": self._resume}
        if node.has_second_pass and options.get("partials") is False:
            options["recognize"] = False
        self._lease = Lease(node, options)
        try:
            return await self._send(Request(NO_SAMPLES, None), background=False)
        except TritoneError:
            self.release()
            raise

    async def _move(self, reason: str) -> None:
        logs.warning("stream failing over", stream=self._stream_id, reason=reason)
        self.release()
        self._tape.rewind()
        async for node in self._cluster.attempts():
            try:
                await self._start_on(node)
            except TritoneError as error:
                if not is_node_fault(error):
                    raise
            else:
                metrics.FAILOVERS.inc()
                logs.info("stream resumed", stream=self._stream_id, node=node.address)
                return

    async def _play_out(self, background: bool) -> None:
        while True:
            assert self._lease
            brief = background and self._lease.node.files_hold_up_others
            request = self._tape.play(_BRIEF_REQUEST_SAMPLES if brief else MAX_REQUEST_SAMPLES)
            # A foreground request would block the recognizer until the background is done.
            await self._send(request, background or self.pending > 0)
            while self._must_wait(request):
                await asyncio.sleep(self.poll_interval)
                await self._accept(await self._ask(NO_SAMPLES, background=True), request.closes)
            if self._tape.played_out:
                return

    def _must_wait(self, sent: Request) -> bool:
        assert self._lease
        share = _NODE_PENDING_S / max(1, self._lease.node.occupancy.streams)
        most = max(_LEAST_PENDING_S, share if self._backlog < _LONG_BACKLOG_S else 0)
        if sent.closes or len(self._tape) > (most + _TAPE_BEYOND_PENDING_S) * SAMPLE_RATE:
            return self.pending > 0
        return self.pending > most

    async def _send(self, request: Request, background: bool) -> Result:
        assert self._lease
        # END cannot be answered later, and lets a draining node exit before the second pass.
        end = request.closes == "end" and not (background or self._lease.node.has_second_pass)
        finalize = request.closes is not None and not end
        result = await self._ask(request.samples, finalize=finalize, end=end, background=background)
        await self._accept(result, request.closes)
        return result

    async def _ask(self, samples: Samples, **flags: bool) -> Result:
        assert self._lease
        return await self._lease.send(samples, **flags)

    async def _accept(self, result: Result, closes: str | None) -> None:
        for event in result.events:
            if event.segment <= self._last_final:
                continue  # said before the replay
            if isinstance(event, Partial):
                self._last_partial = event.segment
                await self._emit(replace(event, channel=self._channel))
            else:
                self._last_final = event.segment
                await self._emit(self._final(event, closes, *result.spans[event.segment]))
        if result.resume["sample"] > (self._resume["sample"] if self._resume else 0):
            await self._emit(Progress(self._channel, result.resume["sample"] / SAMPLE_RATE))
        self._resume, self._backlog = result.resume, result.backlog
        self.next_samples, self.pending = max(1, result.next_samples), result.pending
        self._tape.forget(result.resume["sample"])

    def _final(
        self, final: Final, closes: str | None, first: int, stop: int
    ) -> Final | FirstPassFinal:
        reason = closes if closes and final.reason == "finalize" else final.reason
        final = replace(final, channel=self._channel, reason=reason)
        if self._lease and self._lease.node.has_second_pass:
            return FirstPassFinal(final, first, self._tape.copy(first, stop))
        return final
