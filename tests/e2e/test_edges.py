"""What one caller, a lack of descriptors or a stalled gateway may not do to a stream."""

import asyncio
import contextlib
import json
import resource
import signal
import socket

import httpx
import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.e2e.calls import call, finals_of, is_ready, metric, until, words
from tests.support.audio import CLIP, CLIP_TEXT, RATE, plain, read
from tests.support.servers import MODELS, Gateway, Serve, run_tritone

SPEECH = read()
UPLOAD = (
    b"POST /v1/listen HTTP/1.1\r\nHost: localhost\r\nContent-Type: audio/wav\r\n"
    b"Content-Length: 100000\r\n\r\n"
)


def address_of(server):
    host, port = server.url.removeprefix("http://").split(":")
    return host, int(port)


def with_key(key):
    return {"additional_headers": {"Authorization": f"Bearer {key}"}}


def logged(server, event):
    lines = (json.loads(line) for line in server.log.splitlines() if line.startswith("{"))
    return [line for line in lines if line["event"] == event]


@pytest.fixture
def sockets():
    """Opens connections, and closes them after the test."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(socket.create_connection(address_of(server), 30))


async def test_more_connections_than_descriptors_cost_an_open_stream_nothing(sockets):
    with Serve("--model", MODELS / "zipformer").limited("--nofile=256:256") as server:
        expected = await finals_of(server, SPEECH)
        async with call(server, idle_ms=0) as caller:
            await caller.say(SPEECH[: 2 * RATE])
            for _ in range(1000):
                sockets(server)
            assert await finals_of(server, SPEECH) == expected  # a silent one makes way

            stalled = []
            while not (refused := logged(server, "refused")):
                assert len(stalled) < 256
                stalled.append(sockets(server))
                stalled[-1].sendall(UPLOAD)
                await asyncio.sleep(0.005)
            assert "too many connections" in refused[0]["reason"]
            assert sockets(server).recv(1000).startswith(b"HTTP/1.1 503")
            await caller.say(SPEECH[2 * RATE :])
            assert await caller.end() == expected
        for each in stalled:
            each.close()
        gateway, port = psutil.Process(server.process.pid), address_of(server)[1]
        await until(lambda: sum(c.laddr.port == port for c in gateway.net_connections()) < 9)
        assert await finals_of(server, SPEECH) == expected
        assert "Restarting" not in server.log


async def test_a_request_that_only_trickles_is_dropped_and_a_slow_upload_is_not(server):
    async def trickle(head, rest, step):
        reader, writer = await asyncio.open_connection(*address_of(gateway))
        writer.write(head)
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            for first in range(0, len(rest), step):
                if reader.at_eof():
                    break
                writer.write(rest[first : first + step])
                await writer.drain()
                await asyncio.sleep(0.1)
            return await reader.read(12)
        return b""

    audio = CLIP.read_bytes()
    whole = UPLOAD.replace(b"100000", b"%d" % len(audio))
    with Gateway("--triton", server.grpc, "--peer-timeout=1") as gateway:
        answers = await asyncio.gather(
            trickle(b"", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: %060d\r\n\r\n" % 0, 1),
            trickle(UPLOAD.replace(b"100000", b"80"), bytes(80), 1),
            trickle(whole, audio, len(audio) // 30),
        )
    assert answers == [b"", b"", b"HTTP/1.1 200"]


async def test_a_gateway_that_was_paused_does_not_take_its_caller_for_idle(server):
    with Gateway("--triton", server.grpc) as gateway:
        async with call(gateway, idle_ms=500) as caller:
            talk = asyncio.create_task(caller.say(SPEECH[: int(3.5 * RATE)], 0.02, speed=1))
            await asyncio.sleep(1)
            (process := psutil.Process(gateway.process.pid)).suspend()
            await asyncio.sleep(1.2)
            process.resume()
            await talk
            await caller.say(SPEECH[int(3.5 * RATE) :])
            finals = await caller.end()
    assert "idle" not in [final["reason"] for final in finals]
    assert words(finals) == plain(CLIP_TEXT)


async def test_a_live_flac_stream_gives_all_its_words_at_finalize(server):
    async with call(server, encoding="auto", idle_ms=0) as caller:
        await caller.socket.send(CLIP.read_bytes())
        await caller.send("finalize")
        await caller.next("finalized")
        assert words(caller.of("final")) == plain(CLIP_TEXT)


async def test_named_keys_have_their_own_limits_and_are_read_again_on_sighup(server, tmp_path):
    (file := tmp_path / "keys").write_text("sales first-secret 1\nsupport second-secret\n")
    with Gateway(
        "--triton", server.grpc, "--api-keys-file", file, "--metrics-key=last-secret"
    ) as gateway:
        async with call(gateway, with_key("first-secret")) as kept:
            async with call(gateway, with_key("first-secret")) as surplus:
                assert "sales is at its limit of 1" in surplus.events[0]["message"]
            async with call(gateway, with_key("second-secret")) as other:
                assert other.of("ready")

            file.write_text("support second-secret\nnew third-secret\n")
            gateway.process.send_signal(signal.SIGHUP)
            await until(lambda: logged(gateway, "keys reloaded"))
            with pytest.raises(InvalidStatus, match="401"):
                await finals_of(gateway, SPEECH, connection=with_key("first-secret"))
            async with call(gateway, with_key("third-secret")) as newcomer:
                assert newcomer.of("ready")
            await kept.say(SPEECH[: 2 * RATE])
            await kept.end()
        assert metric(gateway, "tritone_key_audio_seconds_total") == 0  # to a stranger
        page = httpx.get(f"{gateway.url}/metrics?api_key=last-secret", trust_env=False).text
        assert 'tritone_key_audio_seconds_total{key="sales"} 2.0' in page
        await until(lambda: len(logged(gateway, "stream closed")) == 3)
        assert logged(gateway, "stream closed")[-1]["key"] in ("sales", "new")
        assert [line["reason"][:14] for line in logged(gateway, "refused")] == [
            "the key sales ",
            "the API key is",
        ]
        assert "secret" not in gateway.log + page


def test_an_empty_key_variable_is_warned_of(server):
    with Gateway("--triton", server.grpc, env={"TRITONE_API_KEY": ""}) as gateway:
        assert "TRITONE_API_KEY is set but empty" in gateway.log
        assert is_ready(gateway)
    refused = run_tritone("gateway", "--port=0", "--host=127.1", env={"TRITONE_API_KEY": ""})
    assert refused.returncode == 1 and "--allow-anonymous" in refused.stderr


async def test_a_websocket_under_a_foreign_name_is_refused(server):
    with socket.create_connection(address_of(server)) as own, pytest.raises(InvalidStatus) as no:
        await connect("ws://rebound.example/v1/stream", sock=own, proxy=None)
    assert json.loads(no.value.response.body)["code"] == "forbidden"


async def test_an_unknown_websocket_path_says_what_is_served(server):
    with pytest.raises(InvalidStatus) as refusal:
        await connect(f"{server.ws_url}/v2/nothing?api_key=hidden", proxy=None)
    assert refusal.value.response.status_code == 404
    assert "/v1/stream" in json.loads(refusal.value.response.body)["message"]
    assert "/v2/nothing" in [line.get("path") for line in logged(server, "refused")]
    assert "hidden" not in server.log
