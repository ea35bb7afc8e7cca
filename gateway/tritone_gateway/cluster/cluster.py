"""Finds the nodes, and places each stream on the least loaded one that has its model."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.models import ModelInfo, choose_model
from tritone_common.session.interface import Transport
from tritone_common.session.triton import Triton
from tritone_gateway import logs, metrics
from tritone_gateway.cluster.choice import ModelChoice
from tritone_gateway.cluster.node import Health, Lease, Node
from tritone_gateway.settings import Settings, StartError

_RESOLVE_INTERVAL_S = 3.0
_RETRY_PAUSE_S = 0.2
_SHARE_KEPT_FOR_LIVE = 0.25  # of a node's slots, which recordings may not take

Resolver = Callable[[str, int], Awaitable[set[str]]]


async def resolve(host: str, port: int) -> set[str]:
    """The addresses behind a name. IPv4 wins, or a node that has both would count twice."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ipv4 = {f"{where[0]}:{port}" for family, *_, where in found if family == socket.AF_INET}
    return ipv4 or {f"[{where[0]}]:{port}" for *_, where in found}


def no_node() -> TritoneError:
    return TritoneError("unavailable", "no node is ready; try again shortly")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise StartError(f"--triton takes HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)


class Cluster:
    """Follows the names in `--triton`, and watches a `Node` for each address behind them."""

    def __init__(
        self,
        settings: Settings,
        resolver: Resolver = resolve,
        connect: Callable[[str], Transport] = Triton,
        counter: SharedCounter | None = None,
    ) -> None:
        self._connect, self._counter = connect, counter or SharedCounter()
        self._settings = settings
        self._resolve = resolver
        self._names = [split_address(address) for address in settings.triton]
        self._resolved: dict[tuple[str, int], set[str]] = {}
        self._nodes: dict[str, Node] = {}
        self._changed = asyncio.Event()
        self._watchers: set[asyncio.Task[None]] = set()
        self._releases: set[asyncio.Task[None]] = set()
        self._defaults: set[str] = set()

    @property
    def ready(self) -> bool:
        return any(node.ready for node in self._nodes.values())

    @property
    def serving(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.serving]

    @property
    def known_models(self) -> list[ModelInfo]:
        """Also those of the nodes that are down, which may come back."""
        return [model for node in self._nodes.values() for model in node.info.models]

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Keep track of the nodes. On leaving, end every sequence that was released."""
        _start(self._follow_names(), self._watchers)
        try:
            yield
        finally:
            if self._releases:
                await asyncio.wait(self._releases, timeout=5)
            for task in (tasks := self._watchers | self._releases):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def until_ready(self) -> None:
        while not self.ready:
            self._changed.clear()
            await self._changed.wait()

    def admit(
        self, choice: ModelChoice, recording: bool = False, avoiding: frozenset[Node] = frozenset()
    ) -> Node:
        """The node for a new stream. It asks no node, so a refusal comes at once."""
        if not self.serving:
            raise no_node()
        if not any(map(choice.suits, self.serving)):
            choose_model(self.known_models, choice.name, choice.language)  # it may say why
            raise TritoneError("unavailable", "no node with that model is ready; try again shortly")
        roomy = [node for node in self._with_room(choice, recording) if node not in avoiding]
        if not roomy:
            raise TritoneError("overloaded", "the server is full; try again shortly")
        timely = [node for node in roomy if node.delay <= self._settings.max_delay]
        if not timely:
            raise TritoneError("overloaded", "the server is falling behind; try again shortly")
        return min(timely, key=_load)

    def has_room(self, choice: ModelChoice) -> bool:
        return bool(self._with_room(choice))

    async def attempts(self, choice: ModelChoice, second_pass: bool = False) -> AsyncIterator[Node]:
        """Nodes to try one after another for an admitted stream, for as long as it may wait."""
        clock = asyncio.get_running_loop().time
        deadline, tried = clock() + self._settings.failover_timeout, None
        while True:
            able = self._second_readers(choice) if second_pass else self._with_room(choice)
            if nodes := [node for node in able if not node.needs_probe]:
                tried = min([node for node in nodes if node is not tried] or nodes, key=_load)
                yield tried
            if clock() >= deadline:
                raise TritoneError("unavailable", "the node failed and no other took its place")
            await asyncio.sleep(_RETRY_PAUSE_S)

    def release(self, lease: Lease) -> asyncio.Task[None]:
        return _start(lease.release(), self._releases)

    def _second_readers(self, choice: ModelChoice) -> list[Node]:
        """A node that is leaving still owes finals to the streams that could not move."""
        nodes = list(filter(choice.suits, self._nodes.values()))
        serving = [node for node in nodes if node.serving]
        return serving or [node for node in nodes if node.health in (Health.UP, Health.DRAINING)]

    def _with_room(self, choice: ModelChoice, recording: bool = False) -> list[Node]:
        kept = _SHARE_KEPT_FOR_LIVE if recording else 0
        return [
            node
            for node in filter(choice.suits, self.serving)
            if node.occupancy.streams < node.max_streams - int(node.max_streams * kept)
        ]

    async def _follow_names(self) -> None:
        while True:
            await asyncio.gather(*map(self._look_up, self._names))
            self._compare_defaults()
            await asyncio.sleep(_RESOLVE_INTERVAL_S)

    def _compare_defaults(self) -> None:
        """A stream that names no model gets its node's default, so its text depends on the node."""
        nodes: dict[str, list[str]] = {}
        for node in self.serving:
            if node.info.models:
                passes = reversed(node.info.models[0].passes)
                default = " + ".join(each.source for each in passes)
                nodes.setdefault(default, []).append(node.address)
        if len(nodes) > 1 and nodes.keys() != self._defaults:
            logs.warning("the nodes' default models differ", nodes=nodes)
        self._defaults = set(nodes)
        metrics.DEFAULT_MODELS.set(len(nodes))

    async def _look_up(self, name: tuple[str, int]) -> None:
        try:
            self._resolved[name] = await self._resolve(*name)
        except (OSError, UnicodeError) as error:
            # The nodes that it named before may well be serving still.
            if name not in self._resolved:
                self._resolved[name] = set()
                logs.warning("name not found", name=name[0], reason=str(error))
        listed = set().union(*self._resolved.values())
        for address in sorted(listed - self._nodes.keys()):
            self._nodes[address] = Node(
                address, self._connect(address), self._changed, self._counter
            )
            _start(self._watch(self._nodes[address]), self._watchers)
        for address, node in self._nodes.items():
            node.listed = address in listed

    async def _watch(self, node: Node) -> None:
        try:
            await node.watch()
        except Exception:
            logs.exception("node cannot be watched", node=node.address)
        finally:
            del self._nodes[node.address]


def _load(node: Node) -> tuple[bool, float]:
    return node.needs_probe or not node.ready, node.occupancy.streams / node.max_streams


def _start(work: Coroutine[Any, Any, None], among: set[asyncio.Task[None]]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    among.add(task)
    task.add_done_callback(among.discard)
    return task
