"""Jobs that any release has stored are served, finished and called back by this one."""

import contextlib
import json
import subprocess
import tarfile
from unittest import mock

import pytest

from tests.support.fake_node import FakeNode
from tests.support.jobs import eventually, gateway_of, in_letters
from tests.support.postgres import postgres, programs
from tests.support.stored_jobs import FORMATS, KEY, SETTINGS, WORDS
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.jobs import FORMAT

TEXTS = {
    "done": "wb\nmy card number is [PCI]",
    "running": "wb\n" * 6 + "wh",
    "queued": "B wc\nwd",
    "deepgram": "wb wc\nwd",
}
ON_POSTGRES = [pytest.mark.thorough, pytest.mark.skipif(not programs(), reason="needs PostgreSQL")]


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=ON_POSTGRES)])
@pytest.mark.parametrize("format", range(1, FORMAT + 1))
async def test_a_stored_folder_opens(format, kind, tmp_path):
    with tarfile.open(FORMATS / f"jobs-{format}/stores.tar.xz") as archive:
        archive.extractall(tmp_path)
    (node := FakeNode()).events = in_letters
    async with contextlib.AsyncExitStack() as stack:
        url = stack.enter_context(postgres()).url if kind == "postgres" else None
        if url:
            restore = ["--quiet", "--set=ON_ERROR_STOP=1", f"--file={tmp_path}/postgres.sql", url]
            subprocess.run([programs() / "psql", *restore], check=True)
        post = stack.enter_context(mock.patch.object(Sender, "post", return_value=200))
        opening = gateway_of(node, tmp_path / kind, jobs_database=url, **SETTINGS)
        (http := await stack.enter_async_context(opening)).headers.update(KEY)
        ids = {job["tag"]: job["id"] for job in (await http.get("/v1/jobs")).json()["jobs"]}

        assert {tag: (await http.transcript(ids[tag]))["text"] for tag in TEXTS} == TEXTS
        assert "truncated" in (await http.job(ids["failed"]))["error"]["message"]
        assert (await http.get(f"/v1/jobs/{ids['done']}/audio")).content.startswith(b"RIFF")
        again = await http.submit(WORDS, {"Idempotency-Key": "once"}, tag="queued", replace="wb:B")
        assert again == ids["queued"]
        await eventually(lambda: post.call_count == 2)
    bodies = {call.args[1]: json.loads(call.args[2]) for call in post.call_args_list}
    assert bodies[ids["done"]]["status"] == "done"
    assert bodies[ids["deepgram"]]["metadata"]["tags"] == ["deepgram"]
