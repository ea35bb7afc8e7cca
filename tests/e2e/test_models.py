"""Several models on one node, behind every dialect."""

import asyncio
import json
import signal

import httpx
import numpy as np
import pytest
from websockets.sync.client import connect

from tests.e2e.calls import call, finals_of, metric, until, words
from tests.support.audio import CLIP, CLIP_TEXT, RATE, pcm16, plain, read
from tests.support.servers import MODELS, TINY, Gateway, Serve, run_tritone
from tests.support.triton import infer
from tritone_client import Client

SPEECH = read()
WORDS = plain(CLIP_TEXT)


@pytest.fixture(scope="module")
def several():
    extras = [f"--extra-model=whisper={TINY}", f"--extra-model=nemotron={MODELS / 'nemotron'}"]
    with Serve("--model", MODELS / "parakeet-tdt", *extras) as running:
        yield running


def post(server, path, **request):
    return httpx.post(server.url + path, trust_env=False, timeout=90, **request).json()


def test_the_list_says_what_each_can_do(several):
    listed = httpx.get(f"{several.url}/v1/models", trust_env=False).json()["data"]
    assert [(each["id"], each["source"], each["streaming"]) for each in listed] == [
        ("parakeet-tdt", "parakeet-tdt", False),
        ("whisper", TINY, False),
        ("nemotron", "nemotron", True),
    ]
    assert ["zh" in each["languages"] for each in listed] == [False, True, False]
    assert all("hotwords" in each["options"] for each in listed)


def test_our_own_callers_choose_by_name(several):
    for url in (several.url, f"grpc://{several.grpc}"):
        assert plain(Client(url).transcribe(CLIP, model="whisper").text) == WORDS
    [text], _ = infer(several.grpc, "offline_asr", SPEECH, parameters={"model": "whisper"})
    assert plain(text) == WORDS
    command = ["transcribe", CLIP, "--server", several.url, "--model"]
    assert plain(run_tritone(*command, "whisper").stdout) == WORDS
    assert "served: parakeet-tdt, whisper, nemotron" in run_tritone(*command, "base").stderr


@pytest.mark.parametrize(("name", "model"), [("whisper", "whisper"), ("nova-3", "parakeet-tdt")])
def test_other_servers_clients_get_the_model_that_they_name_or_the_default(several, name, model):
    audio = CLIP.read_bytes()
    deepgram = post(several, f"/v1/listen?model={name}", content=audio)
    assert deepgram["metadata"]["models"] == [model]
    texts = [deepgram["results"]["channels"][0]["alternatives"][0]["transcript"]]
    form = {"files": {"file": audio}, "data": {"model": name}}
    texts.append(post(several, "/v1/audio/transcriptions", **form)["text"])
    with connect(f"{several.ws_url}/?model={name}", proxy=None) as sherpa:
        sherpa.send(np.array([RATE, SPEECH.nbytes], "<i4").tobytes() + SPEECH.tobytes())
        texts.append(json.loads(sherpa.recv(90))["text"])
    with connect(several.ws_url, proxy=None) as funasr:
        funasr.send(json.dumps({"mode": "offline", "model": name}))
        funasr.send(pcm16(SPEECH))
        funasr.send('{"is_speaking": false}')
        texts.append(json.loads(funasr.recv(90))["text"])
    expected = plain(Client(several.url).transcribe(CLIP, model=model).text)
    assert list(map(plain, texts)) == [expected] * 4


def test_one_process_maps_the_weights_for_both_ensembles(several):
    mapped = [
        {each.path for each in stub.memory_maps() if each.path.endswith("encoder.onnx.data")}
        for stub in several.stubs()
    ]
    assert [len(paths) for paths in mapped if paths] == [3]


async def test_each_caller_keeps_its_model_and_its_finals_through_a_killed_node(several):
    choices = [{"language": "en"}, {"language": "zh"}, {"model": "nemotron"}]
    alone = [await finals_of(several, SPEECH, **each) for each in choices]
    assert len({tuple(words(each)) for each in alone}) == 3

    async def speak(gateway, choice, begun, killed):
        async with call(gateway, idle_ms=0, **choice) as caller:
            await caller.say(SPEECH[: 5 * RATE], 0.1, speed=2)
            await caller.next("final")
            await begun.wait()
            await killed.wait()
            await caller.say(SPEECH[5 * RATE :])
            return caller.events[0]["settings"]["model"], await caller.end()

    with Gateway(f"--triton={several.grpc}") as gateway:
        await until(lambda: metric(gateway, "tritone_node_ready"))
        begun, killed = asyncio.Barrier(len(choices) + 1), asyncio.Event()
        callers = asyncio.gather(*(speak(gateway, each, begun, killed) for each in choices))
        await asyncio.wait_for(begun.wait(), 60)
        for process in several.tree[1:]:  # its supervisor starts it again
            process.send_signal(signal.SIGKILL)
        killed.set()
        models, finals = zip(*await callers, strict=True)
        assert metric(gateway, "tritone_failovers_total") == len(choices)
    assert models == ("parakeet-tdt", "whisper", "nemotron")
    assert list(finals) == alone


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        (["whisper"], "takes NAME=SOURCE"),
        ([f"../up={TINY}"], "takes NAME=SOURCE"),
        ([f"a={TINY}", "a=other/model"], "a is given twice"),
        ([f"nemotron={TINY}"], "nemotron is already the name of a model"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(tmp_path, extras, cause):
    flags = ["--model", MODELS / "nemotron", *(f"--extra-model={each}" for each in extras)]
    assert cause in run_tritone("repository", tmp_path / "out", *flags).stderr
