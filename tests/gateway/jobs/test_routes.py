"""The jobs' routes, on the real queue and SQLite."""

import asyncio
import contextlib
import io
import json
import sqlite3
import subprocess
import sys
import threading
import wave
from collections import Counter

import numpy as np
import pytest
import sqlalchemy as sa
from aiohttp import web
from prometheus_client import REGISTRY

from tests.support.fake_node import FakeNode, spoken
from tests.support.jobs import (
    CARD,
    ONE,
    PAYMENT,
    TWO,
    WORDS,
    eventually,
    files_of,
    gateway_of,
    hold,
    in_letters,
    seconds_heard,
    stored_bytes,
    wav,
)
from tests.support.telephony import SECRET, Receiver
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.jobs import database, delivery
from tritone_gateway.jobs.database import connect, prepare
from tritone_gateway.jobs.folder import Folder
from tritone_gateway.settings import StartError

thorough = pytest.mark.thorough


async def test_a_job_from_its_upload_to_its_deletion(node, folder):
    async with gateway_of(node, folder) as http:
        id = await http.submit(WORDS, tag="mine", partials="true")
        transcript, job = await http.transcript(id), await http.job(id)
        assert transcript["text"] == "wb wc\nwd" and transcript["unsupported"] == ["partials"]
        assert (job["progress"], job["duration"], job["tag"]) == (1, 2.5, "mine")
        srt = await http.get(f"/v1/jobs/{id}/transcript?format=srt")
        assert srt.text.startswith("1\n00:00:00,000 --> ")
        assert (await http.get(f"/v1/jobs/{id}/audio")).status_code == 404
        await eventually(lambda: files_of(folder) == ["transcript.jsonl"])
        assert (await http.delete(f"/v1/jobs/{id}")).status_code == 204
        assert (await http.job(id))["code"] == "not_found" and not files_of(folder)


@thorough
async def test_mistakes_are_refused_and_leave_nothing(node, folder):
    async with gateway_of(node, folder) as http:
        for query, body, cause in [
            ("", b"", "no audio|empty"),
            ("", b"<html>" * 99, "audio|format"),
            ("redcat=pci", WORDS, "unknown option 'redcat'"),
            ("model=other", WORDS, "not among those served"),
            ("redact=pci&language=de", WORDS, "only English and Mandarin"),
            ("tag=%00", WORDS, "NUL"),
            ("callback=http://127.0.0.1:1/", WORDS, "--allow-url"),
            ("", {"url": "http://127.0.0.1:1/a.wav"}, "--allow-url"),
            ("", {"url": 5}, "JSON body"),
        ]:
            given = {"json" if isinstance(body, dict) else "content": body}
            reply = await http.post(f"/v1/jobs?{query}", **given)
            assert reply.status_code == 400
            with pytest.raises(TritoneError, match=cause):
                raise TritoneError("", reply.json()["message"])
        for path in ("?limit=0", "?status=lost", "?after=1", "/%00", "/..%2Fformat.json/audio"):
            assert (await http.get(f"/v1/jobs{path}")).status_code in (400, 404)
        await eventually(lambda: not list(folder.glob("jobs/*")))
        truncated = await http.until(await http.submit(WORDS[:40] + b"\0\0\x10\0" + WORDS[44:]))
        assert truncated["status"] == "failed" and "truncated" in truncated["error"]["message"]
        assert (await http.get(f"/v1/jobs/{truncated['id']}/transcript")).status_code == 409
        await eventually(lambda: not files_of(folder))


