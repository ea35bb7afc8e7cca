"""What `transcribe` and `listen` share: their flags, and the way to a server."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from tritone.cli.flags import combine, option, redact_option
from tritone.cli.hotwords import read_hotwords
from tritone.cli.node import model_options, private_server
from tritone_client import AsyncClient, Client
from tritone_common.protocol.replacements import split_replacement

_Client = TypeVar("_Client", Client, AsyncClient)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PASSED_ON = (
    *("language", "itn", "prompt", "task", "redact", "beam_size", "endpoint_ms"),
    *("speakers", "min_speakers", "max_speakers"),
)

recognition_options = combine(
    click.option("--language", metavar="TAG", help="Such as en or zh-TW. Detected by default."),
    click.option(
        "--hotword", "hotwords", multiple=True, metavar="PHRASE", help="Favour it. May be repeated."
    ),
    click.option(
        "--hotwords-file", type=_FILE, help="A phrase on each line, and a boost if wanted: Ada :2"
    ),
    click.option("--itn", is_flag=True, help="Write numbers in figures, and addresses with signs."),
    click.option(
        "--replace", multiple=True, metavar="PHRASE:TEXT", help="Write TEXT for PHRASE; repeatable."
    ),
    click.option("--prompt", metavar="TEXT", help="Text before the audio, with its names in it."),
    click.option("--translate", "task", flag_value="translate", help="Write English."),
    click.option("--speakers", is_flag=True, help="Say who speaks. It needs --speaker-model."),
    click.option("--min-speakers", type=int, help="The same, with at least this many."),
    click.option("--max-speakers", type=int, help="The same, with at most this many."),
    redact_option("Mask card numbers, social security numbers, or all long numbers."),
    click.option("--beam-size", type=int, help="Chosen by the model by default."),
    click.option(
        "--endpoint-ms", type=int, help="The silence that ends a segment; longer for files."
    ),
)
server_options = combine(
    option(
        "--server",
        metavar="URL",
        help="http://HOST:6006, or grpc://HOST:8001 for a node. Without it, a private server is "
        "started with --model and the flags after it. With it, --model names one that it serves.",
    ),
    option("--api-key", metavar="KEY", help="For a server that asks for one."),
    option("--ca-file", type=_FILE, help="Certificates to trust for https."),
    option("--compression", type=click.Choice(["flac", "opus"]), help="Send less to the server."),
    model_options,
)


def take_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Take the values of `recognition_options` out of `flags`."""
    hotwords = dict.fromkeys(flags.pop("hotwords"), 1.0)
    if path := flags.pop("hotwords_file"):
        try:
            hotwords |= read_hotwords(path.read_bytes())
        except (OSError, ValueError) as error:
            raise click.ClickException(f"{path}: {error}") from None
    options = {name: flags.pop(name) for name in _PASSED_ON} | {"hotwords": hotwords or None}
    options["replace"] = list(map(split_replacement, flags.pop("replace"))) or None
    if flags["server"] and _is_given("model"):
        options["model"] = flags.pop("model")
    return {name: value for name, value in options.items() if value is not None}


@contextlib.contextmanager
def open_client(
    kind: type[_Client],
    server: str | None,
    api_key: str | None,
    ca_file: Path | None,
    compression: Any,
    **models: Any,
) -> Iterator[_Client]:
    """Takes the values of `server_options`."""
    if not server:
        with private_server(**models) as url:
            yield kind(url, compression=compression)
        return
    for parameter in click.get_current_context().command.params:
        if parameter.name in models and _is_given(parameter.name):
            flag = parameter.opts[0]
            raise click.UsageError(f"{flag} is for a private server, so it cannot go with --server")
    try:
        client = kind(server, api_key=api_key, ca_file=ca_file, compression=compression)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    except OSError:
        raise click.UsageError(f"{ca_file} holds no certificate that can be read") from None
    yield client


def _is_given(name: str) -> bool:
    """On the command line. A variable may be meant for a server on the same machine."""
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE
