"""Every name in the manual of aa6cfe3 still exists. Never take one off these lists."""

import json
from pathlib import Path

import httpx
import numpy as np
import pytest
import tritonclient.grpc as triton
from prometheus_client.parser import text_string_to_metric_families
from websockets.asyncio.client import connect

from tests.e2e.calls import call, words
from tests.e2e.released import names
from tests.support.audio import CLIP, CLIP_TEXT, RATE, plain, read, silence
from tests.support.servers import TINY, Gateway
from tritone_common.process.cache import cache_root

NAMES = json.loads(Path(names.__file__).with_suffix(".json").read_text())

PAGES = ["/", "/healthz", "/readyz", "/metrics", "/v1/models"]
UPLOADS = ["/v1/audio/transcriptions", "/v1/audio/translations"]
SOCKETS = ["/", "/v1/stream", "/v1/listen", "/v2/listen", "/v1/realtime"]

OPTIONS = {  # of /v1/stream
    **{"encoding": "s16le", "sample_rate": 16000, "channels": 1, "split_channels": False},
    **{"recording": False, "model": None, "language": "en", "partials": True, "itn": False},
    **{"hotwords": ["synthetic", {"phrase": "screen", "boost": 1.5}], "beam_size": 1},
    **{"endpoint_ms": 5000, "idle_ms": 0, "vad": True, "tokens": True, "redact": []},
    **{"speakers": False, "max_speakers": None, "speech_events": True, "eager_ms": 300},
    **{"turn_detection": "silence", "prompt": None, "task": "transcribe"},
}
EVENTS = {
    "ready": "id settings unsupported",
    "partial": "channel segment text start end tokens",
    "final": "channel segment text start end language reason words tokens",
    "speech_started": "channel time",
    "speech_stopped": "channel time",
    "eager_final": "channel segment text start end language words",
    "resumed": "channel segment",
    "finalized": "id",
    "done": "duration",
}
GATEWAY_METRICS = """
    open_streams streams_total:dialect:outcome refusals_total:code audio_seconds_total
    key_audio_seconds_total:key backlog_seconds failovers_total partial_latency_seconds_bucket
    final_latency_seconds_bucket node_ready:node node_slots:node node_slots_taken:node
    node_delay_seconds:node
"""
NODE_METRICS = "node_streams node_admitted_streams node_recordings"

PARAMETERS = {  # of both ensembles
    **{"language": "en", "hotwords": '["synthetic"]', "redact": "[]", "beam_size": 1},
    **{"partials": False, "itn": False, "endpoint_ms": 600, "vad": True, "speakers": False},
    **{"speech_events": False, "turn_detection": "silence", "task": "transcribe", "tokens": True},
    **{"model": TINY, "max_speakers": 2, "eager_ms": 300, "prompt": "Hello."},
}


@pytest.mark.parametrize(
    ("kind", "today"), [("flags", names.flags), ("client", names.client_names)]
)
def test_flags_variables_and_the_clients_names(kind, today):
    found = today()
    for owner, released in NAMES[kind].items():
        assert set(released.split()) - set(found[owner]) == set(), owner


def test_the_variable_without_a_flag(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITONE_CACHE", str(tmp_path))
    assert cache_root() == tmp_path


async def test_routes(server):
    audio = CLIP.read_bytes()
    with httpx.Client(base_url=server.url, trust_env=False, timeout=90) as http:
        replies = [http.get(path) for path in PAGES]
        replies += [
            http.post(p, data={"model": "whisper-1"}, files={"file": audio}) for p in UPLOADS
        ]
        replies.append(http.post("/v1/listen", content=audio))
    assert [each.url for each in replies if each.status_code != 200] == []
    for path in SOCKETS:
        async with connect(server.ws_url + path, proxy=None) as socket:
            assert socket.response.status_code == 101


@pytest.fixture
def gateway(server):
    with Gateway(f"--triton={server.grpc}", "--api-key=key", "--metrics-key=key2") as running:
        yield running


async def test_options_events_and_the_gateways_metrics(gateway):
    refusal = httpx.post(f"{gateway.url}/v1/listen", trust_env=False)
    assert refusal.status_code == 401
    key = {"additional_headers": {"Authorization": "Bearer key"}}
    async with call(gateway, key, no_such_option=1) as refused:
        assert refused.events[0].keys() >= {"type", "code", "message", "retryable"}
    first, second = np.split(read(), [3 * RATE])
    async with call(gateway, key, **OPTIONS) as caller:
        await caller.say(np.concatenate([first, silence(0.6)]), 0.1, speed=1)
        await caller.next("eager_final")
        await caller.say(second, 0.1, speed=1)
        while not caller.of("partial"):  # a busy node thins them
            await caller.say(second, 0.1, speed=1)
        await caller.send("finalize", id=1)
        finals = await caller.end()
    for kind, fields in EVENTS.items():
        assert caller.of(kind)[0].keys() >= set(fields.split()), kind
    assert finals[0]["words"][0].keys() >= {"word", "start", "end", "confidence"}
    assert finals[0]["tokens"][0].keys() >= {"id", "piece", "start", "logprob"}
    assert missing_metrics(gateway.url, GATEWAY_METRICS) == []


async def test_the_frames_of_its_client(server):
    start = {"encoding": "s16le", "sample_rate": 16000, "channels": 1, "split_channels": False}
    async with call(server, **start, recording=True, itn=False) as caller:
        await caller.say(read())
        assert words(await caller.end()) == plain(CLIP_TEXT)


@pytest.mark.parametrize("ensemble", ["offline_asr", "streaming_asr"])
def test_tensors_parameters_and_the_nodes_metrics(server, ensemble):
    wav = read()[None]
    inputs = [
        triton.InferInput("WAV", wav.shape, "FP32").set_data_from_numpy(wav),
        triton.InferInput("WAV_LENS", (1, 1), "INT32").set_data_from_numpy(np.int32([[wav.size]])),
    ]
    parameters, sequence, fields = PARAMETERS, {}, {"events"}
    if ensemble == "streaming_asr":
        parameters = PARAMETERS | {"finalize": True}
        sequence = {"sequence_id": 0xAA6CFE3, "sequence_start": True, "sequence_end": True}
        fields |= {"resume", "next_samples", "settings", "unsupported"}
    with triton.InferenceServerClient(server.grpc) as client:
        reply = client.infer(ensemble, inputs, parameters=parameters, **sequence)
    [text], [result] = reply.as_numpy("TRANSCRIPTS"), reply.as_numpy("RESULT")
    assert plain(text.decode()) == plain(CLIP_TEXT)
    assert json.loads(result).keys() >= fields
    assert "samples" in json.loads(result)["events"][0]
    assert missing_metrics(f"http://{server.metrics}", NODE_METRICS) == []


def missing_metrics(url, listed):
    page = httpx.get(f"{url}/metrics", headers={"Authorization": "Bearer key2"}, trust_env=False)
    samples = [each for kind in text_string_to_metric_families(page.text) for each in kind.samples]
    return [
        name
        for name, *labels in (each.split(":") for each in listed.split())
        if not any(s.name == f"tritone_{name}" and s.labels.keys() >= {*labels} for s in samples)
    ]
