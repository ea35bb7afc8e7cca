"""Rounds of calls and faults, each followed by a rest in which the servers are measured."""

import asyncio
import random
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import httpx

from perf.endurance.churn import SEQUENCE_EXPIRY_SECONDS
from perf.endurance.disturbed_servers import frozen
from perf.endurance.soak.calls import Call, Callbacks, Clip
from perf.endurance.soak.checks import Usage, Verdict, Words, has_words, shown_digits
from perf.endurance.soak.dialects import CANNOT_ASK_FOR_MASKS, DIALECTS
from perf.endurance.soak.servers import Gateway, Member, Node
from tritone_common.process.tasks import first_of

CALLERS = 3
FAULT_EVERY_SECONDS = 15  # on average, between one's end and the next

_PATIENCE_SECONDS = 400  # for a call or a fault, on a busy machine
_IDLE_SECONDS = 1.8  # a longer pause in sending may end a segment, as `idle_ms` says
_DRAIN_RACE_SECONDS = 5  # a call that began so shortly before a drain may be refused by it
_WAKING_SECONDS = 4
_LEAST_SHARE_COMPARED = 0.8
_SLOTS = "tritone_node_streams|tritone_node_admitted_streams|tritone_node_recordings"
_GATEWAYS_SLOTS = "tritone_open_streams|tritone_node_slots_taken|tritone_jobs"

_Item = TypeVar("_Item")