@thorough
async def test_a_key_sees_only_its_own_and_a_token_none(node, folder, keys):
    async with gateway_of(node, folder, **keys) as http:
        ids = [await http.submit(WORDS, ONE) for _ in range(3)]
        await http.transcript(ids[0], ONE)
        token = (await http.post("/v1/auth/grant", headers=ONE)).json()["access_token"]
        for headers, status in [(TWO, 404), ({}, 401), ({"Authorization": f"Bearer {token}"}, 403)]:
            for method, path in [("GET", ""), ("GET", "/transcript"), ("DELETE", "")]:
                reply = await http.request(method, f"/v1/jobs/{ids[0]}{path}", headers=headers)
                assert reply.status_code == status
        assert (await http.get("/v1/jobs", headers=TWO)).json() == {"jobs": [], "next": None}
        first = (await http.get("/v1/jobs?limit=2", headers=ONE)).json()
        rest = (await http.get(f"/v1/jobs?after={first['next']}", headers=ONE)).json()
        assert [job["id"] for job in first["jobs"] + rest["jobs"]] == ids[::-1]
        assert (await http.post("/v1/jobs?api_key=key-3", content=WORDS)).status_code == 503
        await http.submit(WORDS, api_key="key-2")
        assert b"key-2" not in stored_bytes(folder)


@thorough
async def test_an_idempotency_key_makes_one_job_even_of_a_full_queue(node, folder, keys):
    hold(node, 1)
    once = {"Idempotency-Key": "a"}
    async with gateway_of(node, folder, jobs_max_queued=1, **keys) as http:
        ids = await asyncio.gather(*(http.submit(WORDS, ONE | once) for _ in range(4)))
        assert {*ids} == {await http.submit(WORDS, ONE | once)}
        assert await http.submit(WORDS, TWO | once) not in ids
        other = await http.post("/v1/jobs", content=PAYMENT, headers=ONE | once)
        full = await http.post("/v1/jobs", content=WORDS, headers=ONE)
        assert (other.status_code, full.status_code) == (409, 503)
        for option in ({"redacted_audio": "false"}, {"callback_method": "put"}):
            changed = await http.post("/v1/jobs", content=WORDS, params=option, headers=ONE | once)
            assert changed.status_code == 409
        assert len(list(folder.glob("jobs/*"))) == 2
        await http.delete(f"/v1/jobs/{ids[0]}", headers=ONE)
        await http.submit(WORDS, ONE)


async def test_no_thread_holds_a_connection_while_it_asks_for_another(node, folder, monkeypatch):
    """Enough of those at once would empty the pool, and wait for each other."""
    held, most = Counter(), [0]

    def count(change):
        held[threading.get_ident()] += change
        most[0] = max(most[0], held[threading.get_ident()])

    def counted(*arguments):
        sa.event.listen(engine := connect(*arguments), "checkout", lambda *_: count(1))
        sa.event.listen(engine, "checkin", lambda *_: count(-1))
        return engine

    monkeypatch.setattr(database, "connect", counted)
    async with gateway_of(node, folder) as http:
        await http.transcript(id := await http.submit(WORDS, {"Idempotency-Key": "a"}))
        await http.delete(f"/v1/jobs/{id}")
    assert most == [1]


async def test_masks_leave_no_digit_and_silence_the_audio(node, folder):
    async with gateway_of(node, folder, redact=("pci",)) as http:
        id = await http.submit(PAYMENT)
        assert "my card number is [PCI]" in (await http.transcript(id))["text"]
        with wave.open(io.BytesIO((await http.get(f"/v1/jobs/{id}/audio")).content)) as audio:
            halves = np.frombuffer(audio.readframes(-1), "<i2").reshape(-1, 8_000).any(axis=1)
        assert list(np.flatnonzero(halves)) == [0, 11]
        await eventually(lambda: files_of(folder) == ["redacted.wav", "transcript.jsonl"])
        assert CARD.encode() not in stored_bytes(folder)


