"""A caller for each dialect. It returns once the server has said that all is done, or raises."""

import asyncio
import base64
import json
import struct
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode

import grpc
import httpx
from google.protobuf.json_format import MessageToDict
from websockets.asyncio.client import connect
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

from perf.endurance.soak.calls import Call
from perf.endurance.soak.servers import KEY
from tests.support import riva, telephony
from tritone_common.audio import SAMPLE_RATE
from tritone_common.process.tasks import together

Frame = bytes | str | dict[str, Any]

_RAW = {"encoding": "linear16", "sample_rate": SAMPLE_RATE}


class Failed(Exception):
    """The server sent an error, or did not end as its protocol says."""


def http(call: Call) -> httpx.AsyncClient:
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.AsyncClient(
        base_url=call.gateway.url, headers=headers, trust_env=False, timeout=None, verify=False
    )


def body(answer: httpx.Response) -> Any:
    if answer.is_error:
        raise Failed(f"{answer.status_code} {answer.text}")
    return answer.json()


async def _exchange(
    call: Call,
    path: str,
    frames: Iterable[Frame | AsyncIterable[Frame]],
    take: Callable[[Any], object],
    **query: object,
) -> None:
    """Send the frames, while `take` gets each message until it says that one was the last."""
    address = f"ws://127.0.0.1:{call.gateway.port}{path}?{urlencode(query | {'api_key': KEY})}"
    async with connect(address, ping_interval=None, proxy=None, open_timeout=None) as socket:

        async def send(frame: Frame) -> None:
            await socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)

        async def write() -> None:
            for each in frames:
                if isinstance(each, AsyncIterable):
                    async for frame in each:
                        await send(frame)
                else:
                    await send(each)

        async def read() -> None:
            async for frame in socket:
                message = call.see(json.loads(frame))
                if "error" in message or message.get("type") in ("error", "Error"):
                    raise Failed(frame)
                if take(message):
                    return
            if path != "/v1/twilio" and not take({"type": "closed"}):
                raise Failed(f"closed early: {socket.close_code} {socket.close_reason}")

        await together(write(), read())


def _take_native(call: Call, event: dict[str, Any]) -> bool:
    if event["type"] == "final":
        call.add_final(event["text"], event["channel"])
    elif event["type"] == "error":
        raise Failed(event)
    return bool(event["type"] == "done")


async def _await_callbacks(call: Call) -> None:
    taken = 0
    while True:
        for event in call.callbacks.of(call.tag)[taken:]:
            taken += 1
            if _take_native(call, call.see(event)):
                return
        await asyncio.sleep(0.2)


async def native(call: Call) -> None:
    shape = {"channels": call.clip.channels, "split_channels": True, "tag": call.tag}
    frames = {"type": "start", **shape}, call.packets(call.clip.interleaved), {"type": "end"}
    await _exchange(call, "/v1/stream", frames, lambda e: _take_native(call, e), **call.masks)


async def native_compressed(call: Call) -> None:
    start = {"type": "start", "encoding": "auto", "idle_ms": 0, "tag": call.tag}
    frames = start, call.packets(call.clip.file), {"type": "end"}
    await _exchange(call, "/v1/stream", frames, lambda e: _take_native(call, e), **call.masks)


async def sherpa(call: Call) -> None:
    def take(result: Any) -> object:
        if result.get("is_final"):
            call.add_final(result["text"])
        return result.get("is_eof")

    await _exchange(call, "/", (call.packets(call.clip.f32le), "Done"), take, **call.masks)


async def sherpa_offline(call: Call) -> None:
    def take(result: Any) -> object:
        call.add_final(result.get("text", ""))
        return "text" in result

    header = struct.pack("<ii", SAMPLE_RATE, len(call.clip.f32le))
    await _exchange(call, "/", (header, call.packets(call.clip.f32le)), take, **call.masks)


async def funasr(call: Call) -> None:
    def take(result: Any) -> object:
        if result.get("mode") == "2pass-offline":
            call.add_final(result["text"])
        return result.get("is_final")

    frames = {"mode": "2pass", **call.masks}, call.packets(call.clip.s16le), {"is_speaking": False}
    await _exchange(call, "/", frames, take)


async def deepgram(call: Call) -> None:
    def take(result: Any) -> object:
        if result.get("is_final"):
            call.add_final(result["channel"]["alternatives"][0]["transcript"])
        return result["type"] == "Metadata"

    frames = call.packets(call.clip.s16le), {"type": "CloseStream"}
    await _exchange(call, "/v1/listen", frames, take, **_RAW, **call.masks, interim_results="true")


async def flux(call: Call) -> None:
    def take(result: Any) -> object:
        if result.get("event") == "EndOfTurn":
            call.add_final(result["transcript"])
        return result["type"] == "closed"

    frames = call.packets(call.clip.s16le), {"type": "CloseStream"}
    await _exchange(call, "/v2/listen", frames, take, **_RAW, **call.masks)


