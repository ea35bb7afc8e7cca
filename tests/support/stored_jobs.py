"""Stores a fixture of the jobs' present format: python -m tests.support.stored_jobs

For SQLite and for PostgreSQL, it holds a folder with jobs in every state, known by their tags.
"""

import asyncio
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from tests.support.fake_node import FakeNode, spoken
from tests.support.jobs import eventually, gateway_of, hold, in_letters, wav
from tests.support.postgres import postgres, programs
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.jobs import FORMAT

FORMATS = Path(__file__).parent.parent / "formats"
CALLBACK = "http://127.0.0.1:1/hook"  # nothing is sent there
KEY = {"Authorization": "Bearer key"}
SETTINGS = {"allowed_urls": (CALLBACK,), "api_keys": ("key",), "jobs_keep_hours": 1e6}
WORDS = wav(spoken(1, 2, 0, 3, 0))


async def _fill(folder, database=None):
    (node := FakeNode()).events = in_letters
    hold(node, 7)
    with mock.patch.object(Sender, "post", return_value=500):
        async with gateway_of(
            node, folder, jobs_database=database, jobs_at_once=2, **SETTINGS
        ) as http:
            http.headers.update(KEY)
            payment = wav(spoken(1, 0, 0, 0, 0, 90, 91, 0))
            await http.until(
                await http.submit(payment, tag="done", redact="pci", callback=CALLBACK)
            )
            await http.until(
                await http.submit(WORDS[:40] + b"\0\0\x10\0" + WORDS[44:], tag="failed")
            )
            id = await http.submit(wav(spoken(*[1, 0, 0, 0] * 6, 7, 0)), tag="running")

            async def has_begun():
                return (await http.job(id))["progress"] > 0.5

            await eventually(has_begun)
            await http.submit(WORDS, {"Idempotency-Key": "once"}, tag="queued", replace="wb:B")
            await http.post(
                "/v1/listen", content=WORDS, params={"callback": CALLBACK, "tag": "deepgram"}
            )


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    (target := FORMATS / f"jobs-{FORMAT}").mkdir()
    with tempfile.TemporaryDirectory() as scratch, postgres() as database:
        asyncio.run(_fill(Path(scratch, "sqlite")))
        asyncio.run(_fill(Path(scratch, "postgres"), database.url))
        dump = [
            programs() / "pg_dump",
            "--no-owner",
            f"--file={scratch}/postgres.sql",
            database.url,
        ]
        subprocess.run(dump, check=True)
        with tarfile.open(target / "stores.tar.xz", "w:xz") as archive:
            archive.add(scratch, ".", filter=_anonymous)


if __name__ == "__main__":
    main()