@thorough
async def test_a_busy_key_holds_up_neither_another_nor_its_own_calls(node, folder, keys):
    released = hold(node, 7)
    async with gateway_of(node, folder, jobs_at_once=4, **keys) as http:
        slow = [await http.submit(wav(spoken(7, 0)), ONE) for _ in range(6)]
        await http.transcript(await http.submit(WORDS, TWO), TWO)
        assert (await http.post("/v1/listen", content=WORDS, headers=ONE)).status_code == 200

        async def listed(status, count):
            jobs = (await http.get(f"/v1/jobs?status={status}", headers=ONE)).json()["jobs"]
            return len(jobs) == count and [job["id"] for job in jobs]

        running, queued = await eventually(lambda: listed("running", 2)), await listed("queued", 4)
        await eventually(
            lambda: REGISTRY.get_sample_value("tritone_jobs", {"status": "queued"}) == 4
        )
        for id in (cancelled := {running[0], queued[0]}):
            await http.delete(f"/v1/jobs/{id}", headers=ONE)
        await eventually(lambda: listed("queued", 2))
        released.set()
        await eventually(lambda: listed("done", 4))
        assert {each.name for each in folder.glob("jobs/*")} & {*slow} == {*slow} - cancelled


@thorough
async def test_jobs_wait_for_a_node_and_for_room_on_it(folder):
    (node := FakeNode(max_streams=1)).state = "dead"
    async with gateway_of(node, folder) as http:
        ids = [await http.submit(WORDS) for _ in range(6)]
        assert (await http.job(ids[0]))["status"] == "queued"
        node.state = "up"
        assert {(await http.transcript(id))["text"] for id in ids} == {"w1 w2\nw3"}


@thorough
async def test_after_a_long_outage_a_job_gives_its_model_time_to_come_back(
    node, folder, monkeypatch
):
    outage = [TritoneError("unavailable", "no node is ready")] * 25  # longer than the timeout
    refusals, admit = iter([*outage, invalid_argument("no such model")]), Cluster.admit

    def refusing(*arguments, **keywords):
        if refusal := next(refusals, None):
            raise refusal
        return admit(*arguments, **keywords)

    monkeypatch.setattr(Cluster, "admit", refusing)
    async with gateway_of(node, folder, failover_timeout=1) as http:
        assert (await http.until(await http.submit(WORDS)))["status"] == "done"


@thorough
async def test_after_a_drain_a_job_goes_on_with_the_masks_it_was_accepted_with(node, folder):
    long = wav(spoken(90, 91, 0, *[1, 0, 0, 0] * 100, 7, 0, 92, 93, 0))
    hold(node, 7)
    async with gateway_of(node, folder, redact=("pci",)) as http:
        id = await http.submit(long)

        async def is_far():
            return (await http.job(id))["progress"] > 0.9

        await eventually(is_far)
    assert CARD.encode() not in stored_bytes(folder)
    (later := FakeNode()).events = in_letters
    async with gateway_of(later, folder) as http:
        text = (await http.transcript(id, seconds=8))["text"]  # less than a dead gateway is given
    assert text.splitlines() == [
        "my card number is [PCI]",
        *["wb"] * 100,
        "wh",
        "I read that back: [PCI]",
    ]
    assert seconds_heard(later) < 30


@thorough
async def test_a_job_that_a_stale_run_takes_is_taken_back(node, folder):
    released = hold(node, 1)
    async with gateway_of(node, folder) as http:
        await http.until(id := await http.submit(WORDS), "running")
        with contextlib.closing(sqlite3.connect(folder / "queue.sqlite")) as tables, tables:
            tables.execute("UPDATE tritone_jobs SET runner = 'a run that then dies'")
        await eventually(lambda: node.starts == 2)
        released.set()
        assert (await http.transcript(id))["text"] == "wb wc\nwd"


@thorough
async def test_audio_that_kills_every_node_is_given_up(node, folder):
    def die(model, samples, parameters):
        if samples.any():
            raise TritoneError("unavailable", "connection reset")

    node.before = die
    async with gateway_of(node, folder) as http:
        assert (await http.until(await http.submit(WORDS)))["error"]["code"] == "unavailable"


