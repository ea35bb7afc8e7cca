"""Riva's port, with real gRPC in front of fake nodes."""

import asyncio
import contextlib
import socket
import time

import grpc
import pytest

from tests.e2e.calls import until
from tests.support.audio import pcm16
from tests.support.fake_node import FakeNode, service_of, spoken
from tests.support.riva import opening, request, results_in, riva_client, transcripts
from tritone_gateway.listeners import riva
from tritone_gateway.listeners.riva import RivaServer

Status = grpc.StatusCode
KEY = "a-key-that-is-long-enough"
PCM = {"encoding": "LINEAR_PCM", "sample_rate_hertz": 16_000}


class Caller:
    def __init__(self, service, channel, address):
        from riva.client.proto import health_pb2, health_pb2_grpc, riva_asr_pb2, riva_asr_pb2_grpc

        self.service, self.address, self.asr = service, address, riva_asr_pb2
        self.stub = riva_asr_pb2_grpc.RivaSpeechRecognitionStub(channel)
        self.health, self.ask = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest()

    def recognize(self, samples, key=KEY, **config):
        asked = self.asr.RecognizeRequest(config=PCM | config, audio=pcm16(samples))
        return self.stub.Recognize(asked, metadata=[("authorization", f"Bearer {key}")])

    async def stream(self, *words, **config):
        """One that is open, and has been sent these words."""
        call = self.stub.StreamingRecognize(metadata=[("authorization", f"Bearer {KEY}")])
        await call.write(opening(**config))
        await call.write(request(audio_content=pcm16(spoken(*words))))
        return call


@contextlib.asynccontextmanager
async def serving(*nodes, limit=8, **settings):
    riva_client()
    port = socket.create_server(("127.0.0.1", 0))
    address = port.getsockname()
    async with service_of(*nodes or [FakeNode()], **settings) as service:
        server = asyncio.create_task(RivaServer(service, None).serve(port, limit))
        await asyncio.sleep(0)
        try:
            async with grpc.aio.insecure_channel(f"127.0.0.1:{address[1]}") as channel:
                yield Caller(service, channel, address)
        finally:
            server.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await server


async def rest_of(call):
    """The finals that are still to come, and the call's status."""
    responses = []
    with contextlib.suppress(grpc.RpcError):
        while (response := await call.read()) is not grpc.aio.EOF:
            responses.append(response)
    return transcripts(each for each in results_in(responses) if each.is_final), await call.code()


async def test_keys_and_tokens():
    async with serving(api_keys=(KEY,)) as caller:
        token = caller.service.keys.tokens.make(KEY, int(time.time()) + 600, {})
        for key in KEY, token:
            assert transcripts((await caller.recognize(spoken(1, 0, 2), key)).results) == [
                "w1",
                " w2",
            ]
        refused = [
            caller.recognize(spoken(1), "wrong"),
            caller.stub.StreamingRecognize(iter([])),
            caller.stub.GetRivaSpeechRecognitionConfig(
                caller.asr.RivaSpeechRecognitionConfigRequest()
            ),
        ]
        assert [await each.code() for each in refused] == [Status.UNAUTHENTICATED] * 3
        assert (await caller.health.Check(caller.ask)).status == 1


async def test_a_keys_limit_holds_until_its_caller_hangs_up(tmp_path):
    (file := tmp_path / "keys").write_text(f"tenant {KEY} 1")
    async with serving(api_keys_file=file) as caller:
        first = await caller.stream(1, 0)
        await first.read()
        second = caller.recognize(spoken(2))
        assert await second.code() == Status.UNAVAILABLE
        assert "overloaded: the key tenant is at its limit" in await second.details()
        first.cancel()
        await until(lambda: not caller.service.counter.total("key tenant"))
        assert transcripts((await caller.recognize(spoken(2))).results) == ["w2"]


@pytest.mark.parametrize("limit", ["calls", "bytes of recordings"])
async def test_a_workers_limits(limit, monkeypatch):
    async with serving() as caller:
        with monkeypatch.context() as patch:
            patch.setitem(riva.LIMITS, limit, 0)
            assert f"too many {limit}" in await caller.recognize(spoken(1)).details()
        monkeypatch.setitem(riva.LIMITS, limit, 1 if limit == "calls" else 20_000)
        for _ in range(2):  # so the first gave back what it held
            assert await caller.recognize(spoken(1)).code() == Status.OK


async def test_a_request_that_never_comes_does_not_keep_its_turn(monkeypatch):
    monkeypatch.setattr(riva, "LONGEST_ARRIVAL_S", 0)
    async with (
        serving() as caller,
        grpc.aio.insecure_channel(f"127.0.0.1:{caller.address[1]}") as channel,
    ):
        call = channel.stream_stream("/nvidia.riva.asr.RivaSpeechRecognition/Recognize")()
        assert "did not arrive" in await call.details()


async def test_connections_are_limited():
    async def greeting(stack):
        reader, writer = await asyncio.open_connection(*caller.address)
        stack.callback(writer.close)
        with contextlib.suppress(ConnectionError):
            return await reader.read(1)

    async with serving(limit=1) as caller:
        with contextlib.ExitStack() as stack:
            assert [bool(await greeting(stack)) for _ in range(3)] == [True, True, False]


async def test_a_mistake_keeps_the_words_before_it_and_says_what_was_not_applied():
    async with serving() as caller:
        call = await caller.stream(1, max_alternatives=2)
        await call.write(opening())
        assert await rest_of(call) == (["w1"], Status.INVALID_ARGUMENT)
        assert (await call.trailing_metadata())["tritone-unsupported"] == "max_alternatives"
        assert await caller.recognize(spoken()).code() == Status.INVALID_ARGUMENT


async def test_a_stream_outlives_its_node():
    async with serving(*(nodes := [FakeNode(), FakeNode()])) as caller:
        call = await caller.stream(1, 0, 2)
        assert transcripts((await call.read()).results) == ["w1"]
        next(node for node in nodes if node.starts).state = "dead"
        await call.write(request(audio_content=pcm16(spoken(3, 0, 4))))
        await call.done_writing()
        assert await rest_of(call) == ([" w2 w3", " w4"], Status.OK)


async def test_a_drain_lets_open_calls_go_on_and_sends_new_ones_elsewhere():
    async with serving(drain_seconds=600) as caller:
        watch, call = caller.health.Watch(caller.ask), await caller.stream(1, 0)
        assert (await watch.read()).status == 1 and await call.read()
        draining = asyncio.create_task(caller.service.drain())
        assert (await watch.read()).status == 2
        assert "shutting_down" in await caller.recognize(spoken(1)).details()

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(caller.address) != 0

        await until(is_closed)
        await call.write(request(audio_content=pcm16(spoken(2))))
        await call.done_writing()
        assert await rest_of(call) == ([" w2"], Status.OK)
        await draining
        watch.cancel()


async def test_the_end_of_a_drain_gives_the_last_words():
    async with serving(drain_seconds=0) as caller:
        call = await caller.stream(1, interim_results=True)
        assert not (await call.read()).results[0].is_final
        await caller.service.drain()
        assert await rest_of(call) == (["w1"], Status.UNAVAILABLE)
