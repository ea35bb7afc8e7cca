"""Places a stream's channels on the cluster's nodes, and finds another node when one is lost."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from tritone_common.audio import Samples
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.models import choose_model
from tritone_common.protocol.node_protocol import NodeFinal, StepResult
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Request, Transport
from tritone_common.session.session import new_id
from tritone_gateway import logs, metrics
from tritone_gateway.admission.keys import Keys
from tritone_gateway.cluster.choice import ModelChoice
from tritone_gateway.cluster.cluster import Cluster, no_node
from tritone_gateway.cluster.node import Lease, Node, is_node_fault

_MOST_RETRIES = 3  # of the same audio, which may be what kills the nodes


class ClusterNodes:
    """One stream's view of the cluster."""

    runs_second_pass = True

    def __init__(
        self, cluster: Cluster, options: Options, keys: Keys, key_name: str | None
    ) -> None:
        self._cluster, self._keys = cluster, keys
        self.stream_id, self.key_name = new_id(), key_name
        self._choice = ModelChoice(
            options.model, options.spoken_language, labels_speakers=options.labels_speakers
        )

    @property
    def transport(self) -> Transport:
        return self._last_link.transport

    def link(self, waits: bool) -> "FailoverLink":
        """Each channel takes a slot, so each counts against its key's limit."""
        self._keys.take(self.key_name)
        on_release = partial(self._keys.give_back, self.key_name)
        self._last_link = FailoverLink(
            self._cluster, self.stream_id, self._choice, waits, on_release
        )
        return self._last_link

    async def recognize(
        self, samples: Samples, options: Options, live: bool
    ) -> Sequence[NodeFinal]:
        assert self._choice.given
        options, failures = (
            msgspec.structs.replace(options, model=self._choice.given.passes[0].name),
            0,
        )
        async for node in self._cluster.attempts(self._choice, second_pass=True):
            try:
                return await node.recognize(samples, options, live)
            except TritoneError as error:
                failures += error.code != "overloaded"
                if not is_node_fault(error) or failures > _MOST_RETRIES:
                    cause = "no node could run it" if error.retryable else error.message
                    raise TritoneError(error.code, f"the second pass failed: {cause}") from None
        raise AssertionError("attempts end by raising")


class FailoverLink:
    """One channel's lease on a node. A starting request that finds none takes a new one."""

    def __init__(
        self,
        cluster: Cluster,
        stream_id: str,
        choice: ModelChoice,
        waits: bool,
        on_release: Callable[[], None],
    ) -> None:
        self._cluster, self._stream_id, self._choice = cluster, stream_id, choice
        self._waits = waits
        self._on_release: Callable[[], None] | None = on_release
        self._lease: Lease | None = None
        self.transport: Transport  # to the node that it last started on
        self._was_admitted = False

    @property
    def is_stranded(self) -> bool:
        return bool(self._lease and not self._lease.node.serving)

    async def send(self, request: Request) -> StepResult:
        if not self._lease:
            waits = self._waits or self._was_admitted
            return await (self._await_room(request) if waits else self._admit(request))
        if len(request.samples) and self.is_stranded and self._cluster.has_room(self._choice):
            raise TritoneError("unavailable", "its node is out of service")
        return await self._send(self._lease, request)

    def recover(self, error: Exception, failures: int) -> None:
        if not (self._lease and isinstance(error, TritoneError) and is_node_fault(error)):
            raise error
        if failures > _MOST_RETRIES:
            code = "unavailable" if error.retryable else error.code
            raise TritoneError(code, "every node that was given this audio failed")
        logs.warning("stream failing over", stream=self._stream_id, reason=error.message)
        self._end_lease()

    def release(self) -> asyncio.Future[None] | None:
        if on_release := self._on_release:
            self._on_release = None
            on_release()
        return self._end_lease()

    def _end_lease(self) -> asyncio.Future[None] | None:
        lease, self._lease = self._lease, None
        return asyncio.shield(self._cluster.release(lease)) if lease else None

    async def _admit(self, request: Request) -> StepResult:
        """Start on the best node that takes the stream, or raise its refusal."""
        refused: frozenset[Node] = frozenset()
        recording = bool(request.start and request.start.recording)
        while True:
            node = self._cluster.admit(self._choice, recording, refused)
            try:
                return await self._start_on(node, request)
            except TritoneError as error:
                if not error.retryable:
                    raise
                refused |= {node}
                suitable = filter(self._choice.suits, self._cluster.serving)
                if error.code != "overloaded" and refused.issuperset(suitable):
                    raise no_node() from None

    async def _await_room(self, request: Request) -> StepResult:
        is_failover = self._was_admitted
        async for node in self._cluster.attempts(self._choice):
            try:
                result = await self._start_on(node, request)
            except TritoneError as error:
                # It took these options before, so a refusal means that its models have changed.
                if not is_node_fault(error) and error.code != "invalid_argument":
                    raise
            else:
                if is_failover:
                    metrics.FAILOVERS.inc()
                    logs.info("stream resumed", stream=self._stream_id, node=node.address)
                return result
        raise AssertionError("attempts end by raising")

    async def _start_on(self, node: Node, request: Request) -> StepResult:
        if not self._on_release:  # the stream has closed, and its cancellation is on its way here
            raise asyncio.CancelledError
        self._lease, self.transport = Lease(node), node.transport
        try:
            result = await self._send(self._lease, request)
            self._keep_model(result)
        except TritoneError:
            self._end_lease()
            raise
        self._was_admitted = True
        return result

    def _keep_model(self, result: StepResult) -> None:
        """The node's own answer counts, since it may have been restarted since its last probe."""
        assert result.node is not msgspec.UNSET
        model = choose_model(result.node.models, result.node.model, None)
        self._choice.given = self._choice.given or model
        if not self._choice.is_given(model):
            raise TritoneError("unavailable", "the node now serves another model")

    async def _send(self, lease: Lease, request: Request) -> StepResult:
        start = request.start
        if start and self._choice.given:
            start = msgspec.structs.replace(start, model=self._choice.given.name)
        if start and not start.partials and lease.node.has_second_pass:
            start = msgspec.structs.replace(start, recognize=False)  # nobody would see that text
        if start and start.labels_speakers and lease.node.has_second_pass:
            start = msgspec.structs.replace(start, embed=False)
        return await lease.send(replace(request, start=start) if start else request)
