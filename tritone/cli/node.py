"""The commands that run or check a node, and the node's half of `tritone serve`."""

import asyncio
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from tritone.cli.flags import combine, language_option, option, redact_option, without_flags
from tritone.engine.errors import SetupError
from tritone.node.process.hardware import check_platform
from tritone.node.settings import Models, Ports
from tritone_common.process.running import (
    exit_on_signals,
    run_loop,
    schedule_in_batches,
    stop_on_signals,
)
from tritone_common.process.tasks import first_of

if TYPE_CHECKING:
    from tritone.node.process.supervisor import Node

_PORT = click.IntRange(0, 65535)
_HTTP_PORT = 8000

_models = cloup.option_group(
    "Models",
    option("--model", default=Models.model, help="A Hugging Face id, or a folder."),
    option("--final-model", help="A second model, for the finals and for files."),
    option(
        "--extra-model",
        "extra_models",
        multiple=True,
        metavar="NAME=SOURCE",
        help="A further model, which requests choose by NAME or by language. May be repeated.",
    ),
    option("--punctuation-model", help="Punctuation for models that have none of their own."),
    option(
        "--speaker-model",
        metavar="SOURCE",
        help="Tells speakers apart. A Hugging Face id, a folder, or one .onnx file in either.",
    ),
    option(
        "--turn-model",
        metavar="smart-turn|FILE",
        help="Tells a finished turn from a hesitation, for streams that ask.",
    ),
    option(
        "--vad-model",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A copy of Silero's silero_vad_16k_sequence.onnx, instead of fetching it.",
    ),
    option("--full-window", is_flag=True, help="Have Whisper encode 30 s for every segment."),
)
_hardware = cloup.option_group(
    "Hardware and capacity",
    option(
        "--device", default=Models.device, metavar="auto|cpu|cuda[:N,...]", help="Where to run."
    ),
    option(
        "--precision",
        type=click.Choice(["auto", "fp32", "fp16", "int8"]),
        default=Models.precision,
        help="auto is int8 on the CPU and fp16 on a GPU.",
    ),
    option(
        "--fixed-shapes",
        is_flag=True,
        help="On a GPU, capture and replay CUDA graphs.",
    ),
    option("--threads", type=click.IntRange(1, 256), help="Of each instance; chosen by the cores."),
    option(
        "--instances",
        type=click.IntRange(1, 64),
        help="Recognizer processes in each ensemble, on each GPU; chosen by the cores.",
    ),
    option(
        "--stage-instances",
        type=click.IntRange(1, 64),
        help="Processes of the features stage, and of the detokenizer; chosen by --max-streams.",
    ),
    option("--max-batch-size", type=click.IntRange(1, 1024), help="32, or 64 on a GPU."),
    option(
        "--max-streams",
        type=click.IntRange(1, 100_000),
        default=Models.max_streams,
        help="Refuse streams beyond this many.",
    ),
)
model_options = combine(_models, _hardware)
alias_option = option(
    "--alias",
    "aliases",
    multiple=True,
    metavar="NAME[=streaming|offline]",
    help="Another name for an ensemble, for other recipes' Triton clients. May be repeated.",
)
triton_options = cloup.option_group(
    "Triton",
    option(
        "--tritonserver",
        type=click.Path(path_type=Path),
        help="Run this tritonserver, such as that of NVIDIA's image, instead of the wheel's 2.51.",
    ),
    option("--triton-http", is_flag=True, help=f"Open Triton's HTTP port, at {_HTTP_PORT}."),
    option("--http-port", type=_PORT, help="Open it at this port. 0 takes a free one."),
    option("--no-triton-http", is_flag=True, help="Keep it closed, even with --http-port."),
    option("--grpc-port", type=_PORT, default=Ports.grpc_port, help="0 takes a free one."),
    option(
        "--metrics-port",
        type=_PORT,
        default=Ports.metrics_port,
        help="0 takes a free one.",
    ),
)


@contextmanager
def explained() -> Iterator[None]:
    """Show a SetupError as one line."""
    try:
        yield
    except SetupError as error:
        raise click.ClickException(str(error)) from None


def choose_ports(flags: dict[str, Any], host: str) -> Ports:
    """Take the ports out of `flags`. It fails before any long download."""
    http, *others = (flags.pop(name) for name in ("http_port", "grpc_port", "metrics_port"))
    opens, closes = flags.pop("triton_http"), flags.pop("no_triton_http")
    if opens and closes:
        raise click.UsageError("--triton-http cannot go with --no-triton-http")
    if opens and http is None:
        http = _HTTP_PORT
    with explained():
        check_platform()
        from tritone.node.process.launch import claim_ports

        return claim_ports(Ports(host, None if closes else http, *others))


