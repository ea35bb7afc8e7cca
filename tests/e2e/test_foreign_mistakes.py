"""Bad input and missing keys are refused in each protocol's own form, and hurt nobody else."""

import asyncio
import http.client
import json
import struct

import httpx
import numpy as np
import openai
import pytest
from deepgram import DeepgramClient
from websockets.exceptions import InvalidStatus

from tests.e2e.calls import PATIENCE, call, words
from tests.e2e.foreign import deepgram_environment, exchange, wav_of
from tests.support.audio import CLIP, CLIP_TEXT, plain, read, silence
from tests.support.servers import Gateway

NAN = np.full(1600, np.nan, np.float32).tobytes()
QUIET = silence(0.1).tobytes()
OVERSIZE = bytes((16 << 20) + 4)
FILES = [
    (b"", "empty"),
    (wav_of(silence(2))[:20_000], "truncated"),
    (CLIP.read_bytes()[:60], "truncated"),
    (b"These are notes, not audio.\n" * 50, "not audio"),
]
END = json.dumps({"is_speaking": False})
CLOSE_STREAM = json.dumps({"type": "CloseStream"})
LINEAR = "?encoding=linear16&sample_rate=16000"


def header(*fields):
    return struct.pack(f"<{len(fields)}i", *fields)


async def check_sherpa(server):
    for frames, code, cause in [
        ([NAN, "Done"], 1008, "NaN"),
        ([QUIET, OVERSIZE], 1009, "16 MiB"),
        (["Hello?"], 1008, "expected"),
        ([header(16000, len(NAN)), NAN], 1008, "NaN"),
        ([header(len(NAN)), NAN], 1008, "NaN"),
        ([header(1, len(QUIET)) + QUIET], 1008, "sample_rate"),
        ([header(2_000_000_000, len(QUIET))], 1008, "sample_rate"),
        ([header(16000, -4)], 1008, "float32"),
        ([header(16000, 2 * len(QUIET)) + QUIET, "Done"], 1008, "truncated"),
        ([header(16000, 8), QUIET], 1008, "more audio"),
        ([header(16000, len(OVERSIZE)), OVERSIZE], 1009, "16 MiB"),
    ]:
        replies, socket = await exchange(server, "/", frames)
        assert (replies, socket.close_code) == ([], code), cause
        assert cause in socket.close_reason


async def check_funasr(server):
    encoded = json.dumps({"mode": "offline", "wav_format": "mp3"})
    for frames, code, cause in [
        *(([encoded, file, END], 1008, cause) for file, cause in FILES if file),
        ([encoded, END], 1008, "empty"),
        (['{"mode": "2pass"'], 1008, "JSON"),
        (['{"audio_fs": 7}'], 1008, "sample_rate"),
        (['{"mode": "3pass"}'], 1008, "mode"),
        (['{"svs_lang": "xx"}', QUIET], 1008, "language"),
        (['{"svs_lang": "\\ud800"}', QUIET], 1008, "language"),
        (['{"hotwords": ["\\ud800"], "itn": 1e999}', QUIET], 1008, "hotwords"),
        (['{"hotwords": "\\ud800"}', QUIET], 1008, "hotwords"),
        (["{}", OVERSIZE], 1009, "16 MiB"),
    ]:
        (reply,), socket = await exchange(server, "/", frames)
        reply = json.loads(reply)
        assert (reply["is_end"], reply["is_final"], socket.close_code) == (True, False, code)
        assert cause in reply["error"]


async def check_deepgram_live(server):
    for query, frames, code, cause in [
        ("", [FILES[-1][0]], 1008, "not audio"),
        ("", [FILES[2][0], CLOSE_STREAM], 1008, "truncated"),
        ("?encoding=linear32", [NAN, CLOSE_STREAM], 1008, "NaN"),
        (LINEAR, [QUIET, "{"], 1008, "JSON"),  # before audio, it could be FreeSWITCH's metadata
        (LINEAR + "&language=xx", [QUIET], 1008, "language"),
        (LINEAR, [OVERSIZE], 1009, "16 MiB"),
    ]:
        (reply,), socket = await exchange(server, "/v1/listen" + query, frames)
        assert (json.loads(reply)["type"], socket.close_code) == ("Error", code)
        assert cause in json.loads(reply)["description"]
    with pytest.raises(InvalidStatus) as refusal:
        await exchange(server, "/v1/listen?encoding=linear16&sample_rate=99999999", [])
    assert refusal.value.response.status_code == 400
    assert "sample_rate" in json.loads(refusal.value.response.body)["err_msg"]