async def realtime(call: Call) -> None:
    def take(event: Any) -> object:
        is_last = event["type"].endswith("transcription.completed")
        call.add_final(event["transcript"] if is_last else "")
        return is_last

    shape = {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}, "turn_detection": None}
    update = {"type": "session.update", "session": {"audio": {"input": shape}}}
    appends = (
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(packet).decode()}
        async for packet in call.packets(call.clip.s16le)
    )
    frames = update, appends, {"type": "input_audio_buffer.commit"}
    await _exchange(call, "/v1/realtime", frames, take, **call.masks)


async def twilio(call: Call) -> None:
    tracks = dict(zip(["inbound", "outbound"], call.clip.mulaw, strict=False))
    start = telephony.twilio_start(tracks, call.tag, partials="true", **call.masks)
    frames = *start, call.paced(telephony.twilio_media(**tracks)), telephony.STOP
    await together(_exchange(call, "/v1/twilio", frames, bool), _await_callbacks(call))


async def audiosocket(call: Call) -> None:
    async def speak() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", call.gateway.audiosocket_port)
        with closing(writer):
            writer.write(telephony.audiosocket_start(call.tag))
            async for packet in call.paced(telephony.audiosocket_audio(call.clip.narrow)):
                writer.write(packet)
                await writer.drain()
            writer.write(telephony.packet(0))
            await reader.read()

    await together(speak(), _await_callbacks(call))


async def wyoming(call: Call) -> None:
    async with AsyncTcpClient("127.0.0.1", call.gateway.wyoming_port) as client:
        with suppress(ConnectionError):  # the reason is there to be read
            async for packet in call.packets(call.clip.s16le):
                await client.write_event(AudioChunk(SAMPLE_RATE, 2, 1, packet).event())
            await client.write_event(AudioStop().event())
        answer = await client.read_event()
    if not answer or answer.type != "transcript":
        raise Failed(answer)
    call.add_final(answer.data["text"])


async def riva_streaming(call: Call) -> None:
    async def requests() -> AsyncIterator[Any]:
        yield riva.opening(interim_results=True, custom_configuration=call.masks)
        async for packet in call.packets(call.clip.s16le):
            yield riva.request(audio_content=packet)

    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(f"127.0.0.1:{call.gateway.riva_port}", options) as channel:
        stub = riva.riva_client().proto.riva_asr_pb2_grpc.RivaSpeechRecognitionStub(channel)
        key = [("authorization", f"Bearer {KEY}")]
        async for response in stub.StreamingRecognize(requests(), metadata=key):
            call.see(MessageToDict(response))
            for text in riva.transcripts(each for each in response.results if each.is_final):
                call.add_final(text)


async def openai_upload(call: Call) -> None:
    fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word", **call.masks}
    async with http(call) as client:
        file = {"file": (call.clip.name, call.clip.file)}
        answer = await client.post("/v1/audio/transcriptions", data=fields, files=file)
    call.add_final(call.see(body(answer))["text"])


async def deepgram_upload(call: Call) -> None:
    async with http(call) as client:
        answer = await client.post("/v1/listen", content=call.clip.file, params=call.masks)
    [channel] = call.see(body(answer))["results"]["channels"]
    call.add_final(channel["alternatives"][0]["transcript"])


async def job(call: Call) -> None:
    """It outlives its gateway, so every request is sent again until it is answered."""

    async def insist(method: str, path: str, **request: Any) -> httpx.Response:
        while True:
            with suppress(httpx.TransportError):
                if (answer := await client.request(method, path, **request)).status_code != 503:
                    return answer
            await asyncio.sleep(1)

    query = {"callback": f"{call.callbacks.url}?tag={call.tag}", "tag": call.tag, **call.masks}
    once = {"Idempotency-Key": call.tag}
    async with http(call) as client:
        accepted = await insist(
            "POST", "/v1/jobs", content=call.clip.file, params=query, headers=once
        )
        path = f"/v1/jobs/{body(accepted)['id']}"
        while (state := body(await insist("GET", path)))["status"] in ("queued", "running"):
            await asyncio.sleep(1)
        if state["status"] != "done":
            raise Failed(state)
        call.add_final(call.see(body(await insist("GET", f"{path}/transcript")))["text"])
        while not (posts := call.see(call.callbacks.of(call.tag))):
            await asyncio.sleep(0.2)
        await insist("DELETE", path)
    if len(posts) > 1:
        raise Failed(f"its callback came under {len(posts)} ids")


DIALECTS: dict[str, Callable[[Call], Awaitable[None]]] = {
    caller.__name__: caller
    for caller in (
        *(native, native_compressed, sherpa, sherpa_offline, funasr, deepgram, flux, realtime),
        *(twilio, audiosocket, wyoming, riva_streaming, openai_upload, deepgram_upload, job),
    )
}
CANNOT_ASK_FOR_MASKS = {"audiosocket", "wyoming"}
