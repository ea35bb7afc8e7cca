"""tritone_client against a real server, over WebSocket and over gRPC."""

import itertools
import shutil
import signal
import subprocess

import numpy as np
import pytest
import soxr

from tests.client.recordings import encode
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, pcm16, plain, read, silence
from tests.support.servers import Gateway, free_ports, wait_until
from tests.support.triton import connected
from tritone_client import (
    AsyncClient,
    Client,
    Done,
    Final,
    Finalized,
    Partial,
    TritoneError,
)
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence

SPEECH = read()
WORDS = plain(CLIP_TEXT)
FIRST_SENTENCE = round(3.3 * RATE)


@pytest.fixture(params=["websocket", "grpc"])
def url(request, server):
    return server.url if request.param == "websocket" else f"grpc://{server.grpc}"


def words(events):
    return plain(" ".join(event.text for event in events if isinstance(event, Final)))


def test_every_road_gives_the_same_transcript(server):
    transcript = Client(server.url).transcribe(CLIP)
    assert plain(transcript.text) == WORDS
    assert transcript.duration == pytest.approx(len(SPEECH) / RATE, abs=0.001)
    assert Client(f"grpc://{server.grpc}").transcribe(CLIP.read_bytes()) == transcript
    assert Client(server.url, compression="flac").transcribe(SPEECH) == transcript


def test_opus_keeps_the_words_of_each_channel(server):
    stereo = np.stack([np.append(SPEECH, silence(1)), np.append(silence(1), SPEECH)], axis=1)
    transcript = Client(server.url, compression="opus").transcribe(
        soxr.resample(stereo, RATE, 48_000), sample_rate=48_000, split_channels=True, language="en"
    )
    left, right = ([each for each in transcript.finals if each.channel == n] for n in (0, 1))
    assert words(left) == words(right) == WORDS
    assert right[0].start - left[0].start == pytest.approx(1, abs=0.1)


def test_a_container_in_chunks_is_split_into_channels_over_grpc(server):
    data = encode(np.stack([np.zeros_like(SPEECH), SPEECH]), "ogg", "libopus", 48_000, "stereo")
    chunks = (data[first : first + 999] for first in range(0, len(data), 999))
    client = Client(f"grpc://{server.grpc}")
    transcript = client.transcribe(chunks, encoding="auto", split_channels=True, language="en")
    assert {final.channel for final in transcript.finals} == {1}
    assert words(transcript.finals) == WORDS


async def test_a_live_stream_has_partials_and_answers_finalize(url):
    async with AsyncClient(url).stream(language="en", hotwords={"voice": 2}, idle_ms=0) as stream:
        assert stream.ready.settings["language"] == "en"
        await stream.send(pcm16(SPEECH[: 2 * RATE]))  # much more at once would pass for a file
        assert isinstance(await anext(stream), Partial)
        await stream.send(SPEECH[2 * RATE : FIRST_SENTENCE])
        await stream.finalize("turn")
        await stream.end()
        with pytest.raises(RuntimeError, match="has ended"):
            await stream.send(b"\0\0")
        *_, final, finalized, done = [event async for event in stream]
    assert (final.reason, finalized, done) == ("finalize", Finalized("turn"), Done(3.3))
    assert words([final]) == plain(CLIP_SENTENCES[0])


def test_a_sender_that_stops_gets_its_final_and_can_go_on(url):
    with Client(url).stream(language="en", idle_ms=200, partials=False) as stream:
        stream.send(SPEECH[:FIRST_SENTENCE])
        assert next(stream).reason == "idle"
        stream.send(SPEECH[FIRST_SENTENCE:])
        stream.end()
        assert words(stream)[-5:] == plain(CLIP_SENTENCES[1])[-5:]


async def test_a_dropped_grpc_stream_frees_its_slot(server):
    async def streams():
        async with connected(server.grpc) as triton:
            return (await NodeSequence(triton).send(start=Options(), end=True)).streams

    before = await streams()
    async with AsyncClient(f"grpc://{server.grpc}").stream():
        pass
    assert await streams() <= before


def test_a_truncated_file_gives_its_words_and_then_the_error(url):
    events = []
    data = encode(np.append(SPEECH, silence(9)), "wav", "pcm_s16le")[: -8 * RATE * 2]
    with (
        pytest.raises(TritoneError, match="truncated"),
        Client(url).stream(data, partials=False, language="en") as stream,
    ):
        events.extend(stream)
    assert words(events) == WORDS
    assert not any(isinstance(event, Done) for event in events)


def test_mistakes_are_named(url):
    for audio, options, cause in [
        (CLIP, {"language": "klingon!"}, "language must be"),
        (CLIP, {"sample_rate": 7}, "sample_rate must be"),
        (b"not audio at all", {}, "not audio"),
        ([b"not audio at all"], {"encoding": "auto"}, "not audio"),
        (np.full(RATE, np.nan), {}, "NaN"),
        (np.zeros((2, RATE)), {}, "channels must be"),
    ]:
        with pytest.raises(TritoneError, match=cause) as raised:
            Client(url).transcribe(audio, **options)
        assert (raised.value.code, raised.value.retryable) == ("invalid_argument", False)


def test_leaving_a_stream_stops_its_source(url):
    begun, closed = [], []

    def endless():
        try:
            begun.append(True)
            yield from itertools.repeat(bytes(32_000))
        finally:
            closed.append(True)

    with Client(url).stream(endless()):
        wait_until(lambda: begun, 20, "the source to be read")
    wait_until(lambda: closed, 20, "the source to be closed")


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_no_server_is_a_retryable_error(scheme):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(TritoneError, match=address) as raised:
        Client(f"{scheme}://{address}").transcribe(CLIP)
    assert (raised.value.code, raised.value.retryable) == ("unavailable", True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_keys_and_a_frozen_gateway(server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    flags = ["--triton", server.grpc, "--api-key=sesame", "--tls-cert", cert, "--tls-key", key]
    with Gateway(*flags) as gateway:
        with pytest.raises(TritoneError, match="not trusted"):
            Client(gateway.url, api_key="sesame").transcribe(CLIP)
        with pytest.raises(TritoneError, match="unauthenticated: the API key is not valid"):
            Client(gateway.url, api_key="wrong", ca_file=cert).transcribe(CLIP)
        client = Client(gateway.url, api_key="sesame", ca_file=cert, timeout=2)
        with client.stream() as stream:
            gateway.process.send_signal(signal.SIGSTOP)
            try:
                with pytest.raises(TritoneError, match="no sign of life for 2 s"):
                    next(stream)
            finally:
                gateway.process.send_signal(signal.SIGCONT)
