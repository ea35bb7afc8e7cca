"""The files that `tritone transcribe` reads, and those that it writes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from tritone_client import Final, to_srt, to_text, to_vtt
from tritone_common.audio.files import is_media
from tritone_common.events import to_wire

STDIN = Path("-")
SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}

_UNFINISHED = ".incomplete"


@dataclass
class Job:
    path: Path
    name: Path  # of its outputs, within their folder and without a suffix
    finals: list[Final] = field(default_factory=list)
    duration: float | None = None  # known once all has been heard

    def render(self, format: str) -> str:
        if format != "json":
            return {"text": to_text, "srt": to_srt, "vtt": to_vtt}[format](self.finals)
        report = {
            "file": click.format_filename(self.path),
            "duration": self.duration,
            "text": to_text(self.finals).rstrip("\n"),
            "finals": [to_wire(final) for final in sorted(self.finals, key=lambda f: f.start)],
        }
        return json.dumps(report, ensure_ascii=False) + "\n"

    def is_done(self, formats: Sequence[str], folder: Path) -> bool:
        has_all = all(self._in(folder, SUFFIXES[each]).exists() for each in formats)
        return has_all and not self._in(folder, _UNFINISHED).exists()

    def write(self, formats: Sequence[str], folder: Path) -> None:
        """A marker stays beside outputs that lack some of the audio."""
        target = marker = self._in(folder, _UNFINISHED)
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
            for format in formats:
                target = self._in(folder, SUFFIXES[format])
                target.write_bytes(self.render(format).encode())
                click.echo(f"Wrote {click.format_filename(target)}", err=True)
            if self.duration is not None:
                marker.unlink()
        except OSError as error:
            raise click.ClickException(f"cannot write {target}: {error.strerror}") from None

    def _in(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.name}{suffix}"


def find_jobs(paths: Sequence[Path]) -> Iterator[Job]:
    """A folder stands for the audio and video files in it and below it."""
    for path in paths:
        if path == STDIN or not path.is_dir():
            yield Job(path, Path("stdin" if path == STDIN else path.stem))
            continue
        inside = (each.relative_to(path) for each in path.rglob("*") if each.is_file())
        shown = (each for each in inside if not any(part[0] == "." for part in each.parts))
        if not (media := sorted(e for e in shown if is_media(e))):
            raise click.UsageError(f"{path} holds no audio or video file")
        yield from (Job(path / each, each.with_suffix("")) for each in media)


def prepare_folder(folder: Path, jobs: Sequence[Job]) -> None:
    owners: dict[Path, Path] = {}
    for job in jobs:
        if (owner := owners.setdefault(job.name, job.path)) != job.path:
            raise click.UsageError(f"{owner} and {job.path} would be written to the same file")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"cannot make {folder}: {error.strerror}") from None
