"""What more jobs and longer jobs cost, and what a full queue does to live calls.

    python -m perf.endurance.job_scaling {count,length,live} SPEECH [flags of tritone serve]

SPEECH is a folder of FLAC files. `count` runs 30 short jobs and then 300, and `length` one job of
6 minutes and then one of 60, each on a fresh server. `live` runs the same four calls twice, the
second time beside a queue that outlasts them.
"""

import argparse
import asyncio
import contextlib
import io
import tempfile
import time
import wave
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from perf.endurance.killed_jobs import short_clips
from perf.endurance.long_file import own_bytes
from perf.latency.live_under_load import conversations, live_p95
from perf.support.callers import BYTES_PER_SECOND, clip, metric, serving
from perf.support.processes import Server
from tritone_client import Client
from tritone_common.audio import SAMPLE_RATE

COUNTS, MINUTES = (30, 300), (6, 60)
CALLS, CALL_SECONDS, QUEUED = 4, 50, 200


def wav_of(clips: Sequence[bytes], seconds: int) -> bytes:
    speech, size = b"".join(clips), seconds * BYTES_PER_SECOND
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((speech * (size // len(speech) + 1))[:size])
    return data.getvalue()


@contextlib.contextmanager
def serving_jobs(flags: Sequence[str]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        usual = [f"--jobs-dir={folder}", "--language=en", "--instances=1", "--threads=1"]
        with serving(*usual, *flags) as server:
            yield server


def measure(name: str, files: Sequence[bytes], flags: Sequence[str]) -> None:
    with serving_jobs(flags) as server:
        jobs, peaks = Client(server.said["url"]).jobs, [0, 0]
        gateway, *node = server.tree
        before = sum(gateway.cpu_times()[:2])
        with server.measured(memory=False) as usage:
            for id in [jobs.submit(file).id for file in files]:
                while not (job := jobs.get(id)).finished:
                    now = own_bytes(gateway.pid), sum(own_bytes(each.pid) for each in node)
                    peaks = list(map(max, peaks, now))
                    time.sleep(0.25)
                assert job.status == "done", job
        own = sum(gateway.cpu_times()[:2]) - before
        print(
            f"{name}: gateway {own:.1f} CPU s and {peaks[0] / 1e6:.0f} MB, "
            f"node {usage.cpu_seconds - own:.1f} CPU s and {peaks[1] / 1e6:.0f} MB",
            flush=True,
        )


def beside_calls(clips: list[bytes], flags: Sequence[str]) -> None:
    talks, minute = conversations(clips, CALLS, CALL_SECONDS), wav_of(clips, 60)
    with serving_jobs(flags) as server:
        jobs = Client(server.said["url"]).jobs
        alone = asyncio.run(live_p95(server, "Alone", talks))
        for _ in range(QUEUED):
            jobs.submit(minute)
        before = metric(server, "tritone_jobs_finished_total")
        beside = asyncio.run(live_p95(server, "Beside the queue", talks))
        ended = metric(server, "tritone_jobs_finished_total") - before
        print(
            f"p95 rose by {beside - alone:.3f} s. Meanwhile {ended:.0f} jobs of a minute ended, "
            f"and {len(jobs.list('queued'))} still wait"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["count", "length", "live"])
    parser.add_argument("speech", type=Path)
    given, flags = parser.parse_known_args()
    if given.part == "count":
        files = short_clips(given.speech)[: COUNTS[0]]
        for count in COUNTS:
            measure(f"{count} jobs", list(islice(cycle(files), count)), flags)
        return
    clips = [clip(path) for path in sorted(given.speech.glob("*.flac"))]
    if given.part == "live":
        beside_calls(clips, flags)
        return
    first = wav_of(clips, MINUTES[0] * 60)[44:]  # the longer file repeats it
    for minutes in MINUTES:
        measure(f"{minutes} minutes", [wav_of([first], minutes * 60)], flags)


if __name__ == "__main__":
    main()
