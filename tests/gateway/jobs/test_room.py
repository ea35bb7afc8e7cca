"""Jobs on a disk or within a quota that is full."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from tests.support.fake_node import spoken
from tests.support.jobs import (
    ONE,
    TWO,
    WORDS,
    eventually,
    gateway_of,
    hold,
    wav,
)
from tritone_gateway.jobs import transcription
from tritone_gateway.jobs.folder import KEPT_FREE_BYTES

thorough = pytest.mark.thorough


@thorough
async def test_a_full_disk_refuses_new_jobs_and_only_delays_accepted_ones(
    node, folder, monkeypatch
):
    failures = []

    def no_space(descriptor):
        failures.append(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    released = hold(node, 1)
    async with gateway_of(node, folder) as http:
        id = await http.submit(WORDS)
        with monkeypatch.context() as full:
            full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
            assert (await http.post("/v1/jobs", content=WORDS)).json()["code"] == "overloaded"
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", no_space)
            assert (await http.post("/v1/jobs", content=WORDS)).json()["code"] == "overloaded"
            released.set()
            await eventually(lambda: len(failures) > transcription.MAX_STARTS + 1)
        assert (await http.transcript(id))["text"] == "wb wc\nwd"
        assert len(list(folder.glob("jobs/*"))) == 1


async def test_waiting_audio_leaves_the_disk_room_for_the_largest_job_to_end(
    node, folder, monkeypatch
):
    hold(node, 1)
    long = wav(spoken(*[1, 0] * 20))
    free = SimpleNamespace(free=KEPT_FREE_BYTES + len(long) // 2)
    async with gateway_of(node, folder) as http:
        id = await http.submit(long, redact="pci")
        monkeypatch.setattr(shutil, "disk_usage", lambda _: free)
        assert (await http.post("/v1/jobs", content=WORDS)).json()["code"] == "overloaded"
        await http.delete(f"/v1/jobs/{id}")
        await http.submit(WORDS)


@thorough
async def test_audio_that_only_a_node_masks_waits_while_results_fill_the_room(node, folder):
    node.settings, node.state = {"redact": ["pci"]}, "dead"
    quiet = {"audio": b"\xff" * 400_000, "encoding": "mulaw", "sample_rate": 8_000}
    # Each upload takes 0.47 MB, and its redacted WAV 0.8 MB.
    async with gateway_of(node, folder, jobs_max_gib=1.5e6 / 2**30, jobs_at_once=1) as http:
        ids = [await http.submit(**quiet) for _ in range(3)]
        node.state = "up"

        async def has_one_waiting():
            jobs = {(job := await http.job(id))["status"]: job for id in ids}
            is_heard = len(list(folder.glob("jobs/*/transcript.jsonl"))) == 3
            return is_heard and jobs.keys() == {"done", "queued"} and jobs

        jobs = await eventually(has_one_waiting)
        assert len(list(folder.glob("jobs/*/redacted.wav"))) == 2
        await http.delete(f"/v1/jobs/{jobs['done']['id']}")
        assert (await http.until(jobs["queued"]["id"]))["status"] == "done"


async def test_a_failed_job_still_takes_room(node, folder):
    async with gateway_of(node, folder, jobs_max_gib=(len(WORDS) + 24_000) / 2**30) as http:
        cut_short = WORDS[:40] + b"\0\0\x10\0" + WORDS[44:]
        assert (await http.until(await http.submit(cut_short)))["status"] == "failed"
        assert (await http.post("/v1/jobs", content=WORDS)).json()["code"] == "overloaded"


@thorough
async def test_room_has_a_limit_and_comes_back_when_results_expire(node, folder, keys):
    released, limits = hold(node, 1), {"jobs_max_gib": 0.001, "jobs_keep_hours": 0.0002}
    (orphan := folder / "jobs/orphan").parent.mkdir(parents=True)
    async with gateway_of(node, folder, **keys, **limits) as http:
        assert (await http.post("/v1/jobs", content=WORDS * 4, headers=ONE)).status_code == 413
        ids = [await http.submit(WORDS, ONE) for _ in range(2)]
        assert (await http.post("/v1/jobs", content=WORDS * 2, headers=ONE)).status_code == 503
        await http.submit(WORDS, TWO)
        released.set()
        await eventually(lambda: not list(folder.glob("jobs/*")))
        assert (await http.job(ids[0], ONE))["code"] == "not_found"
        await eventually(lambda: REGISTRY.get_sample_value("tritone_jobs_bytes") == 0)
    for path in (orphan, uploading := folder / "jobs/uploading"):
        path.mkdir()
    os.utime(orphan, (0, 0))
    async with gateway_of(node, folder):
        await eventually(lambda: not orphan.exists())
    assert uploading.exists()
