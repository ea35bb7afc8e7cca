"""Turns, and the protocols that voice agents speak, against a real server."""

import asyncio
import base64
import contextlib
import json
import signal
import subprocess

import numpy as np
import openai
import psutil
import pytest
import soxr
from deepgram import AsyncDeepgramClient
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe

from perf.accuracy.conversations import read_channels
from tests.e2e.calls import PATIENCE, call, finals_of, until, words
from tests.e2e.foreign import deepgram_environment, pieces, wav_of
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, pcm16, plain, read, silence
from tests.support.servers import TRITONE, Gateway, free_ports, run_example

SPOKEN = plain(CLIP_TEXT)
FIRST = read()[: int(3.7 * RATE)]  # a sentence and its pause


def wyoming_port(server):
    return int(server.arguments[server.arguments.index("--wyoming-port") + 1])


@pytest.mark.parametrize(
    ("pause", "finalizes", "turns"), [(0.9, False, 2), (0.05, False, 1), (0.05, True, 2)]
)
async def test_the_next_turn_is_announced_while_a_final_is_being_read(
    server, pause, finalizes, turns
):
    [recognizer], word = server.stubs("asr_recognizer"), FIRST[: round(0.8 * RATE)]
    async with call(server, speech_events=True, idle_ms=0) as caller:
        recognizer.send_signal(signal.SIGSTOP)
        try:
            # In two parts, since the detector gives up on a backlog of 2 s.
            await caller.say(word[: RATE // 2], packet=0.1)
            await asyncio.wait_for(caller.next("speech_started"), 3)
            await caller.say(np.concatenate([word[RATE // 2 :], silence(pause)]), packet=0.1)
            if finalizes:
                await caller.send("finalize")
            await caller.say(word[: RATE // 2], packet=0.1)
            await asyncio.wait_for(caller.next("speech_started", turns), 3)
            assert not caller.of("final")
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                recognizer.send_signal(signal.SIGCONT)
        finals = await caller.end()
    told = [(e["type"], e["time"]) for e in caller.events if e["type"].startswith("speech_")]
    assert len(finals) == turns
    assert told == [
        event
        for each in finals
        for event in [("speech_started", each["start"]), ("speech_stopped", each["end"])]
    ]


async def test_speech_is_announced_while_the_recognizer_is_busy(server):
    [recognizer] = server.stubs("asr_recognizer")
    async with call(server, speech_events=True, idle_ms=0) as caller:
        recognizer.send_signal(signal.SIGSTOP)
        try:
            await caller.say(FIRST[:RATE], packet=0.1)
            started = await asyncio.wait_for(caller.next("speech_started"), 3)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):  # Triton ends it after a second
                recognizer.send_signal(signal.SIGCONT)
        await caller.say(FIRST[RATE:])
        [final] = await caller.end()
    kinds = [event["type"] for event in caller.events if event["type"] != "partial"]
    assert kinds == ["ready", "speech_started", "speech_stopped", "final", "done"]
    assert (started["time"], caller.of("speech_stopped")[0]["time"]) == (
        final["start"],
        final["end"],
    )


async def test_an_eager_final_holds_or_is_taken_back(server):
    async with call(server, eager_ms=400, endpoint_ms=3000, idle_ms=0, language="en") as caller:
        await caller.say(FIRST, packet=0.5, speed=1)
        first = await caller.next("eager_final")
        await caller.say(np.append(read()[len(FIRST) :], silence(0.5)), packet=0.5, speed=1)
        await caller.next("eager_final", 2)
        [final] = await caller.end()
    kinds = [event["type"] for event in caller.events if event["type"] != "partial"]
    assert kinds == ["ready", "eager_final", "resumed", "eager_final", "final", "done"]
    assert (words([first]), words([final])) == (SPOKEN[:6], SPOKEN)
    assert caller.of("eager_final")[1]["text"] == final["text"]


async def test_the_turn_model_ends_a_sentence_long_before_the_endpoint(server):
    audio = np.append(read(), silence(1))
    [whole] = await finals_of(server, audio, endpoint_ms=5000)
    finals = await finals_of(server, audio, endpoint_ms=5000, turn_detection="model")
    assert (whole["reason"], finals[-1]["reason"]) == ("end", "endpoint")
    assert words(finals)[-2:] == SPOKEN[-2:]


@pytest.mark.parametrize("turns", [None, {"type": "server_vad"}, {"type": "semantic_vad"}])
async def test_openais_realtime(server, turns):
    client = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="any")
    audio = pcm16(soxr.resample(np.append(FIRST, silence(5)), RATE, 24_000))
    settings = {"transcription": {"model": "gpt-4o-transcribe", "language": "en"}}
    session = {"type": "transcription", "audio": {"input": settings | {"turn_detection": turns}}}
    events = []
    async with asyncio.timeout(PATIENCE), client.realtime.connect(model="any") as socket:
        await socket.session.update(session=session)
        for piece in pieces(audio, 9_600):
            await socket.input_audio_buffer.append(audio=base64.b64encode(piece).decode())
        if not turns:
            await socket.input_audio_buffer.commit()
        while not (
            events and events[-1].type.endswith("completed") and "voice" in events[-1].transcript
        ):
            events.append(await socket.recv())
    for event in events:
        type(event).model_validate(event.to_dict())
    said = " ".join(each.transcript for each in events if each.type.endswith("completed"))
    assert plain(said) == SPOKEN[:6]
    assert any(each.type.endswith("speech_started") for each in events) == bool(turns)


async def test_deepgrams_flux(server):
    listen = AsyncDeepgramClient(api_key="any", environment=deepgram_environment(server)).listen.v2
    asked = {"model": "flux-general-en", "encoding": "linear16", "sample_rate": RATE}
    async with (
        asyncio.timeout(PATIENCE),
        listen.connect(**asked, eager_eot_threshold=0.5) as socket,
    ):
        await socket.send_media(pcm16(read()))
        await socket.send_close_stream()
        connected, *events = [each async for each in socket]
    assert (connected.type, events[0].event) == ("Connected", "StartOfTurn")
    ends = [each for each in events if each.event == "EndOfTurn"]
    assert plain(" ".join(each.transcript for each in ends))[:6] == SPOKEN[:6]
    assert plain(ends[-1].words[-1].word) == SPOKEN[-1:]


def test_the_home_assistant_example(server, tmp_path):
    (tmp_path / "hello.wav").write_bytes(wav_of(read()))
    address = f"tcp://127.0.0.1:{wyoming_port(server)}"
    models, text = run_example("home_assistant.py", tmp_path / "hello.wav", address).splitlines()
    assert "whisper-tiny" in models and plain(text) == SPOKEN


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "valid JSON"),
        (b'{"type": "audio-chunk", "payload_length": 99999999999}\n', "payload_length"),
        (
            b'{"type": "transcribe", "data": {"language": "klingon"}}\n{"type": "audio-stop"}\n',
            "language",
        ),
    ],
)
async def test_a_mistake_in_wyoming_is_named_and_closes(server, sent, cause):
    reader, writer = await asyncio.open_connection("127.0.0.1", wyoming_port(server))
    writer.write(sent)
    assert cause in json.loads(await asyncio.wait_for(reader.read(), PATIENCE))["data"]["text"]
    writer.close()


@pytest.mark.thorough
async def test_wyoming_gives_an_open_utterance_at_a_drain_and_no_empty_list_of_models(server):
    port, nowhere = free_ports(2)
    with Gateway(f"--triton={server.grpc}", f"--wyoming-port={port}") as gateway:
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(AudioChunk(RATE, 2, 1, pcm16(FIRST[: 3 * RATE])).event())
            await until(lambda: "stream opened" in gateway.log)
            gateway.process.terminate()
            transcript, error = [await client.read_event() for _ in range(2)]
    assert (plain(transcript.data["text"]), error.data["code"]) == (SPOKEN[:6], "shutting_down")

    command = [*TRITONE, "gateway", "--port=0", f"--triton=127.0.0.1:{nowhere}"]
    with subprocess.Popen([*command, f"--wyoming-port={port}"], stderr=subprocess.PIPE) as early:
        try:
            early.stderr.readline()  # it has its ports before it logs anything
            async with AsyncTcpClient("127.0.0.1", port) as client:
                await client.write_event(Describe().event())
                assert (await client.read_event()).data["code"] == "unavailable"
                assert await client.read_event() is None
        finally:
            early.terminate()


def test_the_voice_agent_example(server, tmp_path):
    (tmp_path / "turn.wav").write_bytes(wav_of(FIRST))
    lines = run_example("voice_agent.py", tmp_path / "turn.wav", server.url).splitlines()
    assert (lines[0], plain(lines[-1])) == ("stop talking", ["answer", *plain(CLIP_SENTENCES[0])])


def test_the_example_of_moving(server):
    assert list(map(plain, run_example("moving.py", CLIP, server.url).splitlines())) == [SPOKEN] * 2


@pytest.mark.thorough
def test_a_prompt_sets_the_spelling_of_a_name(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any")
    check = CLIP.parent.parent / "tritone/engine/families/whisper/check.ogg"

    def text(**prompt):
        return client.audio.transcriptions.create(model="whisper-1", file=check, **prompt).text

    assert "Okafor" not in text()
    assert "Okafor" in text(prompt=" " * 9_000 + "Mister Okafor lives in Trondheim.")
    assert "Trondheim" in text(prompt="A long story. " * 500 + "<|endoftext|>")


def test_translation(server, speech):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any")
    file = sorted(speech.glob("other/*.flac"))[0]
    answer = client.audio.translations.create(
        model="whisper-1", file=file, response_format="verbose_json"
    )
    assert answer.language == "english" and "the" in plain(answer.text)
    assert "the" not in plain(client.audio.transcriptions.create(model="whisper-1", file=file).text)


@pytest.mark.parametrize(("threshold", "turns"), [(0.5, 3), (0.99, 1), (1, 1)])
async def test_only_a_high_threshold_keeps_a_phone_number_whole(server, speech, threshold, turns):
    """The turn model gives 0.94 or more after each of this caller's groups."""
    audio = read_channels(speech / "calls/01cefd6f.flac")[0, 31 * RATE : 44 * RATE]
    options = {"turn_detection": "model", "endpoint_ms": 3000, "turn_threshold": threshold}
    assert len(await finals_of(server, audio, language="en", partials=False, **options)) == turns


async def test_partials_have_stable_and_finals_their_replacements(server):
    async with call(server, replace=[["this is", "here's"]], itn=True, idle_ms=0) as caller:
        await caller.say(FIRST, packet=0.2, speed=1)
        [final] = await caller.end()
    assert "here's a synthetic" in final["text"] and final["words"][1]["word"] == "here's"
    assert all(0 <= each["stable"] < len(each["text"]) for each in caller.of("partial"))
