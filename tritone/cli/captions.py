"""Shows a stream in the terminal while it is being transcribed."""

import contextlib
import io
from collections.abc import Callable, Iterator

import click
from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from tritone_client import AsyncStream, Event, Final, Partial, Ready
from tritone_common.transcript.subtitles import label
from tritone_common.transcript.text import one_line

Show = Callable[[Event], None]


@contextlib.contextmanager
def captions(ready: Ready, err: bool = False) -> Iterator[Show]:
    """Finals are printed for good. On a terminal, the partials show dimly below them."""
    console = Console(stderr=err)
    if isinstance(console.file, io.TextIOWrapper):
        console.file.reconfigure(errors="replace")  # the locale may lack the speaker's script
    partials: dict[tuple[int, int], str] = {}  # a final may come after the next segment's partials

    def show(event: Event) -> None:
        if not isinstance(event, Partial | Final):
            return
        channel = event.channel if ready.settings["split_channels"] else None
        who = label(channel, event.speaker if isinstance(event, Final) else None)
        partials[event.channel, event.segment] = line = who + one_line(event.text)
        if isinstance(event, Final):
            del partials[event.channel, event.segment]
        live.update(Text("\n".join(partials.values()), style="dim"), refresh=True)
        if isinstance(event, Final) and event.text:
            console.print(Text(line), soft_wrap=True)

    live = Live(console=console, auto_refresh=False, transient=True)
    with live if console.is_terminal else contextlib.nullcontext():
        yield show


class Bars:
    """One for each file that is under way, on standard error if that is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """While something else is printed."""
        self._bars.stop()
        yield
        if self._bars.tasks:
            self._bars.start()

    @contextlib.contextmanager
    def following(self, stream: AsyncStream, name: str) -> Iterator[Show]:
        # With speaker labels, a recording's finals all come at its end.
        total = None if stream.ready.settings.get("speakers") else stream.expected_duration
        task, reached = self._bars.add_task(one_line(name), total=total), 0.0

        def show(event: Event) -> None:
            nonlocal reached
            if isinstance(event, Final):
                self._bars.update(task, completed=(reached := max(event.end, reached)))

        self._bars.start()
        try:
            yield show
        finally:
            with self.paused():
                self._bars.remove_task(task)


def warn_of_unsupported(ready: Ready) -> None:
    names = list(ready.unsupported)
    if ready.unspellable_hotwords:
        names.remove("hotwords")
        phrases = one_line(", ".join(ready.unspellable_hotwords))
        click.echo(f"Warning: this model cannot spell the hotwords {phrases}", err=True)
    if names:
        advice = "; speakers need --speaker-model" * ("speakers" in names)
        click.echo(f"Warning: this server does not apply {', '.join(names)}{advice}", err=True)
