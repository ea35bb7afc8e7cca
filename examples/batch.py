"""Queues a folder's recordings as jobs, and writes each transcript beside its recording.

python examples/batch.py FOLDER [SERVER]

If the server asks for a key, set TRITONE_API_KEY.
"""

import os
import sys
from pathlib import Path

from tritone_client import Client, TritoneError

SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".m4a"}


def main(folder: str, server: str = "http://127.0.0.1:6006") -> None:
    jobs = Client(server, api_key=os.environ.get("TRITONE_API_KEY")).jobs
    # The server remembers each job's tag, so this program can be stopped and started again.
    ids = {job.tag: job.id for job in jobs.list()}
    found = sorted(p.resolve() for p in Path(folder).iterdir() if p.suffix.lower() in SUFFIXES)
    recordings = [path for path in found if not Path(f"{path}.txt").exists()]
    for path in recordings:
        try:
            if str(path) not in ids:
                ids[str(path)] = jobs.submit(path, tag=str(path), itn=True).id
        except TritoneError as error:
            print(f"{path.name} was refused: {error.message}")

    for path in recordings:
        if id := ids.get(str(path)):
            try:
                transcript = jobs.collect(id)
            except TritoneError as error:
                print(f"{path.name} has no transcript: {error.message}")
                if jobs.get(id).error:
                    jobs.delete(id)  # so that the next run submits the file again
                continue
            Path(f"{path}.txt").write_text(transcript.text + "\n", "utf-8")
            jobs.delete(id)
            print(f"{path.name}: {transcript.duration:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