@thorough
async def test_a_callback_is_tried_again_across_a_restart_with_one_id(node, folder, monkeypatch):
    monkeypatch.setattr(delivery, "_FIRST_PAUSE_S", 1)
    async with Receiver() as receiver:
        receiver.answer = lambda request: asyncio.sleep(0, web.Response(status=500))
        settings = {"allowed_urls": (receiver.url,), "webhook_secrets": (SECRET,)}
        async with gateway_of(node, folder, **settings) as http:
            id = await http.submit(WORDS, callback=receiver.url, callback_method="put", tag="t")
            await eventually(lambda: len(receiver.requests) > 1)
        receiver.answer = lambda request: asyncio.sleep(0, web.Response())
        async with gateway_of(node, folder, **settings) as http:
            [event] = await eventually(lambda: receiver.events)
            await eventually(lambda: files_of(folder) == ["transcript.jsonl"])
            job = await http.job(id)
    assert event | {"callback": "delivered"} == {"type": "job", **job}
    assert {(each.method, each.headers["webhook-id"]) for each in receiver.requests} == {
        ("PUT", id)
    }


class Files(Receiver):
    """It also serves audio, under /hooks."""

    async def _take(self, request):
        if request.method != "GET":
            return await super()._take(request)
        self.requests.append(request)
        match request.path.rpartition("/")[2]:
            case "words.wav":
                return web.Response(body=WORDS)
            case "flaky" if len(self.requests) == 1:
                return web.Response(status=503)
            case "flaky" | "moved":
                return web.Response(status=302, headers={"Location": "words.wav?a=%2F%7e"})
            case "away":
                return web.Response(status=302, headers={"Location": "/private"})
            case "loop":
                return web.Response(status=302, headers={"Location": "loop"})
        return web.Response(status=404)


@thorough
async def test_audio_by_url_stays_within_what_is_allowed(node, folder, monkeypatch):
    async with (
        Files() as files,
        gateway_of(node, folder, allowed_urls=(files.url,), webhook_secrets=(SECRET,)) as http,
    ):
        id = await http.submit(json={"url": f"{files.url}/flaky"})
        assert (await http.transcript(id))["text"] == "wb wc\nwd"
        assert files.requests[-1].raw_path == "/hooks/words.wav?a=%2F%7e"
        heard = await http.post("/v1/listen", json={"url": f"{files.url}/moved"})
        assert "wb wc wd" in heard.text
        monkeypatch.setattr("tritone_gateway.recordings.MAX_UPLOAD_BYTES", 1_000)
        causes = {"away": "--allow-url", "loop": "redirects", "no": "404", "words.wav": "at most"}
        for name, cause in causes.items():
            source = {"url": f"{files.url}/{name}?secret"}
            assert cause in (await http.post("/v1/listen", json=source)).json()["err_msg"]
            receipt = await http.post("/v1/listen", json=source, params={"callback": files.url})
            posted = await eventually(lambda: files.events and files.events.pop())
            assert posted["request_id"] == receipt.json()["request_id"]
            assert cause in posted["err_msg"] and "secret" not in json.dumps(posted)
        assert all(each.path.startswith("/hooks") for each in files.requests)


def test_a_folder_and_a_database_that_do_not_belong_together_are_refused(tmp_path):
    folder = Folder(tmp_path)
    with pytest.raises(StartError, match="another database"):
        prepare(engine := connect(None, tmp_path), folder.name, folder_has_jobs=True)
    prepare(engine, folder.name, folder_has_jobs=False)
    with pytest.raises(StartError, match="another --jobs-dir"):
        prepare(engine, Folder(tmp_path / "other").name, folder_has_jobs=False)
    (tmp_path / "format.json").write_text('{"format": 999, "name": ""}')
    with pytest.raises(StartError, match="later release"):
        Folder(tmp_path)


@thorough
def test_a_gateway_without_jobs_imports_none_of_it():
    program = """if True:
        import sys, tritone.cli.gateway
        from tritone_gateway.server import Gateway, Settings
        Gateway(Settings(port=0))
        unwanted = "dbos", "sqlalchemy", "psycopg", "tritone_gateway.jobs"
        print([name for name in sys.modules if name.startswith(unwanted)])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
