"""What one caller can make a gateway hold or do, on its real sockets and a fake node."""

import asyncio
import base64
import contextlib
import gc
import hashlib
import io
import json
import re
import socket
import tracemalloc
from functools import partial

import httpx
import numpy as np
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode

from tests.client.decoding import decode
from tests.client.recordings import FORMATS, encode, warble
from tests.e2e.calls import until
from tests.support.fake_node import FakeNode, spoken
from tritone_common.audio import AudioFormat, spool
from tritone_common.audio.pcm import to_s16le
from tritone_common.session.interface import Start
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.dialects.interface import SocketEndpoint
from tritone_gateway.dialects.native.stream import NativeDialect
from tritone_gateway.listeners import websocket
from tritone_gateway.listeners.ports import take_port
from tritone_gateway.listeners.registry import listeners
from tritone_gateway.listeners.wyoming import WyomingServer
from tritone_gateway.recordings import recording_audio
from tritone_gateway.settings import Settings
from tritone_gateway.workers import worker

MIB = 1 << 20
WORD = to_s16le(spoken(1))


class Running:
    def __init__(self, own, node, port):
        self.service, self.node, self.port = own.service, node, port
        self._peers = own.servers[0].peers

    def connect(self, path):
        return connect(f"ws://127.0.0.1:{self.port}{path}?api_key=one", proxy=None)

    def http(self):
        headers = {"Authorization": "Bearer one"}
        return httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{self.port}", headers=headers, trust_env=False, verify=False
        )

    async def is_empty(self):
        def is_answering():
            return any(re.search("run_asgi|Connection", repr(e)) for e in asyncio.all_tasks())

        await until(lambda: not (self._peers or is_answering() or self.node.sequences))


@pytest.fixture
async def gateway(monkeypatch, tmp_path):
    """Its one key may have one stream."""

    async def resolve(host, port):
        return {"node:1"}

    (keys := tmp_path / "keys").write_text("tenant one 1")
    node, port, stop = FakeNode(), take_port("127.0.0.1", 0, "--port", False), asyncio.Event()
    monkeypatch.setattr(
        worker, "Cluster", partial(Cluster, resolver=resolve, connect=lambda _: node)
    )
    late = SocketEndpoint("/late", lambda _: NativeDialect(), key_may_follow=True)
    monkeypatch.setattr(websocket, "ENDPOINTS", [*websocket.ENDPOINTS, late])
    monkeypatch.setattr(worker, "_collect_garbage_less", lambda: None)
    settings = Settings(api_keys_file=keys, drain_seconds=0)
    own = worker.Worker(worker.WorkerConfig(settings, listeners(settings)), [port])
    serving = asyncio.create_task(own.serve(stop))
    await own.until_all_are_ready()
    yield Running(own, node, port.getsockname()[1])
    stop.set()
    await serving


def framed(data, fin=True):
    kind, data = (Opcode.TEXT, data.encode()) if isinstance(data, str) else (Opcode.BINARY, data)
    return Frame(kind, data, fin).serialize(mask=True)


def append(audio):
    return json.dumps(
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(audio).decode()}
    )


MANUAL = json.dumps({"type": "session.update", "session": {"turn_detection": None}})
LONG = WORD * 400  # 6.4 MB
DROPS = {
    "behind a frame": ("/v1/stream", lambda: framed(LONG)),
    "behind two": ("/v1/stream", lambda: framed(LONG) * 2),
    "inside a frame": ("/v1/stream", lambda: framed(LONG)[:-1]),
    "behind a fragment": ("/v1/stream", lambda: framed(LONG, fin=False)),
    "behind bad audio": ("/v1/listen", lambda: framed(LONG)),
    "behind a long text": ("/v1/stream", lambda: framed("a" * len(LONG))),
    "behind a mistake": ("/", lambda: framed("Done") + framed(LONG)),
    "behind an append": ("/v1/realtime", lambda: framed(MANUAL) + framed(append(LONG))),
    "behind a refused event": ("/v1/realtime", lambda: framed("a" * len(LONG))),
}


@contextlib.asynccontextmanager
async def leaving_nothing(gateway):
    """The block takes megabytes, and they are free afterwards without a collection."""
    gc.disable()
    tracemalloc.start()
    try:
        yield
        await gateway.is_empty()
        gateway.node.requests.clear()
        held, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert most > 3 * MIB and held < MIB / 2


async def hang_up_behind(data, transport):
    transport.write(data)
    await until(lambda: not transport.get_write_buffer_size())
    await asyncio.sleep(0.05)  # any moment must do, and this one is likely past the last read
    transport.abort()


@pytest.mark.parametrize("name", DROPS)
async def test_a_dropped_connection_frees_its_memory_at_once(gateway, name):
    path, make = DROPS[name]
    data = make()
    async with leaving_nothing(gateway), gateway.connect(path) as caller:
        await hang_up_behind(data, caller.transport)


@pytest.mark.parametrize("path", ["/v1/audio/transcriptions", "/page/subtitles"])
@pytest.mark.parametrize("missing", [0, 1])
async def test_so_does_a_request_that_is_dropped_or_refused(gateway, path, missing):
    fields = {"prompt": "a" * 3 * MIB, "other": "a" * 3 * MIB}
    url = f"http://127.0.0.1:{gateway.port}{path}"
    request = httpx.Request("POST", url, data=fields, files={"file": b"no audio"})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    data = f"POST {path}?api_key=one HTTP/1.1\r\n{head}\r\n".encode() + request.read()
    data = data[: len(data) - missing]
    async with leaving_nothing(gateway):
        _, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        await hang_up_behind(data, writer.transport)


