"""Live streams while their nodes are killed, frozen and drained."""

import asyncio
import contextlib
import signal

import numpy as np
import psutil
import pytest

from tests.e2e.calls import call, finals_of, is_ready, metric, until, words
from tests.support.audio import CLIP_TEXT, RATE, plain, read
from tests.support.servers import MODELS, TINY, Gateway, Node
from tritone.node.process import supervisor
from tritone.node.process.launch import claim_ports
from tritone.node.settings import Models, Ports
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.settings import Settings

SPEECH = read()


class Speakers:
    """Say the clip again and again until the block ends, and keep what was heard."""

    def __init__(self, gateway, count):
        self.gateway, self.count = gateway, count
        self.stack, self.callers, self.speaking = contextlib.AsyncExitStack(), [], True

    async def __aenter__(self):
        for _ in range(self.count):
            opened = call(self.gateway, language="en", idle_ms=0)
            self.callers.append(await self.stack.enter_async_context(opened))
        self.talk = asyncio.gather(*map(self._speak, self.callers))
        return self

    async def __aexit__(self, failure, *_):
        self.speaking = False
        async with self.stack:
            if not failure:
                self.repeats = await self.talk

    async def are_heard(self):
        """Wait until each is in the middle of a new segment, where a failure can do most harm."""
        counts = [len(caller.of("partial")) for caller in self.callers]
        for caller, count in zip(self.callers, counts, strict=True):
            await caller.next("partial", count + 1)

    async def _speak(self, caller):
        repeats = 0
        while self.speaking:
            await caller.say(SPEECH, packet=0.1, speed=1.2)
            repeats += 1
        await caller.end()
        return repeats


async def assert_nothing_lost(speakers):
    for caller, repeats in zip(speakers.callers, speakers.repeats, strict=True):
        heard = caller.of("final")
        undisturbed = await finals_of(speakers.gateway, np.tile(SPEECH, repeats), language="en")
        assert [final["segment"] for final in heard] == list(range(2 * repeats))
        for final, expected in zip(heard, undisturbed, strict=True):
            assert final["start"] == pytest.approx(expected["start"], abs=0.15)
            assert final["end"] == pytest.approx(expected["end"], abs=0.15)
            assert words([final]) == words([expected])


def signal_all(processes, number):
    for process in processes:
        process.send_signal(number)


class Pair:
    """Two nodes behind a gateway."""

    def __init__(self, one, two, gateway):
        self.one, self.two, self.gateway = one, two, gateway

    def streams_on(self, node):
        return metric(self.gateway, "tritone_node_slots_taken", node=node.grpc)

    def nodes_ready(self):
        return metric(self.gateway, "tritone_node_ready")

    def replays(self):
        return metric(self.gateway, "tritone_failovers_total")

    @contextlib.asynccontextmanager
    async def speaking(self, replays):
        """One caller speaks to each node, until so many streams have been replayed."""
        await until(lambda: self.nodes_ready() == 2)
        await until(lambda: self.streams_on(self.one) == self.streams_on(self.two) == 0)
        before = self.replays()
        async with Speakers(self.gateway, 2) as speakers:
            assert self.streams_on(self.one) == self.streams_on(self.two) == 1
            await speakers.are_heard()
            yield
            await until(lambda: self.replays() == before + replays)
        await assert_nothing_lost(speakers)


@pytest.fixture(scope="module")
def pair():
    with Node() as one, Node() as two, Gateway(f"--triton={one.grpc},{two.grpc}") as gateway:
        yield Pair(one, two, gateway)


async def test_a_stream_outlives_its_models_process(pair):
    restarts = pair.one.log.count("Restarting")
    async with pair.speaking(replays=1):
        pair.one.stubs("asr_recognizer")[0].kill()
        await until(lambda: pair.streams_on(pair.two) == 2)
        assert is_ready(pair.gateway)
    await until(lambda: pair.one.log.count("Restarting") == restarts + 1)


