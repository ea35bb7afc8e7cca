"""The files that `tritone transcribe` reads, and those that it writes."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from tritone_client import Final, to_srt, to_text, to_vtt
from tritone_common.audio.names import is_headerless, is_media
from tritone_common.protocol.events import to_wire
from tritone_common.transcript.text import one_line

STDIN = Path("-")
SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}

_UNFINISHED = ".incomplete"
_MOST_KINDS, _MOST_NAMES = 20, 3  # of the skipped files that are listed


@dataclass
class Source:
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

    @property
    def is_pipe(self) -> bool:
        """If so, it can be read only once."""
        return self.path == STDIN or not self.path.is_file()

    def audio_in(self, folder: Path) -> Path:
        return self._in(folder, ".wav")

    def is_done(self, formats: Sequence[str], folder: Path, audio_folder: Path | None) -> bool:
        outputs = [self._in(folder, SUFFIXES[each]) for each in formats]
        outputs += [self.audio_in(audio_folder)] if audio_folder else []
        return all(map(Path.exists, outputs)) and not self._in(folder, _UNFINISHED).exists()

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


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A folder stands for the audio and video files in it and below it."""
    sources = []
    for path in paths:
        if path == STDIN or not path.is_dir():
            sources.append(Source(path, Path("stdin" if path == STDIN else path.stem)))
        elif media := _media_in(path):
            sources += (Source(each, each.relative_to(path).with_suffix("")) for each in media)
        else:
            raise click.UsageError(f"{path} holds no audio or video file")
    names = Counter(source.name for source in sources)
    for source in sources:  # a PBX keeps one recording in several encodings
        if names[source.name] > 1 and is_headerless(source.path):
            source.name = source.name.with_name(source.path.name)
    return sources


def _media_in(folder: Path) -> list[Path]:
    """It says what else is there, so that no recording is left out unnoticed."""
    media: list[Path] = []
    skipped = defaultdict[str, list[Path]](list)  # by the reason

    def unreadable(error: OSError) -> None:
        skipped[f"cannot be read ({error.strerror})"].append(Path(error.filename))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        for path in [Path(parent, name) for name in folders + files]:
            if path.name.startswith("."):
                skipped["hidden"].append(path)
            elif path.is_dir():
                if path.is_symlink():
                    skipped["a link to a folder"].append(path)
            elif not is_media(path):
                kind = path.suffix.lower() or "a name without a suffix"
                skipped[f"{kind} is not known as audio or video"].append(path)
            elif path.is_file():
                media.append(path)
            else:
                skipped["not a regular file"].append(path)
        folders[:] = [name for name in folders if not name.startswith(".")]
    _report(sorted(skipped.items(), key=lambda item: (-len(item[1]), item[0])))
    return sorted(media)


def _report(skipped: Sequence[tuple[str, list[Path]]]) -> None:
    for reason, paths in skipped[:_MOST_KINDS]:
        names = ", ".join(map(click.format_filename, sorted(paths)[:_MOST_NAMES]))
        more = f" and {len(paths) - _MOST_NAMES} more" * (len(paths) > _MOST_NAMES)
        click.echo(one_line(f"Skipping {names}{more}: {reason}"), err=True)
    if others := sum(len(paths) for _, paths in skipped[_MOST_KINDS:]):
        click.echo(f"Skipping {others} more of other kinds", err=True)


def prepare_folder(folder: Path, sources: Sequence[Source]) -> None:
    owners: dict[Path, Path] = {}
    for source in sources:
        if (owner := owners.setdefault(source.name, source.path)) != source.path:
            raise click.UsageError(f"{owner} and {source.path} would be written to the same file")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"cannot make {folder}: {error.strerror}") from None


def prepare_audio_folder(folder: Path, sources: Sequence[Source]) -> None:
    """No copy goes beside a recording, where it could replace that one or another."""
    if pipe := next((source for source in sources if source.is_pipe), None):
        raise click.UsageError(f"--redacted-audio reads a file twice, so save {pipe.path} as one")
    homes = {
        _identity(path.parent)
        for source in sources
        for path in (source.path, source.path.resolve())
    }
    for place in {source.audio_in(folder).parent.resolve() for source in sources}:
        if os.path.isdir(place) and _identity(place) in homes:  # noqa: PTH112 (never raises)
            raise click.UsageError(f"{place} holds the recordings; redact them into another folder")
    prepare_folder(folder, sources)


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino
