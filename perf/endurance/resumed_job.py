"""Kills a long job's gateway twice, and compares its finals with those of a plain upload.

    python -m perf.endurance.resumed_job FILE [--minutes 20] [--options JSON] [node flags]

The job's audio is FILE over and over. The node's CPU time shows how much was heard again.
"""

import argparse
import json
import sys
import tempfile
import time
import wave
from contextlib import AbstractContextManager, closing
from pathlib import Path

import numpy as np

from perf.support.processes import CORES, Server, running, tritone
from tritone_client import Client
from tritone_common.audio import SAMPLE_RATE, AudioFormat
from tritone_common.audio.files import AudioFile
from tritone_common.audio.pcm import to_s16le

KILLS_AT = (0.35, 0.7)  # of its progress


def write_repeated(source: Path, target: Path, minutes: int) -> None:
    with closing(AudioFile(source, AudioFormat("auto", split_channels=True))) as audio:
        once = np.concatenate(list(audio))
    with wave.open(str(target), "wb") as file:
        file.setparams((once.shape[1], 2, SAMPLE_RATE, 0, "NONE", ""))
        for _ in range(minutes * 60 * SAMPLE_RATE // len(once)):
            file.writeframes(to_s16le(once))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--options", type=json.loads, default={})
    given, flags = parser.parse_known_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        tritone("node", "--instances=1", "--threads=1", *flags, cores=len(CORES)) as node,
    ):

        def gateway() -> AbstractContextManager[Server]:
            own = ["--port=0", f"--triton={node.said['grpc']}", f"--jobs-dir={folder}/jobs"]
            command = [sys.executable, "-m", "tritone", "gateway", *own]
            return running(command, r"Ready on (?P<url>\S+)\n", len(CORES))

        write_repeated(given.file, audio := Path(folder, "long.wav"), given.minutes)
        with gateway() as server, node.measured(memory=False) as whole:
            client = Client(server.said["url"])
            plain = client.transcribe(iter([audio.read_bytes()]), encoding="auto", **given.options)
        id, stored = "", b""
        for share in KILLS_AT:
            with gateway() as server:
                jobs = Client(server.said["url"]).jobs
                id = id or jobs.submit(audio, **given.options).id
                while (job := jobs.get(id)).progress < share and not job.finished:
                    time.sleep(0.1)
                server.process.kill()
            stored += b"".join(each.read_bytes() for each in Path(folder).rglob("journal-*"))
        with gateway() as server, node.measured(memory=False) as rest:
            resumed = Client(server.said["url"]).jobs.collect(id)

    masked = {final.start for final in plain.finals if "[PCI]" in final.text}
    entries = (json.loads(line) for line in stored.splitlines() if line.endswith(b"}"))
    kept = {final["text"] for entry in entries for final in entry["finals"] if final["text"]}
    print(f"{len(plain.finals)} finals, {len(masked)} of them with a card masked")
    lacking = sorted(text for text in kept if text not in plain.text)
    print(f"Texts in the journal that the transcript lacks: {lacking}")
    print(
        f"Last killed at {job.progress:.0%}. The rest took the node {rest.cpu_seconds:.1f} CPU s, "
        f"and the plain upload {whole.cpu_seconds:.1f}"
    )
    print("The finals are the same" if resumed == plain else "THE FINALS DIFFER")
    sys.exit(resumed != plain)


if __name__ == "__main__":
    main()
