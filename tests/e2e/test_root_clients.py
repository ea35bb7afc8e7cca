"""Clients of sherpa and FunASR, from PyPI where there is one, against a real server."""

import asyncio
import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from funasr_client import async_file_asr

from tests.e2e.foreign import exchange, pieces, wav_of
from tests.support.audio import CLIP, CLIP_TEXT, RATE, pcm16, plain, read, silence
from tests.support.servers import Gateway

SPOKEN = plain(CLIP_TEXT)
FLOATS = read().tobytes()
TWICE = FLOATS + silence(2).tobytes() + FLOATS
KEY = "sesame"


@pytest.fixture(scope="module")
def wav(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "hello.wav"
    path.write_bytes(wav_of(read()))
    return path


def test_sherpa_onnx_streaming_client(server, wav):
    client = Path(sys.executable).with_name("sherpa-onnx-online-websocket-client")
    port = server.url.rpartition(":")[2]
    flags = ["--server-ip=127.0.0.1", f"--server-port={port}", "--seconds-per-message=0.05"]
    ran = subprocess.run([client, *flags, wav], capture_output=True, text=True, timeout=90)
    results = [json.loads(each) for each in re.findall(r'\{"text".*\}', ran.stdout + ran.stderr)]
    assert ran.returncode == 0
    assert plain(" ".join(each["text"] for each in results if each["is_final"])) == SPOKEN
    assert [each["is_eof"] for each in results] == [False] * (len(results) - 1) + [True]


async def test_sherpa_streaming_numbers_its_segments_and_times_their_tokens(server):
    replies, socket = await exchange(server, "/", [*pieces(TWICE, 4099), "Done"])
    first, second = [each for each in map(json.loads, replies) if each["final"] and each["text"]]
    assert socket.close_code == 1000
    assert (first["segment"], second["segment"]) == (0, 1)
    assert plain(first["text"]) == plain("".join(second["tokens"])) == SPOKEN
    assert len(second["timestamps"]) == len(second["tokens"])
    shift = len(read()) / RATE + 2
    assert second["start_time"] - first["start_time"] == pytest.approx(shift, abs=0.3)
    assert second["timestamps"][-2] == pytest.approx(first["timestamps"][-2], abs=0.3)


async def test_sherpa_onnx_utterances_share_a_connection(server):
    at_8_khz = read()[: len(read()) // 2 * 2].reshape(-1, 2).mean(axis=1).tobytes()
    frames = [
        *pieces(struct.pack("<ii", RATE, len(FLOATS)) + FLOATS, 10240),
        struct.pack("<ii", RATE, 0),
        struct.pack("<ii", 8000, len(at_8_khz)) + at_8_khz,
        "Done",  # as the Java client does, without waiting for the reply
    ]
    replies, socket = await exchange(server, "/", frames)
    whole, empty, narrow = map(json.loads, replies)
    assert (plain(whole["text"]), empty["text"], socket.close_code) == (SPOKEN, "", 1000)
    assert set(plain(narrow["text"])) >= {"synthetic", "screen", "still"}
    assert len(whole["timestamps"]) == len(whole["tokens"]) >= len(SPOKEN)


async def test_k2_utterances_get_bare_text(server):
    quiet = silence(1).tobytes()
    frames = [struct.pack("<i", len(FLOATS)), FLOATS, struct.pack("<i", len(quiet)), quiet, "Done"]
    (spoken, nothing), _ = await exchange(server, "/", frames)
    assert (plain(spoken), nothing) == (SPOKEN, "<EMPTY>")


@pytest.mark.parametrize("mode", [None, "offline"])
async def test_funasr_client(server, wav, mode):
    result = await async_file_asr(wav, server.ws_url, mode, hotwords={"synthetic": 20})
    assert plain(result["text"]) == SPOKEN
    assert len(result["timestamp"]) == len(SPOKEN)
    assert result["timestamp"] == sorted(result["timestamp"])
    assert result["timestamp"][-1][1] == pytest.approx(6850, abs=200)  # the end of the speech
    assert " ".join(each["text_seg"] for each in result["stamp_sents"]).lower().split() == SPOKEN


async def test_funasr_client_with_an_encoded_file(server):
    assert plain((await async_file_asr(CLIP, server.ws_url, "offline"))["text"]) == SPOKEN


async def test_funasr_online_text_only_grows(server):
    async def paced():
        yield json.dumps({"mode": "online", "is_speaking": True, "svs_lang": "en"})
        for piece in pieces(pcm16(read()), 1920):
            yield piece
            await asyncio.sleep(0.06)
        yield json.dumps({"is_speaking": False, "is_end": True})

    replies, _ = await exchange(server, "/", paced(), until=lambda reply: "is_end" in reply)
    replies = [json.loads(reply) for reply in replies]
    heard = plain("".join(reply["text"] for reply in replies))
    assert {reply["mode"] for reply in replies} == {"2pass-online"}
    assert [reply["is_final"] for reply in replies] == [False] * (len(replies) - 1) + [True]
    # The tiny model's first thoughts can be wrong, and cannot be taken back.
    assert sum(word in heard for word in SPOKEN) > len(SPOKEN) / 2
    assert len(heard) < len(SPOKEN) * 1.5


async def test_settings_and_a_key_in_the_address(server, wav):
    flags = ["--sherpa-final=stream", "--sherpa-ending=done", "--sherpa-reply=text"]
    flags += ["--sherpa-sample-rate=32000", "--sherpa-language=en", f"--api-key={KEY}"]
    doubled = read().repeat(2).tobytes() + silence(4).tobytes()
    with Gateway("--triton", server.grpc, *flags) as gateway:
        path = f"/?api_key={KEY}"
        (*results, last), _ = await exchange(gateway, path, [doubled, "Done"])
        (text,), _ = await exchange(gateway, path, [struct.pack("<ii", RATE, 0), "Done"])
        admitted = await async_file_asr(wav, gateway.ws_url + path)
        with pytest.raises(Exception, match="401"):
            await async_file_asr(wav, gateway.ws_url)
    finals = [each for each in map(json.loads, results) if each["is_final"]]
    assert [(plain(each["text"]), each["final"]) for each in finals] == [
        (SPOKEN, False),
        ([], True),
    ]
    assert (last, text) == ("Done!", "<EMPTY>")
    assert plain(admitted["text"]) == SPOKEN
