"""The `openai` package, and curl's way of sending a form, against a real server."""

import re
import wave
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionVerbose

from tests.e2e.calls import PATIENCE, metric
from tests.e2e.foreign import wav_of
from tests.support.audio import CLIP, CLIP_TEXT, RATE, plain, read, silence
from tests.support.servers import wait_until

SPOKEN = plain(CLIP_TEXT)
TWICE = wav_of(np.concatenate([read(), silence(3), read()]))


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="any", max_retries=0) as opened:
        yield opened


def transcribe(client, file=CLIP, **options):
    return client.audio.transcriptions.create(model="whisper-1", file=file, **options)


def test_json_with_logprobs(client):
    result = transcribe(client, language="en", prompt="A greeting.", include=["logprobs"])
    assert plain(result.text) == plain("".join(each.token for each in result.logprobs)) == SPOKEN
    assert all(each.logprob <= 0 for each in result.logprobs)
    assert result.usage.seconds == 8


@pytest.mark.parametrize(
    ("format", "opening"),
    [("text", "Hello"), ("srt", r"1\n00:00:00,\d{3} --> "), ("vtt", r"WEBVTT\n\n00:00:00\.\d{3} ")],
)
def test_text_formats(client, format, opening):
    body = transcribe(client, response_format=format)
    assert re.match(opening, body)
    assert [word for word in plain(body) if word.islower() and word != "webvtt"] == SPOKEN


def test_verbose_json_times_words_and_segments(client):
    options = {"response_format": "verbose_json", "timestamp_granularities": ["word", "segment"]}
    answer = transcribe(client, ("twice.wav", TWICE), **options)
    result = TranscriptionVerbose.model_validate(answer.to_dict())
    shift, half = len(read()) / RATE + 3, len(SPOKEN)
    assert (result.language, result.duration) == ("english", pytest.approx(2 * shift - 3, abs=0.01))
    assert [word.word.lower() for word in result.words] == SPOKEN * 2
    for early, late in zip(result.words[:half], result.words[half:], strict=True):
        assert late.start - early.start == pytest.approx(shift, abs=0.3)
    assert "".join(segment.text for segment in result.segments) == result.text
    assert len(result.segments) == 4
    for segment in result.segments:
        assert 0 <= len(segment.tokens) - len(plain(segment.text)) <= 3
        assert segment.start < segment.end and segment.avg_logprob < 0


def test_streaming(client):
    *deltas, done = transcribe(client, ("twice.wav", TWICE), stream=True)
    assert [each.type for each in deltas] == ["transcript.text.delta"] * 2
    assert (done.type, plain(done.text)) == ("transcript.text.done", SPOKEN * 2)
    assert "".join(each.delta for each in deltas) == done.text


def test_an_error_after_the_first_delta_is_an_event(client):
    events = transcribe(client, ("cut.wav", TWICE[: -6 * 2 * RATE]), stream=True)
    assert plain(next(events).delta) == SPOKEN
    with pytest.raises(openai.APIError, match="truncated"):
        list(events)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["openai/whisper-tiny"]


def test_fields_may_follow_the_file(server):
    parts = [("file", ("a.flac", CLIP.read_bytes())), ("response_format", (None, "text"))]
    url = f"{server.url}/v1/audio/transcriptions"
    answer = httpx.post(url, files=parts, timeout=PATIENCE, trust_env=False)
    assert plain(answer.text) == SPOKEN


def test_hanging_up_stops_the_work(server, client):
    def dropped():
        return metric(server, "tritone_streams_total", dialect="openai", outcome="dropped")

    before = dropped()
    with transcribe(client, ("long.wav", wav_of(np.tile(read(), 120))), stream=True) as events:
        next(events)
    wait_until(lambda: dropped() == before + 1, PATIENCE, "the stream to be dropped")


def test_a_large_upload_costs_no_memory(server, client, tmp_path):
    path, second = tmp_path / "large.wav", bytes(8 * 2 * 384_000)
    with wave.open(str(path), "wb") as file:
        file.setparams((8, 2, 384_000, 0, "NONE", ""))
        for _ in range(30):  # 184 MB, with little to recognise
            file.writeframes(second)
    gateway, sizes = server.tree[0], []
    with ThreadPoolExecutor() as pool, path.open("rb") as file:
        answer = pool.submit(transcribe, client, file)
        wait_until(
            lambda: sizes.append(gateway.memory_info().rss) or answer.done(), PATIENCE, "text"
        )
    assert answer.result().usage.seconds == 30
    assert max(sizes) - sizes[0] < 50 << 20
