"""A server of several gateway workers and stage instances must behave as one of each does."""

import asyncio
import contextlib
import re
import shutil
import signal
import socket

import numpy as np
import psutil
import pytest

from tests.e2e.calls import call, finals_of, is_ready, metric, until
from tests.support.audio import RATE, read, silence
from tests.support.servers import MODELS, Gateway, Serve, run_tritone, wait_until
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton

SPEECH, SLOTS = read(), 7
SCALED = ["--model", MODELS / "zipformer", "--stage-instances=2", f"--max-streams={SLOTS}"]


@pytest.fixture(scope="module")
def scaled():
    with Serve(*SCALED, "--workers=2", "--wyoming-port=0") as server:
        yield server


def workers(gateway):
    first, *rest = gateway.tree
    return [first, *(each for each in rest if "--multiprocessing-fork" in each.cmdline())]


def metric_is(gateway, name, value):
    """Whichever worker answers."""
    return all(metric(gateway, name) == value for _ in range(4))


def callers_of(worker, gateway):
    port = int(gateway.url.rpartition(":")[2])
    own = (each for each in worker.net_connections() if each.laddr.port == port)
    return sum(each.status == psutil.CONN_ESTABLISHED for each in own)


async def test_connections_are_spread_over_the_workers(scaled):
    """The kernel deals them by a hash, so a handful may all go to one."""
    address = "127.0.0.1", int(scaled.url.rpartition(":")[2])
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(address))
        await until(lambda: all(callers_of(worker, scaled) for worker in workers(scaled)))


def test_every_worker_serves_every_listener(scaled):
    urls = re.findall(r'"listening[^"]*", "url": "[^"]+:(\d+)"', scaled.log)
    assert len(urls) == 2
    for worker in workers(scaled):
        listening = (each for each in worker.net_connections() if each.status == psutil.CONN_LISTEN)
        assert {each.laddr.port for each in listening} == set(map(int, urls))


def test_a_second_gateway_does_not_join_the_workers_on_their_port(scaled):
    port = scaled.url.rpartition(":")[2]
    result = run_tritone("gateway", "--workers=2", f"--port={port}", f"--triton={scaled.grpc}")
    assert result.stderr == f"Error: port {port} is taken; choose another with --port\n"


async def test_streams_give_the_same_finals_and_whole_metrics(scaled):
    assert len(scaled.stubs("asr_features")) == len(scaled.stubs("asr_detokenizer")) == 2
    alone = await finals_of(scaled, SPEECH)
    async with contextlib.AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(call(scaled)) for _ in range(6)]
        await until(lambda: metric_is(scaled, "tritone_open_streams", 6))
        assert metric(scaled, "tritone_node_slots") == SLOTS
        await asyncio.gather(*(each.say(SPEECH, packet=0.02, speed=4) for each in callers))
        assert alone and [await each.end() for each in callers] == [alone] * 6
    await until(lambda: metric(scaled, "tritone_streams_total", outcome="done") == 7)
    assert metric(scaled, "tritone_audio_seconds_total") == pytest.approx(7 * len(SPEECH) / RATE)


async def test_a_muted_line_changes_no_final_however_it_is_sent(scaled):
    audio = np.concatenate([silence(3.01), SPEECH, silence(40), SPEECH, silence(9)])
    whole = await finals_of(scaled, audio, packet=70)
    assert whole[-1]["start"] > 43 + len(SPEECH) / RATE
    assert await finals_of(scaled, audio, packet=0.02, speed=30) == whole


