"""Overload, the second pass, shutdown, TLS and keys, and peers that die."""

import asyncio
import contextlib
import json
import socket
import ssl
import subprocess
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException
from websockets.exceptions import InvalidStatus

from tests.e2e.calls import call, finals_of, is_ready, metric, until, words
from tests.support.audio import CLIP_SENTENCES, CLIP_TEXT, RATE, plain, read, silence
from tests.support.servers import MODELS, TINY, Gateway, Serve, run_tritone
from tests.support.triton import infer

SPEECH = read()
STREAMS = 8


def serve_two_passes():
    """The first pass has random weights, so any right word is the second's."""
    models = ["--model", MODELS / "zipformer", "--final-model", TINY]
    return Serve(*models, f"--max-streams={STREAMS}", "--max-delay=60")


@pytest.fixture(scope="module")
def two_pass():
    with serve_two_passes() as running:
        yield running


@pytest.fixture
def doomed():
    with serve_two_passes() as running:
        yield running


async def test_the_second_pass_gives_the_finals_with_or_without_a_first(two_pass):
    audio = np.concatenate([silence(5), SPEECH])
    async with call(two_pass) as caller:
        await caller.say(audio[: 7 * RATE])
        await caller.say(audio[7 * RATE :], 0.1, speed=3)  # else there may be no time for partials
        finals = await caller.end()
    assert words(finals) == plain(CLIP_TEXT)
    assert [round(final["words"][0]["start"]) for final in finals] == [5, 9]
    assert caller.of("partial")
    assert [final["segment"] for final in finals] == [0, 1]
    assert await finals_of(two_pass, audio, partials=False) == finals


async def test_at_three_times_capacity_the_admitted_hear_what_an_idle_server_gives(two_pass):
    idle = await finals_of(two_pass, SPEECH)
    refusals = metric(two_pass, "tritone_refusals_total", code="overloaded")
    async with contextlib.AsyncExitStack() as stack:
        opening = [stack.enter_async_context(call(two_pass)) for _ in range(3 * STREAMS)]
        callers = await asyncio.gather(*opening)
        admitted = [caller for caller in callers if caller.of("ready")]
        assert len(admitted) == STREAMS
        for caller in set(callers) - set(admitted):
            assert await caller.closed() == 1013
            assert caller.events[0].items() >= {"code": "overloaded", "retryable": True}.items()
        await asyncio.gather(*(caller.say(SPEECH, 0.1, speed=4) for caller in admitted))
        assert [await caller.end() for caller in admitted] == [idle] * STREAMS
    assert metric(two_pass, "tritone_refusals_total", code="overloaded") == refusals + 2 * STREAMS


async def test_dropped_connections_free_their_slots(two_pass):
    for _ in range(STREAMS + 1):
        async with call(two_pass) as caller:
            assert caller.of("ready")
            await caller.say(SPEECH)
            caller.socket.transport.abort()
        await until(lambda: metric(two_pass, "tritone_node_slots_taken") == 0)


async def test_a_node_that_falls_behind_gets_no_new_streams(two_pass):
    with Gateway("--triton", two_pass.grpc, "--max-delay=0.001") as gateway:
        async with call(gateway) as admitted:
            refusal = None
            for turns in range(1, 100):  # the lag is a median of recent waits, so keep them coming
                await admitted.say(SPEECH[:RATE])
                await admitted.send("finalize")
                await admitted.next("finalized", turns)
                async with call(gateway) as late:
                    if refusal := late.events[0].get("message"):
                        break
                await asyncio.sleep(0.7)  # audio that is ahead of the clock is not live
            assert "falling behind" in refusal
            assert len(await admitted.end()) == turns


@pytest.mark.thorough
async def test_a_second_pass_that_fails_is_an_error_and_not_the_first_pass_text(two_pass):
    with Gateway("--triton", two_pass.grpc, "--failover-timeout=0") as gateway:
        async with call(gateway, idle_ms=0) as caller:
            await caller.say(SPEECH[: 2 * RATE])
            await caller.next("partial")
            second_model = two_pass.stubs("offline_detokenizer")[0]
            second_model.suspend()
            await caller.send("finalize")
            await asyncio.sleep(0.5)
            with contextlib.suppress(psutil.NoSuchProcess):  # Triton ends it after a second
                second_model.kill()
            assert await caller.closed() == 1011
    assert not caller.of("final")
    await until(lambda: "Restarting" in two_pass.log and is_ready(two_pass))


@pytest.mark.thorough
async def test_a_stage_that_stood_still_with_a_clip_in_hand_never_answers(two_pass):
    """Triton might take the answer for its next caller's."""
    [relay] = two_pass.stubs("offline_recognizer")
    [recognizer] = two_pass.stubs("asr_recognizer")
    idle = recognizer.cpu_times().user
    clip = np.tile(SPEECH, 12)
    asking = asyncio.create_task(asyncio.to_thread(infer, two_pass.grpc, "offline_asr", clip))
    await until(lambda: recognizer.cpu_times().user > idle + 0.2)
    relay.suspend()
    await asyncio.sleep(0.9)
    relay.resume()
    with pytest.raises(InferenceServerException):
        await asking
    await until(lambda: "offline_recognizer stood still" in two_pass.log)
    await until(lambda: not relay.is_running() and is_ready(two_pass))


