"""`tritone transcribe`: audio and video files to text, JSON and subtitles."""

import asyncio
import io
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from tritone.cli.captions import Bars, captions, warn_of_unsupported
from tritone.cli.client import open_client, recognition_options, server_options, take_options
from tritone.cli.queued import QueuedBatch
from tritone.cli.sources import (
    STDIN,
    SUFFIXES,
    Source,
    find_sources,
    prepare_audio_folder,
    prepare_folder,
)
from tritone_client import AsyncClient, Client, Done, Final, TritoneError
from tritone_common.process.tasks import together
from tritone_common.transcript.redaction.silencing import write_redacted

_RETRY_SECONDS = (0.2, 1.0)


def _read_formats(context: click.Context, parameter: click.Parameter, value: str) -> list[str]:
    formats = list(dict.fromkeys(name.strip().lower() for name in value.split(",")))
    if not set(formats) <= SUFFIXES.keys():
        raise click.BadParameter(f"choose from {', '.join(SUFFIXES)}")
    return formats


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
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
    "a FOLDER, several formats or several files' subtitles, and anything else is printed.",
)
@click.option(
    "--redacted-audio",
    "audio_dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write NAME.wav here: the sound, silent where the text is masked. See --redact.",
)
@click.option("--skip-existing", is_flag=True, help="Leave out files whose outputs are all there.")
@click.option(
    "--jobs",
    "-j",
    "at_once",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    help="Files that are sent at once.",
)
@click.option("--submit", is_flag=True, help="Only queue the files as jobs on --server, and exit.")
@click.option(
    "--collect",
    is_flag=True,
    help="Wait for those jobs, write their outputs and delete them. Submit any that are missing.",
)
@click.option("--live", is_flag=True, help="Send at the pace of speech, and show text as it comes.")
@click.option("--split-channels", is_flag=True, help="Transcribe each channel by itself.")
@recognition_options
@server_options
def transcribe(
    files: Sequence[Path],
    formats: list[str],
    output_dir: Path | None,
    audio_dir: Path | None,
    skip_existing: bool,
    at_once: int,
    submit: bool,
    collect: bool,
    live: bool,
    split_channels: bool,
    **flags: Any,
) -> None:
    """Transcribe audio or video files, or all those in a FOLDER. A FILE of - is standard input."""
    options: dict[str, Any] = ({"idle_ms": 0} if live else {"recording": True}) | take_options(
        flags
    )
    options["split_channels"] = split_channels
    sources = find_sources(files)
    if is_queued := submit or collect:
        _check_queueing(sources, live, flags)
    is_batch = is_queued or skip_existing or any(p != STDIN and p.is_dir() for p in files)
    if is_batch or len(formats) > 1 or (len(sources) > 1 and formats[0] in ("srt", "vtt")):
        output_dir = output_dir or Path()
    if audio_dir:
        prepare_audio_folder(audio_dir, sources)
    if output_dir:
        prepare_folder(output_dir, sources)
    if output_dir and skip_existing:
        left = [source for source in sources if not source.is_done(formats, output_dir, audio_dir)]
        click.echo(f"Skipping {len(sources) - len(left)} of {len(sources)}, done before", err=True)
        sources = left
    if is_queued:
        with open_client(Client, **flags) as queueing:
            queued = QueuedBatch(queueing.jobs, options, formats, output_dir or Path(), audio_dir)
            (queued.collect if collect else queued.submit)(sources)
        raise click.exceptions.Exit(int(queued.has_failures))
    # A pipe cannot be sent again, as a file is that found the server full of our own others.
    has_pipe = any(source.is_pipe for source in sources)
    if sources:
        with open_client(AsyncClient, **flags) as client:
            batch = _Batch(client, options, formats, output_dir, audio_dir, live, len(sources) > 1)
            asyncio.run(batch.run(sources, 1 if live or has_pipe else at_once))
    if any(source.duration is None for source in sources):
        raise click.exceptions.Exit(1)


def _check_queueing(sources: Sequence[Source], live: bool, flags: Mapping[str, Any]) -> None:
    if not flags["server"] or flags["server"].startswith("grpc:"):
        raise click.UsageError("--submit and --collect need the --server of a gateway")
    if live or flags["compression"] or any(source.is_pipe for source in sources):
        raise click.UsageError("a job is a file as it lies: no pipe, --live or --compression")


