"""Reads a job's audio and its transcript, and writes what follows from them. It blocks."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritone_common.audio.files import AudioFile
from tritone_common.protocol.audio_format import MAX_CHANNELS
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final, from_wire, to_wire
from tritone_common.session.interface import Start
from tritone_common.transcript.redaction.silencing import write_redacted
from tritone_common.transcript.subtitles import to_srt, to_text, to_vtt
from tritone_gateway.jobs.folder import JobFolder, sync

MAX_WAV_BYTES = 4 << 30  # six hours of stereo at 48 kHz
MEDIA_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "srt": "application/x-subrip",
    "vtt": "text/vtt",
}

_TEXT_BYTES_A_SECOND = 1_000  # of one channel: its transcript and its journal, at most


@dataclass(frozen=True)
class Header:
    """What a file's beginning says of it."""

    seconds: float | None  # an estimate
    wav_bytes_a_second: int
    channels: int

    @classmethod
    def read(cls, audio: Path, start: Start) -> "Header":
        """Raises TritoneError if it is no audio."""
        with contextlib.closing(AudioFile(audio, start.audio, start.longest_seconds)) as file:
            samples, rate = next(file.blocks(), (None, 0))
            channels = 1 if samples is None else min(samples.shape[1], MAX_CHANNELS)
            return cls(file.duration, 2 * rate * channels, channels)

    def wav_bytes(self, seconds: float) -> int:
        if (size := round(seconds * self.wav_bytes_a_second)) > MAX_WAV_BYTES:
            most = f"{MAX_WAV_BYTES >> 30} GiB"
            message = f"its redacted audio would take over {most}; give redacted_audio=false"
            raise TritoneError("too_large", message)
        return size

    def results_bytes(self, keeps_audio: bool) -> int:
        seconds = self.seconds or 0
        text = round(seconds * self.channels * _TEXT_BYTES_A_SECOND)
        return text + (self.wav_bytes(seconds) if keeps_audio else 0)


def render(folder: JobFolder, format: str) -> bytes:
    ready, finals, done = _transcript(folder)
    if format != "json":
        return {"text": to_text, "srt": to_srt, "vtt": to_vtt}[format](finals).encode()
    head = {
        "id": folder.path.name,
        "duration": done["duration"],
        "text": to_text(finals).rstrip("\n"),
        **{name: value for name, value in ready.items() if name not in ("type", "id")},
    }
    # One by one, since a single call for all would hold up the event loop's thread.
    listed = ", ".join(json.dumps(to_wire(each)) for each in finals)
    return f'{json.dumps(head)[:-1]}, "finals": [{listed}]}}'.encode()


def write_redacted_audio(folder: JobFolder, start: Start) -> None:
    ready, finals, done = _transcript(folder)
    target = folder.redacted_audio
    write_redacted(folder.audio, target, finals, ready["settings"], done["duration"], start.audio)
    sync(target)
    sync(folder.path)


def _transcript(folder: JobFolder) -> tuple[dict[str, Any], list[Final], dict[str, Any]]:
    others: list[dict[str, Any]] = []

    def finals() -> Iterator[Final]:
        with folder.transcript.open("rb") as lines:
            for message in map(json.loads, lines):
                if isinstance(event := from_wire(message), Final):
                    yield event
                else:
                    others.append(message)

    in_order = sorted(finals(), key=lambda final: final.start)
    return others[0], in_order, others[-1]