@pytest.mark.thorough
@pytest.mark.parametrize("stage", ["asr_detokenizer", "offline_detokenizer"])
async def test_a_batch_that_waited_out_a_pause_is_answered_only_if_callers_have_tickets(
    doomed, stage
):
    [stub] = doomed.stubs(stage)
    whole = {"sequence_id": 7, "sequence_start": True, "sequence_end": True}
    ensemble, flags = (
        ("streaming_asr", whole) if stage == "asr_detokenizer" else ("offline_asr", {})
    )
    ask = partial(asyncio.to_thread, infer, doomed.grpc, ensemble, silence(0.1), **flags)

    async def ask_in_a_pause(**ticket):
        await asyncio.sleep(0.6)  # so that no earlier answer is still leaving
        stub.suspend()
        await asyncio.sleep(0.4)
        asking = asyncio.create_task(ask(parameters=ticket))
        await asyncio.sleep(0.32)
        with contextlib.suppress(psutil.NoSuchProcess):
            stub.resume()
        return await asking

    expected = await finals_of(doomed, SPEECH)
    assert (await ask_in_a_pause(ticket=5))[1]["ticket"] == 5
    await ask()
    with pytest.raises(InferenceServerException):
        await ask_in_a_pause()
    await until(lambda: not stub.is_running() and is_ready(doomed))
    assert await finals_of(doomed, SPEECH) == expected


async def test_sigterm_gives_live_streams_their_finals_and_leaves_nothing(doomed):
    processes = doomed.tree
    regions = {
        Path(mapping.path)
        for process in processes
        for mapping in process.memory_maps()
        if mapping.path.startswith("/dev/shm/")
    }
    async with contextlib.AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(call(doomed, idle_ms=0)) for _ in range(8)]
        for caller in callers:
            await caller.say(SPEECH[: int(7.1 * RATE)])  # its second sentence is still open
        doomed.process.terminate()
        await until(lambda: not is_ready(doomed))
        async with call(doomed) as late:
            assert await late.closed() == 1012
        for caller in callers:
            assert await caller.closed() == 1012
            assert words(caller.of("final")) == plain(CLIP_TEXT)
            assert caller.events[-1]["code"] == "shutting_down"
    assert doomed.process.wait(60) == 0
    assert not psutil.wait_procs(processes, timeout=10)[1]
    assert regions
    assert not [region for region in regions if region.exists()]


@pytest.fixture(scope="module")
def guarded(server, tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "both.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True)
    flags = ["--triton", server.grpc, "--tls-cert", pem, "--allow-origin=https://app.example"]
    with Gateway(*flags, env={"TRITONE_API_KEY": "old-secret,new-secret"}) as running:
        running.tls = ssl.create_default_context(cafile=pem)
        yield running


async def test_a_browser_gives_its_key_over_tls_and_no_log_holds_it_or_the_words(guarded):
    page = {"origin": "https://app.example", "subprotocols": ["bearer", "new-secret"]}
    async with call(guarded, {"ssl": guarded.tls, **page}, hotwords=["synthetic"]) as caller:
        assert caller.socket.subprotocol == "bearer"
        await caller.say(SPEECH[: int(3.5 * RATE)])
        assert words(await caller.end()) == plain(CLIP_SENTENCES[0])
    httpx.get(f"{guarded.url}/readyz?api_key=old-secret", verify=guarded.tls, trust_env=False)
    await until(lambda: "stream closed" in guarded.log)
    lines = [json.loads(line) for line in guarded.log.splitlines() if "Ready on" not in line]
    own = [line["event"] for line in lines if line.get("stream") == caller.events[0]["id"]]
    assert own == ["stream opened", "stream closed"]
    assert "secret" not in guarded.log
    assert "synthetic" not in guarded.log


@pytest.mark.parametrize(
    ("key", "origin", "status"),
    [("", None, 401), ("wrong", None, 401), ("old-secret", "https://other.example", 403)],
)
async def test_strangers_are_refused_at_the_handshake(guarded, key, origin, status):
    headers = {"Authorization": f"Bearer {key}".strip()}
    with pytest.raises(InvalidStatus) as refusal:
        async with call(
            guarded, {"ssl": guarded.tls, "additional_headers": headers, "origin": origin}
        ):
            pass
    assert refusal.value.response.status_code == status
    assert json.loads(refusal.value.response.body)["retryable"] is False


async def test_dead_peers_and_those_that_do_not_read_are_dropped_and_quiet_ones_kept(server):
    with Gateway("--triton", server.grpc, "--peer-timeout=1") as gateway:
        async with call(gateway) as quiet, call(gateway) as dead, call(gateway) as deaf:
            mute, unsent_request = await asyncio.open_connection(*gateway.url[7:].split(":"))
            for caller in (dead, deaf):
                caller.socket.transport.pause_reading()
            connection = deaf.socket.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)

            async def keep_asking():
                while True:
                    await deaf.send("finalize", id="😀" * 256)
                    await asyncio.sleep(0)

            asking = asyncio.create_task(keep_asking())
            await until(lambda: gateway.log.count('"dropped"') == 2)
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)
            for caller in (dead, deaf):
                caller.socket.transport.abort()
            await until(mute.at_eof)
            unsent_request.close()
            await quiet.end()


def test_a_gateway_that_cannot_start_says_why_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_tritone("gateway", "--port", port, "--triton", f"127.0.0.1:{port}")
    assert result.returncode == 1
    assert result.stderr == f"Error: port {port} is taken; choose another with --port\n"
