"""Writes a meeting's subtitles with speaker labels, and prints how long each speaker talked.

python examples/meeting_subtitles.py examples/call.ogg meeting.vtt [SERVER]
"""

import sys
from collections import defaultdict
from pathlib import Path

from tritone_client import Client, to_vtt


def main(recording: str, subtitles: str, server: str = "http://127.0.0.1:6006") -> None:
    transcript = Client(server).transcribe(recording, speakers=True)
    if "speakers" in transcript.unsupported:
        sys.exit("This server cannot tell speakers apart: start it with --speaker-model.")
    Path(subtitles).write_text(to_vtt(transcript.finals), encoding="utf-8")

    seconds: dict[int | None, float] = defaultdict(float)
    for final in transcript.finals:
        seconds[final.speaker] += final.end - final.start
    for speaker, talked in seconds.items():
        print(f"Speaker {speaker} talked for {talked:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