@pytest.mark.thorough
async def test_a_stream_leaves_a_frozen_node(pair):
    with contextlib.ExitStack() as thaw:
        async with pair.speaking(replays=1):
            frozen = pair.two.tree
            thaw.callback(signal_all, frozen, signal.SIGCONT)
            signal_all(frozen, signal.SIGSTOP)
            await until(lambda: pair.nodes_ready() == 1)
    await until(lambda: pair.nodes_ready() == 2 and pair.streams_on(pair.two) == 0)


@pytest.mark.thorough
async def test_streams_wait_for_a_node_when_all_are_killed(pair):
    async with pair.speaking(replays=2):
        # Their supervisors start them again.
        signal_all([*pair.one.tree[1:], *pair.two.tree[1:]], signal.SIGKILL)
        await until(lambda: not is_ready(pair.gateway))


async def test_the_only_node_gives_its_streams_their_second_pass_while_it_drains():
    flags = ["--model", MODELS / "zipformer", "--final-model", TINY, "--drain-seconds=60"]
    with Node(*flags) as node, Gateway(f"--triton={node.grpc}", "--failover-timeout=1") as gateway:
        async with call(gateway, idle_ms=0) as caller:
            node.process.terminate()
            await until(lambda: not is_ready(gateway))
            await caller.say(np.tile(SPEECH, 3)[: -RATE // 2], packet=60)
            assert words(await caller.end()) == plain(CLIP_TEXT) * 3
        assert node.process.wait(30) == 0


@pytest.mark.thorough
async def test_a_stopped_instance_is_found_without_a_probe_landing_on_it(monkeypatch, capsys):
    """The supervisor runs in this process, so that its probes can be kept away."""

    async def lands_elsewhere(*_):
        pass

    monkeypatch.setattr(supervisor, "probe", lands_elsewhere)
    monkeypatch.setattr(supervisor, "_GLANCE_SECONDS", 0.02)
    models = Models(str(MODELS / "zipformer"), device="cpu", instances=2, threads=1)
    ports = claim_ports(Ports(grpc_port=0, metrics_port=0))
    with supervisor.open_node(models, ports, None) as node:
        await node.start()
        stubs = psutil.Process(node._triton.pid).children()
        _, second = (each for each in stubs if "asr_recognizer" in each.cmdline()[1])
        second.suspend()
        watching = asyncio.create_task(node.watch())
        await until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
        watching.cancel()
        await asyncio.wait([watching])
    assert "Restarting Triton: a model's process is stopped" in capsys.readouterr().err


@pytest.fixture
def nodes():
    flags = ["--model", MODELS / "zipformer", "--max-streams=2", "--drain-seconds=60"]
    with Node(*flags) as one, Node(*flags) as two:
        yield one, two


async def test_gateways_share_nodes_follow_dns_and_leave_a_draining_node(nodes):
    one, two = nodes
    names = {one.grpc}

    async def resolve(host, port):
        return set(names)

    cluster = Cluster(Settings(triton=("nodes.test:8001",)), resolve)
    with Gateway(f"--triton={one.grpc}", f"--triton={two.grpc}", "--failover-timeout=1") as gateway:
        await until(lambda: metric(gateway, "tritone_node_ready") == 2)
        async with cluster.watching(), call(gateway) as first, call(gateway) as second:
            await until(lambda: [node.occupancy.streams for node in cluster.serving] == [1])
            names = {two.grpc}
            await until(lambda: [node.address for node in cluster.serving] == [two.grpc])

            one.process.terminate()
            while one.process.poll() is None:  # long before its grace period is over
                await asyncio.gather(*(each.say(SPEECH[:8000], 0.1, 1) for each in (first, second)))
            assert metric(gateway, "tritone_failovers_total") == 1
            await first.end()

            two.kill()
            await second.say(SPEECH)
            assert await second.closed() == 1011
        assert second.events[-1].items() >= {"code": "unavailable", "retryable": True}.items()
