"""Shows a stream in the terminal while it is being transcribed."""

import contextlib
import io
from collections.abc import Callable, Iterator

import click
from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from tritone_client import Event, Final, Partial, Stream
from tritone_common.subtitles import channel_label, one_line

Show = Callable[[Event], None]


@contextlib.contextmanager
def captions(stream: Stream, err: bool = False) -> Iterator[Show]:
    """Finals are printed for good. On a terminal, the partials show dimly below them."""
    console = Console(stderr=err)
    if isinstance(console.file, io.TextIOWrapper):
        console.file.reconfigure(errors="replace")  # the locale may lack the speaker's script
    partials: dict[tuple[int, int], str] = {}  # a final may come after the next segment's partials

    def show(event: Event) -> None:
        if not isinstance(event, Partial | Final):
            return
        label = channel_label(event.channel) if stream.ready.settings["split_channels"] else ""
        partials[event.channel, event.segment] = line = label + one_line(event.text)
        if isinstance(event, Final):
            del partials[event.channel, event.segment]
        live.update(Text("\n".join(partials.values()), style="dim"), refresh=True)
        if isinstance(event, Final) and event.text:
            console.print(Text(line), soft_wrap=True)

    live = Live(console=console, auto_refresh=False, transient=True)
    with live if console.is_terminal else contextlib.nullcontext():
        yield show


@contextlib.contextmanager
def progress(stream: Stream, name: str) -> Iterator[Show]:
    """A bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(one_line(name), total=stream.expected_duration)

    def show(event: Event) -> None:
        if isinstance(event, Final):
            bar.update(task, completed=max(event.end, bar.tasks[0].completed))

    with bar if console.is_terminal else contextlib.nullcontext():
        yield show


def warn_of_unsupported(stream: Stream) -> None:
    if names := stream.ready.unsupported:
        click.echo(f"Warning: this server does not apply {', '.join(names)}", err=True)