def check_deepgram_recordings(server):
    client = DeepgramClient(api_key="any", environment=deepgram_environment(server))
    for file, cause in FILES:
        with pytest.raises(Exception, match=f"(?s)status_code: 400.*err_msg.*{cause}"):
            client.listen.v1.media.transcribe_file(request=file)
    with pytest.raises(Exception, match="--allow-url"):
        client.listen.v1.media.transcribe_url(url=f"{server.url}/healthz")


def check_openai(server):
    create = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any").audio.transcriptions.create
    quiet = wav_of(silence(0.1))
    floats = quiet[:20] + struct.pack("<HHIIHH", 3, 1, 16000, 64000, 4, 32) + quiet[36:44] + NAN
    for file, options, cause in [
        *((file, {"stream": stream}, cause) for file, cause in FILES for stream in (False, True)),
        (floats, {}, "NaN"),
        (quiet[:24] + header(3) + quiet[28:], {}, "sample_rate"),
        (quiet, {"language": "xx"}, "language"),
        (quiet, {"response_format": "diarized_json"}, "--speaker-model"),
        (quiet, {"prompt": "word " * 1_000_000}, "maximum size"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause) as refusal:
            create(model="whisper-1", file=("a.wav", file), **options)
        assert refusal.value.type == "invalid_request_error"

    url = f"{server.url}/v1/audio/transcriptions"
    broken = {
        "content": b"--b\r\nnonsense",
        "headers": {"content-type": "multipart/form-data; boundary=b"},
    }
    for request in [{"json": {}}, {"files": {"audio": quiet}}, broken]:
        answer = httpx.post(url, **request, timeout=PATIENCE, trust_env=False)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "invalid_argument")

    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=PATIENCE)
    huge = broken["headers"] | {"content-length": str(5 << 30)}
    connection.request("POST", "/v1/audio/transcriptions", headers=huge)
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(
    "check",
    [check_sherpa, check_funasr, check_deepgram_live, check_deepgram_recordings, check_openai],
)
async def test_mistakes_beside_a_call(server, check):
    clip, logged = read(), len(server.log)
    async with call(server, idle_ms=0, partials=False) as neighbour:
        await neighbour.say(clip[:24_000])
        is_async = asyncio.iscoroutinefunction(check)
        await (check(server) if is_async else asyncio.to_thread(check, server))
        await neighbour.say(clip[24_000:])
        assert words(await neighbour.end()) == plain(CLIP_TEXT)
    assert "Traceback" not in server.log[logged:]


def test_keys_as_each_sdk_sends_them(server):
    quiet = wav_of(silence(0.1))
    with Gateway("--triton", server.grpc, "--api-key=sesame") as gateway:

        def ask_openai(key):
            client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=key)
            return client.audio.transcriptions.create(model="any", file=("a.wav", quiet)).text

        def listen(key):
            return DeepgramClient(api_key=key, environment=deepgram_environment(gateway)).listen.v1

        assert ask_openai("sesame") == ""
        with pytest.raises(openai.AuthenticationError, match="key is not valid"):
            ask_openai("wrong")
        assert httpx.get(f"{gateway.url}/v1/models", trust_env=False).status_code == 401
        with listen("sesame").connect(model="any") as socket:
            socket.send_close_stream()
            assert socket.recv().type == "Metadata"
        with pytest.raises(Exception, match="401"), listen("wrong").connect(model="any"):
            pass
        with pytest.raises(Exception, match="status_code: 401"):
            listen("wrong").media.transcribe_file(request=quiet)
    assert "sesame" not in gateway.log