@contextmanager
def prepared_node(flags: dict[str, Any], ports: Ports) -> Iterator["Node"]:
    """Takes the values of `model_options`, `alias_option` and `--tritonserver`."""
    from tritone.node.process.supervisor import open_node

    exit_on_signals()
    schedule_in_batches()
    tritonserver = flags.pop("tritonserver")
    with explained(), open_node(Models(**flags), ports, tritonserver) as prepared:
        yield prepared


def describe(running: "Node") -> str:
    ports = running.ports
    http = "closed" if ports.http_port is None else ports.local(ports.http_port)
    return (
        f"Model    {running.summary}\n"
        f"Triton   gRPC {running.address}, HTTP {http}, "
        f"metrics {ports.local(ports.metrics_port)}"
    )


@contextmanager
def private_server(**choices: Any) -> Iterator[str]:
    """Run `tritone serve` on free ports, given the values of `model_options`. Yields its URL."""
    with explained():
        check_platform()
    from tritone.node.process.launch import die_with_parent

    command = [sys.executable, "-m", "tritone", "serve", "--log-level=error", "--drain-seconds=0"]
    command += ["--port=0", "--grpc-port=0", "--metrics-port=0"]
    command += [f"--extra-model={each}" for each in choices.pop("extra_models", ())]
    for name, value in choices.items():
        if value:
            command.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    with subprocess.Popen(
        command,
        env=without_flags(),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: die_with_parent(signal.SIGTERM),
    ) as server:
        try:
            ready = (re.match(r"Ready on (\S+)", line) for line in server.stdout or ())
            if not (match := next(filter(None, ready), None)):
                raise click.exceptions.Exit(1)  # the server has said why
            yield match[1]
        finally:
            server.terminate()


_redact = redact_option("Mask these for every caller, whatever it asks for.")
_host = option(
    "--host", default=Ports.host, help="The address that Triton listens on, with no key."
)


@cloup.command()
@model_options
@language_option
@alias_option
@_redact
@_host
@triton_options
@option(
    "--drain-seconds",
    type=click.FloatRange(min=0),
    default=20.0,
    metavar="SECONDS",
    help="How long open streams and accepted calls may run on after SIGTERM.",
)
def node(host: str, drain_seconds: float, **flags: Any) -> None:
    """Run and supervise Triton alone, for gateways and gRPC callers."""

    async def serve(prepared: "Node") -> None:
        await prepared.start()
        click.echo(f"{describe(prepared)}\nReady on {prepared.address}")
        await prepared.watch()

    async def run(prepared: "Node") -> None:
        await first_of(serve(prepared), stop_on_signals().wait())
        await prepared.stop(drain_seconds)

    with prepared_node(flags, choose_ports(flags, host)) as prepared:
        run_loop(run(prepared))


@cloup.command()
@click.argument("folder", type=click.Path(path_type=Path))
@model_options
@language_option
@alias_option
@_redact
def repository(folder: Path, **flags: Any) -> None:
    """Write a model repository for a stock tritonserver."""
    with explained():
        check_platform()
        from tritone.node.models.repository import gather, write_repository

        contents = gather(Models(**flags), runs_here=False)
        write_repository(contents, folder)
    click.echo(f"Wrote {folder}: {contents.summary}")


@cloup.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("triton_flags", nargs=-1, metavar="[-- TRITON'S FLAGS]")
@_host
@triton_options
def tritonserver(folder: Path, triton_flags: tuple[str, ...], host: str, **flags: Any) -> None:
    """Run a stock tritonserver on a folder that `tritone repository` wrote."""
    ports = choose_ports(flags, host)
    from tritone.node.process.stock import run_stock

    def announce() -> None:
        click.echo(f"Ready on {ports.local(ports.grpc_port)}")

    exit_on_signals()
    with explained():
        run_stock(folder, ports, flags["tritonserver"], triton_flags, announce)


@click.command()
@option("--triton", default="127.0.0.1:8001", metavar="HOST:PORT", help="The node's gRPC address.")
@click.option("--timeout", type=click.FloatRange(min=0), default=10.0, show_default=True)
def probe(triton: str, timeout: float) -> None:
    """Exit with 0 if a node completes a real inference, and with 1 if not."""
    from tritone.node.process.probe import probe_node
    from tritone_common.protocol.errors import TritoneError

    try:
        asyncio.run(probe_node(triton, timeout))
    except TritoneError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{triton} is ready")
