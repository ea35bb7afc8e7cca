"""Places a stream's channels on the cluster's nodes, and finds another node when one is lost."""

import asyncio
from collections.abc import Sequence

import msgspec

from tritone_common.audio import Samples
from tritone_common.errors import TritoneError
from tritone_common.node_protocol import NodeFinal, StepResult
from tritone_common.options import Options
from tritone_common.session.interface import Request
from tritone_gateway import logs, metrics
from tritone_gateway.cluster.cluster import Cluster, no_node
from tritone_gateway.cluster.node import Lease, Node, is_node_fault

_MOST_RETRIES = 3  # of the same audio, which may be what kills the nodes


class ClusterNodes:
    """One stream's view of the cluster."""

    runs_second_pass = True

    def __init__(self, cluster: Cluster, stream_id: str) -> None:
        self._cluster, self._stream_id = cluster, stream_id

    def link(self) -> "FailoverLink":
        return FailoverLink(self._cluster, self._stream_id)

    async def recognize(
        self, samples: Samples, options: Options, live: bool
    ) -> Sequence[NodeFinal]:
        failures = 0
        async for node in self._cluster.attempts(second_pass=True):
            try:
                return await node.recognize(samples, options, live)
            except TritoneError as error:
                failures += 1
                if not is_node_fault(error) or failures > _MOST_RETRIES:
                    cause = "no node could run it" if error.retryable else error.message
                    raise TritoneError(error.code, f"the second pass failed: {cause}") from None
        raise AssertionError("attempts end by raising")


class FailoverLink:
    """One channel's lease on a node. A starting request that finds none takes a new one."""

    def __init__(self, cluster: Cluster, stream_id: str) -> None:
        self._cluster, self._stream_id = cluster, stream_id
        self._lease: Lease | None = None
        self._was_admitted = False

    async def send(self, request: Request) -> StepResult:
        if not self._lease:
            return await (self._resume(request) if self._was_admitted else self._admit(request))
        if len(request.samples) and not self._lease.node.serving and self._cluster.has_room():
            raise TritoneError("unavailable", "its node is out of service")
        return await self._send(self._lease, request)

    def recover(self, error: Exception, failures: int) -> None:
        if not (self._lease and isinstance(error, TritoneError) and is_node_fault(error)):
            raise error
        if failures > _MOST_RETRIES:
            code = "unavailable" if error.retryable else error.code
            raise TritoneError(code, "every node that was given this audio failed")
        logs.warning("stream failing over", stream=self._stream_id, reason=error.message)
        self.release()

    def release(self) -> asyncio.Future[None] | None:
        lease, self._lease = self._lease, None
        return asyncio.shield(self._cluster.release(lease)) if lease else None

    async def _admit(self, request: Request) -> StepResult:
        """Start on the best node that takes the stream, or raise its refusal."""
        refused: frozenset[Node] = frozenset()
        while True:
            node = self._cluster.admit(bool(request.start and request.start.recording), refused)
            try:
                return await self._start_on(node, request)
            except TritoneError as error:
                if not error.retryable:
                    raise
                refused |= {node}
                if error.code != "overloaded" and refused.issuperset(self._cluster.serving):
                    raise no_node() from None

    async def _resume(self, request: Request) -> StepResult:
        async for node in self._cluster.attempts():
            try:
                result = await self._start_on(node, request)
            except TritoneError as error:
                if not is_node_fault(error):
                    raise
            else:
                metrics.FAILOVERS.inc()
                logs.info("stream resumed", stream=self._stream_id, node=node.address)
                return result
        raise AssertionError("attempts end by raising")

    async def _start_on(self, node: Node, request: Request) -> StepResult:
        self._lease = Lease(node)
        try:
            result = await self._send(self._lease, request)
        except TritoneError:
            self.release()
            raise
        self._was_admitted = True
        return result

    async def _send(self, lease: Lease, request: Request) -> StepResult:
        start = request.start
        if start and not start.partials and lease.node.has_second_pass:
            start = msgspec.structs.replace(start, recognize=False)  # nobody would see that text
        return await lease.send(request.samples, start, request.flags)