class Soak:
    """Of each pair, the first is only ever frozen, so that a leak would show in it."""

    def __init__(
        self, nodes: Sequence[Node], gateways: Sequence[Gateway], callbacks: Callbacks, seed: int
    ) -> None:
        self._nodes, self._gateways, self._callbacks = nodes, gateways, callbacks
        self._hello = Clip("hello.flac", ["voice", "screen", "speaking"])
        self._card = Clip("call.ogg", ["morning", "card", "order", "march"], has_card=True)
        self._expected: dict[tuple[str, str, bool], Words] = {}
        self._chance = random.Random(f"{seed} faults")
        self._callers = [self._plan(random.Random(f"{seed} {each}")) for each in range(CALLERS)]
        self._faults = self._list_faults()
        self._coming_faults = _shuffled(list(self._faults), self._chance)
        self._is_up, self._killed = asyncio.Event(), asyncio.Event()  # of the second gateway
        self._is_up.set()
        self._drained_at = -_DRAIN_RACE_SECONDS * 2.0
        self.verdict, self.usages = Verdict(), list[Usage]()
        self.compared, self.others, self.faults = Counter[str](), Counter[str](), Counter[str]()
        self.totals = Counter[str]()

    async def learn_words(self) -> None:
        """Every later call must get the words that it gets now, undisturbed."""
        kinds = [(name, clip, 1) for name in DIALECTS for clip in (self._hello, self._card)]
        waiting = iter([*kinds, ("native", self._card, 0)])

        async def learn() -> None:
            for name, clip, gateway in waiting:
                call = Call(name, clip, self._gateways[gateway], self._callbacks)
                await asyncio.wait_for(DIALECTS[name](call), _PATIENCE_SECONDS)
                self._expected[_kind(call)] = call.words
                self._check_masks(call)
                text = " ".join(call.texts).lower()
                if not all(phrase in text for phrase in clip.phrases):
                    self.verdict.fail("words", f"{call} began with {dict(call.words)}")

        await asyncio.gather(*(learn() for _ in range(CALLERS)))

    async def play_round(self, deadline: float) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            for plan in self._callers:
                self._tasks.create_task(self._keep_calling(plan, deadline))
            while True:
                await asyncio.sleep(self._chance.uniform(0.5, 1.5) * FAULT_EVERY_SECONDS)
                if time.monotonic() > deadline:
                    break
                self.faults[name := next(self._coming_faults)] += 1
                print(f"{time.strftime('%X')} {name}", flush=True)
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._faults[name]()
                    await self._until_whole()
        await self._rest()

    def conclude(self) -> None:
        if self.usages:
            twins = {second.name: first.name for first, second in (self._nodes, self._gateways)}
            self.verdict.check_growth(self.usages, twins)
        for each in (*self._nodes, *self._gateways):
            restarts = each.restarts
            self.totals["restarts of Triton"] += len(restarts)
            self.totals["failovers"] += len(each.logged('"stream resumed"'))
            if len(restarts) != each.restarts_caused:
                self.verdict.fail(
                    "restarts", f"{each.name}: {each.restarts_caused} were caused, of {restarts}"
                )
            if each.has_ended:
                self.verdict.fail("restarts", f"{each.name} ended by itself")
            if each.leftovers:
                self.verdict.fail("restarts", f"{each.leftovers} processes outlived {each.name}")
        missed = [name for name in DIALECTS if not self.compared[name]]
        missed += [name for name in self._faults if not self.faults[name]]
        if missed or not self.totals["failovers"]:
            self.verdict.fail("coverage", f"too short a run for {missed or 'a failover'}")
        if self.compared.total() < _LEAST_SHARE_COMPARED * (self.compared + self.others).total():
            self.verdict.fail("coverage", f"too many calls were not compared: {self.others}")

    def _plan(self, chance: random.Random) -> Iterator[Call]:
        for name in _shuffled(list(DIALECTS), chance):
            clip = chance.choices([self._hello, self._card], [2, 1])[0]
            gateway, wants_masks = chance.choice(self._gateways), clip.has_card
            if wants_masks and name in CANNOT_ASK_FOR_MASKS:
                gateway = self._gateways[1]
            elif name == "native":  # shows that the masks hide something
                wants_masks &= chance.random() < 0.5
            pace = chance.random() < 0.8, chance.choice([0.04, 0.1, 0.25])
            yield Call(name, clip, gateway, self._callbacks, wants_masks, *pace)

    async def _keep_calling(self, plan: Iterator[Call], deadline: float) -> None:
        while time.monotonic() < deadline:
            if (call := next(plan)).gateway is self._gateways[1]:
                await self._is_up.wait()
            await self._make(call)

    async def _make(self, call: Call) -> None:
        is_mortal = call.gateway is self._gateways[1] and call.dialect != "job"
        killed = self._killed if is_mortal else asyncio.Event()
        call.began, error = time.monotonic(), None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await first_of(DIALECTS[call.dialect](call), killed.wait())
        except Exception as caught:
            error = f"{type(caught).__name__}: {caught}"
        self._check_masks(call, is_whole=not (error or killed.is_set()))
        expected = self._expected[_kind(call)]
        met_drain = is_mortal and abs(call.began - self._drained_at) < _DRAIN_RACE_SECONDS
        if error and not killed.is_set():
            if not call.texts and (met_drain or "try again shortly" in error):
                self.others["refused at the start"] += 1
                await asyncio.sleep(1)
            else:
                self.verdict.fail("words", f"{call} ended in {error}")
        elif has_words(call.words, expected, is_cut=killed.is_set()):
            self.totals["words compared"] += sum(map(len, call.words.values()))
            if killed.is_set():
                self.others["cut by a kill of their gateway, and right until then"] += 1
            else:
                self.compared[call.dialect] += 1
        elif call.longest_pause > _IDLE_SECONDS:
            self.others["other words after the caller itself had stalled"] += 1
        else:
            self.verdict.fail("words", f"{call} got {dict(call.words)}, not {dict(expected)}")

    def _check_masks(self, call: Call, is_whole: bool = True) -> None:
        shown = shown_digits(call.texts)
        if call.is_masked:
            self.totals["calls with a masked card"] += 1
            if shown:
                self.verdict.fail("masks", f"{call} showed {shown[0]!r}")
        elif call.clip.has_card and is_whole and not shown:
            self.verdict.fail("coverage", f"{call} showed no digit, even without masks")

    def _list_faults(self) -> dict[str, Callable[[], Awaitable[None]]]:
        node = self._nodes[1]
        return {
            "kill of a node": node.kill,
            "kill of Triton": partial(self._kill_within, "tritonserver"),
            "kill of a model's process": partial(self._kill_within, "triton_python"),
            "drain of a node": node.drain,
            "freeze of a node": partial(self._freeze, self._nodes, 6),
            "kill of a gateway": partial(self._stop_gateway, kills=True),
            "drain of a gateway": partial(self._stop_gateway, kills=False),
            "freeze of a gateway": partial(self._freeze, self._gateways, 3),
        }

    async def _kill_within(self, name: str) -> None:
        node = self._nodes[1]
        node.restarts_caused += 1
        processes = [each for each in node.server.tree if each.name().startswith(name)]
        await node.kill_within(processes[int(self._chance.random() * len(processes))])

    async def _freeze(self, among: Sequence[Member], seconds: float) -> None:
        """A node restarts if the freeze caught one of its stages in the middle of a batch."""
        member = self._chance.choice(among)
        before = len(member.restarts)
        with frozen(member.server.tree):
            await asyncio.sleep(seconds)
        await asyncio.sleep(_WAKING_SECONDS)
        if len(member.restarts) > before:
            member.restarts_caused += 1
            self.totals["restarts of Triton on waking from a freeze"] += 1

    async def _stop_gateway(self, kills: bool) -> None:
        """With jobs at every stage, since they are over too soon to be hit by chance."""
        gateway = self._gateways[1]
        for _ in range(3):
            self._tasks.create_task(self._make(Call("job", self._card, gateway, self._callbacks)))
            await asyncio.sleep(self._chance.uniform(0, 0.8))
        self._is_up.clear()
        if kills:
            self._killed.set()
            self._killed = asyncio.Event()
            await gateway.kill()
        else:
            self._drained_at = time.monotonic()
            await gateway.drain()
        self._is_up.set()

    async def _until_whole(self) -> None:
        """One fault at a time, or a call might find no node at all."""
        for gateway in self._gateways:
            while await _metric(gateway.port, "tritone_node_ready") != len(self._nodes):
                if gateway.has_ended or any(node.has_ended for node in self._nodes):
                    raise RuntimeError("a server ended by itself")
                await asyncio.sleep(0.5)

    async def _rest(self) -> None:
        """The sequences of a killed gateway, or on a frozen node, stay until they expire."""
        deadline = time.monotonic() + 2 * SEQUENCE_EXPIRY_SECONDS
        gauges = [(node.metrics_port, _SLOTS) for node in self._nodes]
        gauges += [(gateway.port, _GATEWAYS_SLOTS) for gateway in self._gateways]
        while any(taken := [await _metric(*each) != 0 for each in gauges]):
            if time.monotonic() > deadline:
                self.verdict.fail("slots", f"at rest, these nodes and gateways hold some: {taken}")
                break
            await asyncio.sleep(1)
        usage: dict[str, dict[str, int]] = {}
        for _ in range(5):  # the least of several, since probes come and go
            await asyncio.sleep(1)
            for each in (*self._nodes, *self._gateways):
                least = usage.setdefault(each.name, {})
                least |= {k: min(v, least.get(k, v)) for k, v in each.usage().items()}
        self.usages.append(usage)
        print(f"{time.strftime('%X')} at rest: {usage}", flush=True)


def _kind(call: Call) -> tuple[str, str, bool]:
    return call.dialect, call.clip.name, call.is_masked


def _shuffled(items: list[_Item], chance: random.Random) -> Iterator[_Item]:
    while True:
        yield from chance.sample(items, len(items))


async def _metric(port: int, names: str) -> float | None:
    """The sum of their samples, if the server answers."""
    with suppress(httpx.TransportError):
        async with httpx.AsyncClient(trust_env=False, timeout=30, verify=False) as client:
            page = (await client.get(f"http://127.0.0.1:{port}/metrics")).text
        if values := re.findall(rf"^(?:{names})(?:{{.*}})? (\S+)$", page, re.MULTILINE):
            return sum(map(float, values))
    return None
