"""One node as the gateway sees it: its health, its load and our sequences on it."""

import asyncio
import contextlib
import enum
import math
from collections.abc import Awaitable
from typing import TypeVar

import msgspec
import numpy as np

from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.process.probes import ProbeSchedule
from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import NodeFinal, NodeInfo, StepResult
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Request, Transport, now
from tritone_common.session.single_node import SingleNodeLink
from tritone_common.session.triton import NodeSequence
from tritone_gateway import logs, metrics
from tritone_gateway.cluster.load import Lag, Occupancy

_PROBE_INTERVAL_S = 1.0
_RETRY_INTERVAL_S = 0.25
_MODEL_PROBE_INTERVAL_S = 15.0  # at least; those in between pass every stage, but as silence
_READY_FOR_S = 4.5  # after a request has passed every stage
_FROZEN_AFTER_S = 3.0  # Triton's own ping waits for no model, however busy the node is
_STUCK_AFTER_S = 60.0
_FILE_STUCK_AFTER_S = 600.0  # its second pass queues behind all live ones and other files
_PROBE_AUDIO = np.zeros(SAMPLE_RATE // 10, np.float32)

_Answer = TypeVar("_Answer")


def is_node_fault(error: TritoneError) -> bool:
    """Whether the same audio may fare better on another node, or on this one later."""
    return error.retryable or error.code == "internal"


class Health(enum.Enum):
    """What the last probe found."""

    UNKNOWN = enum.auto()
    UP = enum.auto()
    DRAINING = enum.auto()  # it refuses new streams, but finishes what it has
    DOWN = enum.auto()


class Node:
    """Probes one node, and learns from every call to it how busy and how healthy it is."""

    def __init__(
        self, address: str, transport: Transport, changed: asyncio.Event, counter: SharedCounter
    ) -> None:
        self.address, self.counter = address, counter
        self.health = Health.UNKNOWN
        self.listed = True  # DNS still names it
        self.info = NodeInfo(model="", max_streams=0)
        self.occupancy = Occupancy()
        self.transport = transport
        self._changed = changed
        self._first_pass_lag, self._second_pass_lag = Lag(), Lag()
        self._first_passed = self._second_passed = -math.inf
        self._model_probes = ProbeSchedule(_MODEL_PROBE_INTERVAL_S)
        self._deadlines: set[asyncio.Timeout] = set()
        self._suspected = asyncio.Event()

    @property
    def up(self) -> bool:
        return self.health is Health.UP

    @property
    def serving(self) -> bool:
        return self.up and self.listed

    @property
    def ready(self) -> bool:
        return self.serving and now() - self._succeeded < _READY_FOR_S

    @property
    def needs_probe(self) -> bool:
        """Whether its networks have yet to pass a probe, after a fault in them."""
        return self._model_probes.is_hastened

    @property
    def delay(self) -> float:
        overdue = now() - self._succeeded - _READY_FOR_S if self.up else 0
        return max(
            self._first_pass_lag.seconds(now()), self._second_pass_lag.seconds(now()), overdue
        )

    @property
    def max_streams(self) -> int:
        return self.info.max_streams

    @property
    def has_second_pass(self) -> bool:
        return any(model.final_model for model in self.info.models)

    @property
    def _succeeded(self) -> float:
        """One pass can hang while the other goes on answering."""
        return min(self._first_passed, self._second_passed if self.has_second_pass else math.inf)

    async def ask(self, request: Awaitable[StepResult]) -> StepResult:
        """Await a sequence's request, and learn from the answer how the node is doing."""
        closed = self.occupancy.closed
        result = await self._call(request)
        self._first_passed = now()
        self._first_pass_lag.add(result.delay, self._first_passed)
        self.occupancy.report(result.streams, closed)
        return result

    async def recognize(self, samples: Samples, options: Options, live: bool) -> list[NodeFinal]:
        live = live and not options.is_costly
        began, request = now(), self.transport.recognize(samples, options, live)
        finals = await self._call(request, _STUCK_AFTER_S if live else _FILE_STUCK_AFTER_S)
        self._second_passed = now()
        if live:
            self._second_pass_lag.add(now() - began, now())
        return finals

    async def watch(self) -> None:
        """Probe until the node has left DNS and our last stream has left the node."""
        gauges = {
            metrics.NODE_READY: lambda: self.ready,
            metrics.NODE_SLOTS_TAKEN: lambda: self.occupancy.streams,
            metrics.NODE_SLOTS: lambda: self.max_streams,
            metrics.NODE_DELAY: lambda: self.delay,
        }
        for gauge, read in gauges.items():
            gauge.labels(self.address).set_function(read)
        try:
            async with asyncio.TaskGroup() as tasks:
                chores = self._probe(), self._ping(), self._end_orphans()
                watchers = list(map(tasks.create_task, chores))
                while self.listed or self.occupancy.ours:
                    await asyncio.sleep(_PROBE_INTERVAL_S)
                for watcher in watchers:
                    watcher.cancel()
        finally:
            self._give_up_calls()
            for gauge in gauges:
                gauge.remove(self.address)
            await self.transport.close()

    async def _end_orphans(self) -> None:
        """A killed worker's sequences would hold their slots until they expired."""
        for name in self.counter.inherited:
            if (id := name.removeprefix(_lease_prefix(self))) != name:
                await NodeSequence(self.transport, id=int(id)).abandon()

    async def _call(self, request: Awaitable[_Answer], timeout: float = _STUCK_AFTER_S) -> _Answer:
        try:
            async with asyncio.timeout(timeout) as deadline:
                self._deadlines.add(deadline)
                return await request
        except TimeoutError:
            raise TritoneError("unavailable", f"{self.address} stopped answering") from None
        except TritoneError as error:
            # Only a probe takes a node out, since the failure may have been the caller's doing.
            if error.code == "internal":
                self._model_probes.hasten()
            if error.code in ("internal", "unavailable"):
                self._suspected.set()
            raise
        finally:
            self._deadlines.discard(deadline)

    async def _probe(self) -> None:
        while True:
            self._suspected.clear()
            try:
                async with asyncio.timeout(_STUCK_AFTER_S):
                    await self._infer()
            except TimeoutError:
                self._went_down("its models do not answer")
                self._give_up_calls()
            except TritoneError as error:
                self._went_down(error.message, draining=error.code == "shutting_down")
            else:
                self._came_up()
            await asyncio.sleep(_RETRY_INTERVAL_S)
            if self.up:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_PROBE_INTERVAL_S - _RETRY_INTERVAL_S):
                        await self._suspected.wait()

    async def _infer(self) -> None:
        began = now()
        run_model = not self.up or self._model_probes.is_due(began)
        options = Options(vad=not run_model)
        probe = NodeSequence(self.transport).send(_PROBE_AUDIO, start=options, end=True, probe=True)
        info = (await self.ask(probe)).node
        assert info is not msgspec.UNSET
        self.info = info
        if self.has_second_pass:
            await self._call(self.transport.recognize(_PROBE_AUDIO, options, live=True))
            self._second_passed = now()
        if run_model:
            self._model_probes.passed(began, now())

    async def _ping(self) -> None:
        """Calls to a frozen node would wait for ever, and their streams with them."""
        while True:
            await asyncio.sleep(_PROBE_INTERVAL_S)
            if not self._deadlines:
                continue
            # Two tries, because the first may have run out while this process was held up.
            timeout = _FROZEN_AFTER_S / 2
            if await self.transport.is_silent(timeout) and await self.transport.is_silent(timeout):
                self._went_down("it does not answer")
                self._give_up_calls()

    def _give_up_calls(self) -> None:
        while self._deadlines:
            if not (deadline := self._deadlines.pop()).expired():
                deadline.reschedule(0)

    def _came_up(self) -> None:
        if not self.up:
            self.health = Health.UP
            logs.info("node up", node=self.address, model=self.info.model)
        self._changed.set()

    def _went_down(self, trouble: str, draining: bool = False) -> None:
        if self.health in (Health.UP, Health.UNKNOWN):
            logs.warning("node down", node=self.address, reason=trouble)
        self.health = Health.DRAINING if draining else Health.DOWN


class Lease:
    """A sequence that holds one of a node's slots until it is released."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._link = SingleNodeLink(sequence := NodeSequence(node.transport), node.ask)
        self._name = f"{_lease_prefix(node)}{sequence.id}"
        node.counter.set(self._name, 1)  # for the worker that replaces this one, if it is killed
        node.occupancy.opened += 1

    async def send(self, request: Request) -> StepResult:
        return await self._link.send(request)

    async def release(self) -> None:
        try:
            await self._link.release()
        finally:
            self.node.occupancy.closed += 1
            self.node.counter.forget(self._name)


def _lease_prefix(node: Node) -> str:
    return f"sequence on {node.address} "
