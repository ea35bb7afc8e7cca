"""`tritone transcribe`: audio and video files to text, JSON and subtitles."""

import io
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from tritone.cli.captions import captions, progress, warn_of_unsupported
from tritone.cli.client import open_client, recognition_options, server_options, take_options
from tritone_client import Client, Done, Final, TritoneError, to_srt, to_text, to_vtt
from tritone_common.events import to_wire

_STDIN = Path("-")
_SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}


@dataclass
class _Job:
    path: Path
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


def _read_formats(context: click.Context, parameter: click.Parameter, value: str) -> list[str]:
    formats = list(dict.fromkeys(name.strip().lower() for name in value.split(",")))
    if not set(formats) <= _SUFFIXES.keys():
        raise click.BadParameter(f"choose from {', '.join(_SUFFIXES)}")
    return formats


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
)
@click.option(
    "--format",
    "formats",
    default="text",
    show_default=True,
    callback=_read_formats,
    metavar="text,json,srt,vtt",
    help="One, or several with commas between.",
)
@click.option(
    "--output-dir",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write NAME.txt, NAME.srt and so on here. By default that is the current folder for "
    "several formats or several files' subtitles, and anything else is printed.",
)
@click.option("--live", is_flag=True, help="Send at the pace of speech, and show text as it comes.")
@click.option("--split-channels", is_flag=True, help="Transcribe each channel by itself.")
@recognition_options
@server_options
def transcribe(
    files: Sequence[Path],
    formats: list[str],
    output_dir: Path | None,
    live: bool,
    split_channels: bool,
    **flags: Any,
) -> None:
    """Transcribe audio or video files. A FILE of - is standard input."""
    options: dict[str, Any] = ({"idle_ms": 0} if live else {"recording": True}) | take_options(
        flags
    )
    options["split_channels"] = split_channels
    if len(formats) > 1 or (len(files) > 1 and formats[0] in ("srt", "vtt")):
        output_dir = output_dir or Path()
    if output_dir:
        _prepare_folder(output_dir, files)
    captions_suffice = live and formats == ["text"] and not output_dir

    failed = False
    with open_client(**flags) as client:
        for job in map(_Job, files):
            if len(files) > 1 and formats == ["text"] and not output_dir:
                click.echo(f"==> {click.format_filename(job.path)} <==")
            try:
                failed |= not _hear(job, client, options, live, captions_suffice)
            finally:  # an hour's words are worth keeping, whatever came after them
                if not captions_suffice and (job.finals or job.duration is not None):
                    _write(job, formats, output_dir)
    if failed:
        raise click.exceptions.Exit(1)


def _hear(job: _Job, client: Client, options: dict[str, Any], live: bool, to_stdout: bool) -> bool:
    """False if this file failed. A failure that every file would meet is raised."""
    # Unbuffered, so that audio from a pipe is sent as it comes.
    audio = io.FileIO(sys.stdin.fileno(), closefd=False) if job.path == _STDIN else job.path
    name = click.format_filename(job.path)
    try:
        with client.stream(audio, realtime=live, **options) as stream:
            warn_of_unsupported(stream)
            with captions(stream, err=not to_stdout) if live else progress(stream, name) as show:
                for event in stream:
                    show(event)
                    if isinstance(event, Final) and event.text:
                        job.finals.append(event)
                    elif isinstance(event, Done):
                        job.duration = event.duration
    except BrokenPipeError:
        raise
    except OSError as error:
        click.echo(f"Error: {name}: {error.strerror}", err=True)
    except TritoneError as error:
        if error.code in ("unavailable", "unauthenticated"):
            raise click.ClickException(error.message) from None
        click.echo(f"Error: {name}: {error.message}", err=True)
    return job.duration is not None


def _prepare_folder(folder: Path, files: Sequence[Path]) -> None:
    owners: dict[str, Path] = {}
    for path in files:
        if (owner := owners.setdefault(_stem(path), path)) != path:
            raise click.UsageError(f"{owner} and {path} would be written to the same file")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"cannot make {folder}: {error.strerror}") from None


def _write(job: _Job, formats: Sequence[str], folder: Path | None) -> None:
    for format in formats:
        data = job.render(format).encode()
        if folder is None:
            click.echo(data, nl=False)
            continue
        target = folder / (_stem(job.path) + _SUFFIXES[format])
        try:
            target.write_bytes(data)
        except OSError as error:
            raise click.ClickException(f"cannot write {target}: {error.strerror}") from None
        click.echo(f"Wrote {click.format_filename(target)}", err=True)


def _stem(path: Path) -> str:
    return "stdin" if path == _STDIN else path.stem
