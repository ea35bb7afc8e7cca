"""Kills servers with SIGKILL while jobs are sent and run, and checks that none is lost.

    python -m perf.endurance.killed_jobs SPEECH [--postgres] [--jobs 200] [--kills 20]

SPEECH is a folder of FLAC files. On SQLite, each kill takes all the processes of `tritone serve`.
On PostgreSQL two gateways share a node; they are killed in turn, and the last kill is for good.
Every second job is a Deepgram request with a callback. The receiver refuses a fifth of them.
"""

import argparse
import base64
import contextlib
import json
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import psutil
from standardwebhooks import Webhook

from perf.support.processes import CORES, Server, running, tritone
from tests.support.postgres import postgres
from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.files import read_audio

LONGEST_CLIP_SECONDS = 8
PATIENCE_S = 600  # for any one step

_SECRET = "whsec_" + base64.b64encode(b"no secret, for it stays on loopback").decode()
_NODE = ("--instances=1", "--threads=1", "--language=en")


@dataclass
class Outcome:
    expected: list[str]  # each job's text, from a plain upload
    texts: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    stored_ids: list[str] = field(default_factory=list)
    callbacks: dict[str, list[tuple[str, Any]]] = field(default_factory=dict)  # ids and bodies
    unfinished_at_kills: list[int] = field(default_factory=list)
    files_left: set[str] = field(default_factory=set)

    def faults(self) -> list[str]:
        faults = []
        for id, text, expected in zip(self.ids, self.texts, self.expected, strict=True):
            posted = self.callbacks.get(id, [])
            said = {_deepgram_text(body) for _, body in posted if "results" in body}
            if {text, *said} != {expected}:
                faults.append(f"{id} says {[text, *said]}, and a plain upload {expected!r}")
            if len({webhook_id for webhook_id, _ in posted}) != 1:
                faults.append(f"{id} has the callbacks {posted}")
        if sorted(self.stored_ids) != sorted(self.ids):
            faults.append(f"{len(self.ids)} jobs were sent, and {len(self.stored_ids)} are stored")
        if self.files_left != {"transcript.jsonl"}:
            faults.append(f"the jobs' folders hold {self.files_left}")
        return faults


@contextlib.contextmanager
def _receiving(callbacks: dict[str, list[tuple[str, Any]]], seed: int) -> Iterator[str]:
    chance = random.Random(seed)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            data = self.rfile.read(size := int(self.headers["content-length"]))
            if len(data) == size:  # its sender may have been killed
                body = Webhook(_SECRET).verify(data, dict(self.headers))
                if is_taken := chance.random() > 0.2:
                    id = body.get("id") or body.get("metadata", body)["request_id"]
                    callbacks[id].append((self.headers["webhook-id"], body))
                with contextlib.suppress(ConnectionError):
                    self.send_response(204 if is_taken else 503)
                    self.end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


class _Fleet:
    """The servers that take requests. Each start gets a new port."""

    def __init__(self, stack: contextlib.ExitStack, flags: list[str], on_postgres: bool) -> None:
        self._stack, self._flags, self._on_postgres = stack, flags, on_postgres
        self._http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        if on_postgres:
            database = stack.enter_context(postgres())
            node = stack.enter_context(tritone("node", *_NODE, cores=len(CORES)))
            self._flags += [f"--jobs-database={database.url}", f"--triton={node.said['grpc']}"]
        self.servers = [self.start() for _ in range(1 + on_postgres)]

    def start(self) -> Server:
        if not self._on_postgres:
            return self._stack.enter_context(
                tritone("serve", *_NODE, *self._flags, cores=len(CORES))
            )
        command = [sys.executable, "-m", "tritone", "gateway", "--port=0", *self._flags]
        return self._stack.enter_context(running(command, r"Ready on (?P<url>\S+)\n", len(CORES)))

    def kill_oldest(self) -> None:
        for process in self.servers.pop(0).tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def ask(self, method: str, path: str, **request: Any) -> Any:
        """As a client would: again and again, until some server has answered."""
        for _ in _patience(f"{method} {path}"):
            with contextlib.suppress(httpx.TransportError, IndexError):
                url = random.choice(self.servers).said["url"]
                if (reply := self._http.request(method, url + path, **request)).status_code != 503:
                    return reply.raise_for_status().json()
        raise AssertionError("patience ends by raising")

    def jobs(self, status: str = "") -> list[dict[str, Any]]:
        return list(self.ask("GET", f"/v1/jobs?limit=1000&status={status}")["jobs"])


def prove(clips: Sequence[bytes], count: int, kills: int, on_postgres: bool, seed: int) -> Outcome:
    chance, callbacks = random.Random(seed), defaultdict[str, list[tuple[str, Any]]](list)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        receiver = stack.enter_context(_receiving(callbacks, seed))
        flags = [f"--jobs-dir={folder}", f"--allow-url={receiver}", f"--webhook-secret={_SECRET}"]
        fleet = _Fleet(stack, [*flags, "--log-level=error", "--drain-seconds=0"], on_postgres)
        plain = [_deepgram_text(fleet.ask("POST", "/v1/listen", content=c)) for c in clips[:count]]
        outcome = Outcome([plain[number % len(plain)] for number in range(count)])

        def submit(number: int) -> str:
            reply = fleet.ask(
                "POST",
                "/v1/listen" if number % 2 else "/v1/jobs",
                params={"callback": receiver},
                headers={"Idempotency-Key": str(number)},
                content=clips[number % len(clips)],
            )
            return str(reply.get("id") or reply["request_id"])

        # Each kill has its own share of the jobs, so that it meets uploads as well as runs.
        senders, sent = stack.enter_context(ThreadPoolExecutor(2)), []
        for kill in range(kills):
            done = len(fleet.jobs("done"))
            share = range(kill * count // kills, (kill + 1) * count // kills)
            sent += [senders.submit(submit, number) for number in share]
            if kill % 4 != 1:
                _wait(lambda: len(fleet.jobs("done")) > done, "a job to end")  # noqa: B023
            time.sleep(chance.uniform(0, 0.1))
            ended = len(fleet.jobs("done"))
            fleet.kill_oldest()
            outcome.unfinished_at_kills.append(share.stop - ended)
            if not (on_postgres and kill == kills - 1):
                fleet.servers.append(fleet.start())

        outcome.ids = [each.result() for each in sent]
        _wait(lambda: all(job["callback"] != "pending" for job in fleet.jobs()), "the callbacks")
        _wait(lambda: not _files(folder, outcome.ids) - {"transcript.jsonl"}, "the tidying")
        outcome.stored_ids = [job["id"] for job in fleet.jobs()]
        for id in outcome.ids:
            text = fleet.ask("GET", f"/v1/jobs/{id}/transcript")["text"]
            outcome.texts.append(text.replace("\n", " "))
        outcome.callbacks, outcome.files_left = dict(callbacks), _files(folder, outcome.ids)
    return outcome


def _files(folder: Path, ids: Sequence[str]) -> set[str]:
    return {path.name for id in ids for path in (folder / "jobs" / id).iterdir()}


def _deepgram_text(reply: Any) -> str:
    return str(reply["results"]["channels"][0]["alternatives"][0]["transcript"])


def _patience(what: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        yield
        time.sleep(0.1)
    raise TimeoutError(f"waited {PATIENCE_S} s for {what}")


def _wait(condition: Any, what: str) -> None:
    next(True for _ in _patience(what) if condition())


def short_clips(speech: Path) -> list[bytes]:
    paths = sorted(speech.glob("*.flac"))
    return [
        p.read_bytes() for p in paths if len(read_audio(p)) < LONGEST_CLIP_SECONDS * SAMPLE_RATE
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    clips = short_clips(given.speech)
    outcome = prove(clips, given.jobs, given.kills, given.postgres, given.seed)
    repeated = sum(len(posted) > 1 for posted in outcome.callbacks.values())
    print(f"{len(outcome.ids)} jobs, with {len(set(outcome.expected))} different texts")
    print(f"Unfinished at each kill: {json.dumps(outcome.unfinished_at_kills)}")
    print(f"{len(outcome.callbacks)} callbacks arrived, {repeated} of them more than once")
    print("\n".join(faults := outcome.faults()) or "No job was lost, doubled or changed")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