async def test_workers_share_a_keys_limit_and_one_that_is_killed_is_replaced(scaled, tmp_path):
    (keys := tmp_path / "keys").write_text("sales secret 2\n")
    key = {"additional_headers": {"Authorization": "Bearer secret"}}

    async def answer(stack):
        return (await stack.enter_async_context(call(gateway, key))).events[0].get("code", "ready")

    with Gateway(f"--triton={scaled.grpc}", "--workers=2", f"--api-keys-file={keys}") as gateway:
        async with contextlib.AsyncExitStack() as stack:
            first, second = workers(gateway)
            while not callers_of(second, gateway):  # the kernel chooses the worker
                await stack.aclose()
                await until(lambda: metric_is(gateway, "tritone_open_streams", 0))
                assert await answer(stack) == "ready"
            assert [await answer(stack) for _ in range(5)] == ["ready"] + ["overloaded"] * 4
            keys.write_text("sales secret 4\n")
            gateway.process.send_signal(signal.SIGHUP)
            await until(lambda: gateway.log.count("keys reloaded") == 2)
            assert [await answer(stack) for _ in range(3)] == ["ready"] * 2 + ["overloaded"]

            await until(lambda: metric_is(gateway, "tritone_refusals_total", 5))
            lost = callers_of(second, gateway)
            keys.write_text("a mistake, which the replacement must not read\n")
            second.kill()
            await until(lambda: "worker ended" in gateway.log)
            await until(lambda: metric(gateway, "tritone_open_streams") == 4 - lost)
            assert lost and metric(gateway, "tritone_refusals_total") == 5
            assert await answer(stack) == "ready"
        _, third = workers(gateway)
        first.kill()
        wait_until(lambda: not third.is_running() or third.status() == "zombie", 10, "the worker")


async def test_a_drain_waits_for_every_workers_streams(scaled):
    expected = await finals_of(scaled, SPEECH)
    with Gateway(f"--triton={scaled.grpc}", "--workers=3", "--drain-seconds=30") as gateway:
        everyone = workers(gateway)
        async with contextlib.AsyncExitStack() as stack:
            callers = [await stack.enter_async_context(call(gateway)) for _ in range(3)]
            gateway.process.send_signal(signal.SIGTERM)
            await until(lambda: gateway.log.count('"draining"') == 3)
            for caller in callers:
                assert not is_ready(gateway)
                await caller.say(SPEECH)
                assert await caller.end() == expected
        assert gateway.process.wait(20) == 0
        assert not any(each.is_running() for each in everyone)


async def test_workers_outlive_a_cleaned_folder_and_free_a_killed_ones_slots(scaled, tmp_path):
    await until(lambda: metric_is(scaled, "tritone_node_slots_taken", 0))
    flags = [f"--triton={scaled.grpc}", "--workers=2"]
    with Gateway(*flags, env={"TMPDIR": str(tmp_path)}) as gateway:
        folder = next(tmp_path.glob("tritone-gateway-*"))
        shutil.rmtree(folder.rename(tmp_path / "gone"))  # in one step, since they write to it
        async with contextlib.AsyncExitStack() as stack:
            _, second = workers(gateway)
            while not callers_of(second, gateway):
                await stack.enter_async_context(call(gateway))
            second.kill()
        await until(lambda: "worker ended" in gateway.log)
        await until(lambda: metric_is(gateway, "tritone_node_slots_taken", 0), seconds=45)
        assert gateway.log.count("worker ended") == 1 and "Traceback" not in gateway.log
        assert metric(gateway, "tritone_node_slots") == SLOTS


async def test_instances_admit_exactly_their_limit_between_them():
    """It has its own node, since a gateway that has seen one full refuses callers for a while."""
    with Serve(*SCALED) as server:
        triton = Triton(server.grpc)
        for _ in range(3):
            sequences = [NodeSequence(triton) for _ in range(4 * SLOTS)]
            starts = (each.send(start=Options()) for each in sequences)
            answers = await asyncio.gather(*starts, return_exceptions=True)
            refusals = [each.code for each in answers if isinstance(each, TritoneError)]
            assert refusals == ["overloaded"] * 3 * SLOTS
            await asyncio.gather(*(each.abandon() for each in sequences))
        await triton.close()


async def test_a_second_sigterm_leaves_nothing_behind(tmp_path):
    with Serve("--model", MODELS / "zipformer", env={"TMPDIR": str(tmp_path)}) as server:
        while server.process.poll() is None:
            server.process.terminate()
            await asyncio.sleep(0.001)
    assert (server.process.returncode, list(tmp_path.glob("tritone-*"))) == (0, [])
    assert "Traceback" not in server.log