@pytest.mark.parametrize("missing", [0, 1])
async def test_so_does_wyoming(gateway, missing):
    chunk = {"type": "audio-chunk", "data": {"rate": 16_000, "width": 2, "channels": 1}}
    data = json.dumps(chunk | {"payload_length": len(LONG) + missing}).encode() + b"\n" + LONG
    port = socket.create_server(("127.0.0.1", 0))
    serving = asyncio.create_task(WyomingServer(gateway.service, None).serve(port, 1))
    async with leaving_nothing(gateway):
        _, writer = await asyncio.open_connection(*port.getsockname())
        await hang_up_behind(data, writer.transport)
        await until(lambda: not any("attend" in repr(each) for each in asyncio.all_tasks()))
    serving.cancel()


@pytest.mark.parametrize("path", ["/v1/stream", "/", "/v1/realtime", "/v1/listen", "/v2/listen"])
async def test_a_connection_without_audio_counts_against_its_key(gateway, path):
    async with gateway.connect(path), gateway.http() as http:
        await until(lambda: gateway.service.counter.total("key tenant"))
        with pytest.raises(InvalidStatus, match="503"):
            await gateway.connect("/v1/realtime")
        assert (await http.post("/v1/listen", content=b"a")).status_code == 503
        async with gateway.connect("/v1/stream") as surplus:
            await surplus.send('{"type": "start"}')
            assert "at its limit of 1" in await surplus.recv()
    await gateway.is_empty()
    assert gateway.service.counter.total("key tenant") == 0


async def test_a_key_may_follow_the_handshake_only_where_the_endpoint_says_so(gateway):
    url = f"ws://127.0.0.1:{gateway.port}"
    for address, origin, status in [
        ("/v1/stream", None, 401),
        ("/late?api_key=no", None, 401),
        ("/late", "http://a.example", 403),
    ]:
        with pytest.raises(InvalidStatus, match=str(status)):
            await connect(url + address, origin=origin, proxy=None)
    for frame, code in [(WORD, 1008), (bytes(MIB + 1), 1009)]:
        async with connect(f"{url}/late", proxy=None) as stranger:
            stranger.transport.write(framed(frame)[: len(WORD) + 20])
            await stranger.wait_closed()
        assert stranger.close_code == code


async def test_a_connection_counts_once_in_and_between_its_utterances(gateway):
    async with gateway.connect("/") as caller:
        for _ in range(2):
            for frame in ['{"mode": "offline"}', WORD, '{"is_speaking": false}']:
                await caller.send(frame)
            assert json.loads(await caller.recv())["text"] == "w1"
            assert gateway.service.counter.total("key tenant") == 1


async def test_an_upload_counts_while_it_comes_in_and_not_once_it_is_answered(gateway):
    async def body():
        yield WORD
        await until(lambda: gateway.service.counter.total("key tenant"))

    async with gateway.http() as http:
        for _ in range(2):
            assert (await http.post("/v1/listen?encoding=linear16", content=body())).is_success


@pytest.mark.parametrize("opcode", [Opcode.PING, Opcode.PONG, Opcode.CONT])
@pytest.mark.parametrize(("count", "code"), [(2_000, 1000), (50_000, 1008)])
async def test_a_flood_of_frames_that_are_no_messages_is_cut_off(gateway, opcode, count, code):
    scrap = Frame(opcode, b"", fin=opcode is not Opcode.CONT).serialize(mask=True)
    async with gateway.connect("/v1/stream") as caller:
        last = Frame(Opcode.CONT, WORD).serialize(mask=True)
        caller.transport.write(
            framed(b"", fin=False) + scrap * count + last + framed('{"type":"end"}')
        )
        with contextlib.suppress(ConnectionClosed):
            async for _ in caller:
                pass
    assert caller.close_code in (code, 1006 if code == 1008 else code)  # a reset may overtake it


async def test_an_upload_whose_index_is_last_needs_no_second_copy(gateway, monkeypatch):
    monkeypatch.setattr(spool, "MAX_SPOOL_MIB", 0)
    data = FORMATS["m4a-index-at-end"](warble())
    async with gateway.http() as http:
        whole = await http.post("/v1/listen", content=data)
        half = await http.post("/v1/listen", content=data[: len(data) // 2])
    assert whole.json()["metadata"]["duration"] == pytest.approx(2, abs=0.05)
    assert whole.json()["metadata"]["sha256"] == hashlib.sha256(data).hexdigest()
    assert "truncated" in half.json()["err_msg"]


async def test_such_an_upload_gives_the_samples_of_each_channel():
    data = encode(np.stack([warble(), warble()[::-1]]), "ipod", "aac", 44_100, "stereo")
    start = Start(AudioFormat("auto", split_channels=True))
    async with recording_audio(io.BytesIO(data), start, len) as audio:
        frames = [frame async for frame in audio]
    passed_on = await decode(frames, whole_file=True, split_channels=True)
    np.testing.assert_allclose(passed_on, await decode([data], split_channels=True), atol=1e-6)
