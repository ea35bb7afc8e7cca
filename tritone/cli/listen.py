"""`tritone listen`: the microphone, live."""

import contextlib
from typing import Any

import click

from tritone.cli.captions import captions, warn_of_unsupported
from tritone.cli.client import open_client, recognition_options, server_options, take_options
from tritone.cli.flags import option
from tritone_client import Client, Microphone, Stream, TritoneError


@click.command()
@option("--microphone", metavar="NUMBER|NAME", help="Part of a name will do.")
@click.option("--list-microphones", is_flag=True, help="List them and stop.")
@recognition_options
@server_options
def listen(microphone: str | None, list_microphones: bool, **flags: Any) -> None:
    """Transcribe the microphone until Ctrl-C."""
    options = take_options(flags)
    try:
        if list_microphones:
            lines = [f"{number:3}  {name}" for number, name in Microphone.devices().items()]
            click.echo("\n".join(lines) or "No microphone was found.")
            return
        source = Microphone(
            int(microphone) if microphone and microphone.isdecimal() else microphone
        )
        with open_client(Client, **flags) as client, client.stream(source, **options) as stream:
            warn_of_unsupported(stream.ready)
            click.echo(f"Listening to {source.name}. Ctrl-C stops.", err=True)
            _follow(stream)
    except TritoneError as error:
        raise click.ClickException(error.message) from None


def _follow(stream: Stream) -> None:
    with captions(stream.ready) as show:
        with contextlib.suppress(KeyboardInterrupt):
            for event in stream:
                show(event)
        stream.end()  # the sentence under way still gets its final
        for event in stream:
            show(event)