@dataclass
class _Batch:
    client: AsyncClient
    options: dict[str, Any]
    formats: list[str]
    folder: Path | None
    audio_folder: Path | None
    live: bool
    has_many: bool
    bars: Bars = field(default_factory=Bars)
    opened: int = 0  # streams, so far
    closed: int = 0
    has_warned: bool = False

    async def run(self, sources: Sequence[Source], at_once: int) -> None:
        """What is printed keeps the order of the files."""
        waiting, ended = iter(enumerate(sources)), set[int]()
        printed = 0

        async def work() -> None:
            nonlocal printed
            for index, source in waiting:
                try:
                    await self._hear(source)
                finally:  # an hour's words are worth keeping, whatever came after them
                    ended.add(index)
                    with self.bars.paused():
                        if self.folder:
                            self._give(source)
                        while not self.folder and printed in ended:
                            printed += 1
                            self._give(sources[printed - 1])

        await together(*(work() for _ in range(at_once)))

    @property
    def _captions_suffice(self) -> bool:
        return self.live and self.formats == ["text"] and not self.folder

    def _give(self, source: Source) -> None:
        if self._captions_suffice:
            return
        self._print_heading(source)
        if source.finals or source.duration is not None:
            if self.folder:
                source.write(self.formats, self.folder)
            else:
                click.echo(source.render(self.formats[0]).encode(), nl=False)
        source.finals.clear()

    def _print_heading(self, source: Source) -> None:
        if self.has_many and self.formats == ["text"] and not self.folder:
            click.echo(f"==> {click.format_filename(source.path)} <==")

    async def _hear(self, source: Source) -> None:
        """A failure that every file would meet is raised."""
        if self._captions_suffice:
            self._print_heading(source)
        try:
            while not await self._was_admitted(source):
                await asyncio.sleep(random.uniform(*_RETRY_SECONDS))  # so that ours come apart
            return
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = error.strerror
        except TritoneError as error:
            if error.code in ("unavailable", "unauthenticated"):
                raise click.ClickException(error.message) from None
            cause = error.message
        with self.bars.paused():
            click.echo(f"Error: {click.format_filename(source.path)}: {cause}", err=True)

    async def _was_admitted(self, source: Source) -> bool:
        """False if the server is full, and our own other files may be why."""
        closed_before = self.closed
        self.opened += 1
        try:
            await self._stream(source)
        except TritoneError as error:
            had_company = self.opened - closed_before > 1
            if error.code == "overloaded" and had_company and not source.finals:
                return False
            raise
        finally:
            self.closed += 1
        return True

    async def _stream(self, source: Source) -> None:
        # Unbuffered, so that audio from a pipe is sent as it comes.
        audio = (
            io.FileIO(sys.stdin.fileno(), closefd=False) if source.path == STDIN else source.path
        )
        async with self.client.stream(audio, realtime=self.live, **self.options) as stream:
            if self.audio_folder and not stream.ready.settings.get("redact"):
                raise click.UsageError("--redacted-audio needs --redact, or a server that masks")
            if not self.has_warned:
                self.has_warned = True
                warn_of_unsupported(stream.ready)
            if self.live:
                display = captions(stream.ready, err=not self._captions_suffice)
            else:
                display = self.bars.following(stream, click.format_filename(source.path))
            with display as show:
                async for event in stream:
                    show(event)
                    if isinstance(event, Final) and event.text:
                        source.finals.append(event)
                    elif isinstance(event, Done):
                        duration = event.duration
        if self.audio_folder:
            await self._redact(
                source, source.audio_in(self.audio_folder), stream.ready.settings, duration
            )
        source.duration = duration

    async def _redact(
        self, source: Source, target: Path, settings: Mapping[str, Any], duration: float
    ) -> None:
        name = click.format_filename(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(
                write_redacted, source.path, target, tuple(source.finals), settings, duration
            )
        except OSError as error:
            raise click.ClickException(f"cannot write {name}: {error.strerror}") from None
        with self.bars.paused():
            click.echo(f"Wrote {name}", err=True)
