"""Jobs through real gateways, a real node and real clients."""

import asyncio
import contextlib
import shutil
import signal
import wave

import numpy as np
import pytest
from aiohttp import web
from deepgram import DeepgramClient

from perf.endurance.killed_jobs import prove
from tests.e2e.foreign import deepgram_environment, wav_of
from tests.support.audio import CLIP, CLIP_TEXT, RATE, plain, read, silence
from tests.support.jobs import eventually
from tests.support.postgres import postgres, programs
from tests.support.servers import Gateway, run_example, run_tritone, wait_until
from tests.support.telephony import SECRET, Receiver
from tritone_client import AsyncClient, Client, TritoneError

pytestmark = pytest.mark.thorough
needs_postgres = pytest.mark.skipif(not programs(), reason="needs PostgreSQL's initdb")

CALL = CLIP.with_name("call.ogg")


def gateway_of(server, folder, *flags):
    return Gateway(f"--triton={server.grpc}", f"--jobs-dir={folder}", *flags)


@pytest.fixture(scope="module")
def receiver():
    return Receiver()


@pytest.fixture(scope="module")
def gateway(server, receiver, tmp_path_factory):
    flags = f"--allow-url={receiver.url}", f"--webhook-secret={SECRET}", "--workers=2"
    with gateway_of(server, tmp_path_factory.mktemp("jobs"), *flags) as running:
        yield running


async def test_deepgrams_sdk_with_a_callback_and_with_a_url(gateway, receiver, monkeypatch):
    async def serve(request, take=receiver._take):
        is_audio = request.method == "GET"
        return web.Response(body=CLIP.read_bytes()) if is_audio else await take(request)

    monkeypatch.setattr(receiver, "_take", serve)
    media = DeepgramClient(api_key="any", environment=deepgram_environment(gateway)).listen.v1.media
    url, later = f"{receiver.url}/hello.flac", {"callback": receiver.url, "extra": "order:7"}
    async with receiver:
        at_once = await asyncio.to_thread(media.transcribe_url, url=url)
        receipts = [
            await asyncio.to_thread(media.transcribe_file, request=CLIP.read_bytes(), **later),
            await asyncio.to_thread(media.transcribe_url, url=url, **later),
        ]
        await eventually(lambda: len(receiver.events) == 2, 90)
    text = at_once.results.channels[0].alternatives[0].transcript
    assert plain(text) == plain(CLIP_TEXT)
    assert {e["metadata"]["request_id"] for e in receiver.events} == {
        r.request_id for r in receipts
    }
    for event in receiver.events:
        assert event["results"]["channels"][0]["alternatives"][0]["transcript"] == text
        assert event["metadata"]["sha256"] == at_once.metadata.sha256
        assert event["metadata"]["extra"] == {"order": "7"}


async def test_the_client_submits_and_collects(gateway, tmp_path):
    jobs = AsyncClient(gateway.url).jobs
    options = {"hotwords": {"synthetic": 2}, "replace": {"voice": "a, b"}, "language": "en"}
    job = await jobs.submit(CLIP, tag="é", **options)
    assert "synthetic a, b" in (await jobs.collect(job.id)).text
    assert [each.tag for each in await jobs.list("done") if each.id == job.id] == ["é"]
    await jobs.delete(job.id)
    with pytest.raises(TritoneError, match="not_found"):
        await jobs.get(job.id)
    with pytest.raises(TritoneError, match="beam_size must be"):  # before the upload has ended
        await jobs.submit(bytes(50 << 20), beam_size=0)
    cut = await jobs.submit(CLIP.read_bytes()[:30_000])
    with pytest.raises(TritoneError, match="invalid_argument"):
        await jobs.collect(cut.id)
    await jobs.delete(cut.id)


def test_the_command_submits_and_collects_later(gateway, tmp_path):
    (calls := tmp_path / "calls").mkdir()
    shutil.copy(CALL, calls)
    (calls / "broken.wav").write_text("no audio")
    command = ["transcribe", calls, f"--server={gateway.url}", "--split-channels", "--redact=pci"]
    command += ["--language=en", f"--redacted-audio={tmp_path / 'audio'}", "-o", tmp_path / "text"]
    submitted = run_tritone(*command, "--submit")
    assert submitted.returncode == 1 and "broken.wav" in submitted.stderr
    id, jobs = submitted.stdout.split()[0], Client(gateway.url).jobs
    text = jobs.collect(id).text
    (calls / "broken.wav").unlink()
    assert run_tritone(*command, "--collect").returncode == 0
    assert "[PCI]" in text and (tmp_path / "text/call.txt").read_text() == text + "\n"
    with wave.open(str(tmp_path / "audio/call.wav")) as audio:
        assert audio.getnchannels() == 2
    assert id not in [job.id for job in jobs.list()]


def test_the_example(gateway, tmp_path):
    shutil.copy(CLIP, tmp_path / "hello.FLAC")
    assert run_example("batch.py", tmp_path, gateway.url).startswith("hello.FLAC: ")
    assert plain((tmp_path / "hello.FLAC.txt").read_text()) == plain(CLIP_TEXT)


@pytest.mark.parametrize("on_postgres", [False, pytest.param(True, marks=needs_postgres)])
def test_jobs_survive_kills(on_postgres):
    clips = [wav_of(read()[: seconds * RATE]) for seconds in (3, 5, 7)]
    outcome = prove(clips, count=10, kills=1, on_postgres=on_postgres, seed=0)
    assert not outcome.faults() and all(outcome.unfinished_at_kills) and all(outcome.expected)


@needs_postgres
def test_a_job_outlasts_its_database_and_a_frozen_gateway(server, tmp_path):
    long = wav_of(np.concatenate([read(), silence(30)] * 40))
    with postgres() as database, contextlib.ExitStack() as stack:
        flags = server, tmp_path, f"--jobs-database={database.url}"
        frozen = stack.enter_context(gateway_of(*flags))
        jobs = Client(frozen.url).jobs
        id = jobs.submit(long, language="en").id
        wait_until(lambda: jobs.get(id).progress > 0.1, 60, "the job to run")
        frozen.process.send_signal(signal.SIGSTOP)
        stack.callback(frozen.process.send_signal, signal.SIGCONT)
        other = stack.enter_context(gateway_of(*flags))
        database.stop()
        with pytest.raises(TritoneError, match="storage fails"):
            Client(other.url, timeout=1).jobs.submit(CLIP)
        database.start()
        transcript = Client(other.url).jobs.collect(id, 120)
        frozen.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "stream closed" in frozen.log, 60, "the old run to end")
        folder = tmp_path / "jobs" / id
        wait_until(lambda: [*folder.iterdir()] == [folder / "transcript.jsonl"], 60, "tidying")
        assert jobs.collect(id) == transcript
    assert plain(transcript.text).count("synthetic") == 40
