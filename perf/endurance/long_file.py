"""Memory and drift on a two-hour file, against a ten-minute one.

The files are 44.1 kHz FLAC. The same five utterances come round every ten minutes, with silence
between them, so the last word's true time is known from the first round. Both files open with
four minutes of unbroken speech, which fills the recognizer's batches as a real recording does.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import av
import click
import numpy as np
import soxr

from perf.support.processes import CORES, Server, tritone
from tritone.bench.manifest import read_manifest
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio

RATE = 44_100
TURN_SECONDS = 120
TURNS_PER_ROUND = 5
UNBROKEN_TURNS = 2
MINUTES = (10, 120)

# Each prints the finals as JSON, and is given a URL and a file.
SENDERS = {
    "client": ["-m", "tritone", "transcribe", "--format=json", "--language=en", "--server"],
    "gateway": [
        "-c",
        """
import dataclasses, json, sys, tritone_client
file = open(sys.argv[2], "rb")
chunks = iter(lambda: file.read(1 << 16), b"")
heard = tritone_client.Client(sys.argv[1]).transcribe(chunks, encoding="auto", language="en")
print(json.dumps(dataclasses.asdict(heard)))
""",
    ],
}


def write_file(path: Path, clips: Sequence[Samples], minutes: int) -> None:
    with av.open(path, "w") as container:
        track = container.add_stream("flac", rate=RATE, layout="mono")
        track.options = {"compression_level": "0"}
        for turn in range(minutes * 60 // TURN_SECONDS):
            clip = clips[turn % len(clips)]
            if turn < UNBROKEN_TURNS:
                clip = np.resize(np.concatenate(clips), (TURN_SECONDS - 1) * SAMPLE_RATE)
            speech = soxr.resample(clip, SAMPLE_RATE, RATE).clip(-1, 1)
            samples = np.zeros(TURN_SECONDS * RATE, np.int16)
            samples[-len(speech) - RATE : -RATE] = speech * 32767
            for second in samples.reshape(-1, 1, RATE):
                frame = av.AudioFrame.from_ndarray(second, "s16", "mono")
                frame.sample_rate = RATE
                container.mux(track.encode(frame))
        container.mux(track.encode(None))


def own_bytes(pid: int) -> int:
    """Resident memory without mapped files, whose share depends on what else is running."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))


def send(arguments: Sequence[str], server: Server) -> tuple[list[float], list[int]]:
    """When each word ended, and the peak memory of the node, the gateway and the sender."""
    gateway, *node = (process.pid for process in server.tree)
    peaks = [0, 0, 0]
    with tempfile.TemporaryFile() as output:
        sender = subprocess.Popen([sys.executable, *arguments], stdout=output)
        while sender.poll() is None:
            now = [sum(map(own_bytes, node)), own_bytes(gateway), own_bytes(sender.pid)]
            peaks = list(map(max, peaks, now))
            time.sleep(0.1)
        if sender.returncode:
            raise click.ClickException("the transcription failed")
        output.seek(0)
        finals = json.load(output)["finals"]
    return [word["end"] for final in finals for word in final["words"]], peaks


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
def main(manifest: Path) -> None:
    clips = [read_audio(each.path) for each in read_manifest(manifest)[:TURNS_PER_ROUND]]
    round_seconds = TURN_SECONDS * TURNS_PER_ROUND
    with (
        tempfile.TemporaryDirectory() as folder,
        tritone("serve", "--instances=1", "--threads=1", cores=len(CORES)) as server,
    ):
        files = {minutes: Path(folder, f"{minutes}.flac") for minutes in MINUTES}
        for minutes, path in files.items():
            write_file(path, clips, minutes)
        click.echo("decoded by  minutes  words  node MB  gateway MB  sender MB  drift ms")
        for decoder, command in SENDERS.items():
            for minutes, path in files.items():
                ends, peaks = send([*command, server.said["url"], str(path)], server)
                node, gateway, sender = (round(peak / 1e6) for peak in peaks)
                first_round = max(end for end in ends if end <= round_seconds)
                drift = ends[-1] - first_round - (minutes * 60 - round_seconds)
                click.echo(
                    f"{decoder:10}  {minutes:7}  {len(ends):5}  {node:7}  {gateway:10}  "
                    f"{sender:9}  {drift * 1000:8.0f}"
                )


if __name__ == "__main__":
    main()
