"""`tritone gateway`, and the gateway's half of `tritone serve`."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from tritone.cli.flags import combine, language_option, option, redact_option, split_commas
from tritone.cli.sherpa import sherpa_options, take_sherpa_preferences
from tritone_common.process.running import on_hangup, run_loop, stop_on_signals
from tritone_common.transcript.redaction.policy import GATEWAY_KEY
from tritone_gateway import logs
from tritone_gateway.settings import Settings, StartError

if TYPE_CHECKING:
    from tritone_gateway.server import Gateway

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = {"type": click.FloatRange(min=0), "metavar": "SECONDS"}


_access = cloup.option_group(
    "Address and access",
    option("--host", default=Settings.host, help="The address that the gateway listens on."),
    option(
        "--port", type=click.IntRange(0, 65535), default=Settings.port, help="The gateway's port."
    ),
    option(
        "--riva-port",
        type=click.IntRange(0, 65535),
        help="Also speak NVIDIA Riva's gRPC API on this port, usually 50051.",
    ),
    option(
        "--wyoming-port",
        type=click.IntRange(0, 65535),
        help="Also speak Home Assistant's Wyoming protocol on this port, usually 10300.",
    ),
    option(
        "--wyoming-host", default=Settings.wyoming_host, help="Its address. It asks for no key."
    ),
    option(
        "--api-key",
        "api_keys",
        multiple=True,
        callback=split_commas,
        metavar="KEY",
        help="Require this key, or any one of several.",
    ),
    option(
        "--api-keys-file",
        type=_FILE,
        help="Require one of its keys. Each line is NAME KEY [MAX_STREAMS]. SIGHUP reads it again.",
    ),
    option(
        "--metrics-key",
        metavar="KEY",
        help="The key for which /metrics shows the nodes' addresses and every tenant.",
    ),
    option(
        "--allow-anonymous",
        is_flag=True,
        help="Listen beyond loopback with no key, so that anyone who can reach it may use it.",
    ),
    option(
        "--allow-origin",
        "allowed_origins",
        multiple=True,
        callback=split_commas,
        metavar="ORIGIN",
        help="Let web pages of this origin connect, such as https://example.com, or * for all.",
    ),
    option("--tls-cert", type=_FILE, help="Serve TLS with this PEM certificate chain."),
    option("--tls-key", type=_FILE, help="Its private key, if that is in another file."),
)
_calls = cloup.option_group(
    "Calls and callbacks",
    option(
        "--audiosocket-port",
        type=click.IntRange(0, 65535),
        help="Also take Asterisk's calls over AudioSocket on this port. They need --callback.",
    ),
    option(
        "--audiosocket-host",
        default=Settings.audiosocket_host,
        help="Its address. It asks for no key.",
    ),
    option(
        "--callback",
        metavar="URL",
        help="Post the events of Twilio's and AudioSocket's calls here, if they name no callback.",
    ),
    option(
        "--allow-url",
        "allowed_urls",
        multiple=True,
        callback=split_commas,
        metavar="PREFIX",
        help="Let callers name a callback, or audio to fetch, at or below this address.",
    ),
    option(
        "--webhook-secret",
        "webhook_secrets",
        multiple=True,
        callback=split_commas,
        metavar="whsec_...",
        help="Sign callbacks with this, as Standard Webhooks does, or with each of several.",
    ),
)
_jobs = cloup.option_group(
    "Jobs",
    option(
        "--jobs-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Take jobs on /v1/jobs, and keep their audio, results and queue in this folder.",
    ),
    option(
        "--jobs-database",
        metavar="postgresql://...",
        help="Keep the queue here, so that gateways which share --jobs-dir share their jobs.",
    ),
    option(
        "--jobs-at-once",
        type=click.IntRange(2, 256),
        default=Settings.jobs_at_once,
        help="The jobs that each worker runs at a time. One key gets at most half.",
    ),
    option(
        "--jobs-max-queued",
        type=click.IntRange(min=1),
        default=Settings.jobs_max_queued,
        help="The unfinished jobs that each key may have.",
    ),
    option(
        "--jobs-max-gib",
        type=click.FloatRange(0, 1e6, min_open=True),
        default=Settings.jobs_max_gib,
        help="The disk space for audio and results. Of several keys, one gets at most half.",
    ),
    option(
        "--jobs-keep-hours",
        type=click.FloatRange(0, 1e5, min_open=True),
        default=Settings.jobs_keep_hours,
        help="How long a job and its results are kept after it has ended.",
    ),
)
_operation = cloup.option_group(
    "Load, failover and shutdown",
    option(
        "--workers",
        type=click.IntRange(1, 64),
        default=Settings.workers,
        help="The gateway's processes, which share its port, limits and metrics.",
    ),
    option(
        "--max-delay",
        default=Settings.max_delay,
        help="Refuse new streams on a node that is further behind than this.",
        **_SECONDS,
    ),
    option(
        "--failover-timeout",
        default=Settings.failover_timeout,
        help="How long a stream whose node is lost waits for another.",
        **_SECONDS,
    ),
    option(
        "--peer-timeout",
        type=click.FloatRange(min=1),
        metavar="SECONDS",
        default=Settings.peer_timeout,
        help="Drop a client that answers no ping, stalls a request or reads nothing for this long.",
    ),
    option(
        "--drain-seconds",
        default=Settings.drain_seconds,
        help="How long open streams may run on after SIGTERM.",
        **_SECONDS,
    ),
)
_redact = redact_option("Mask these in every stream, whatever it asks for.")
_rnnoise = option(
    "--rnnoise",
    type=_FILE,
    help="A copy of rnnoise-sync.js, for the web page's noise removal.  [default: fetched by npm]",
)
_log_level = option(
    "--log-level",
    type=click.Choice(["info", "warning", "error"]),
    default=Settings.log_level,
    help="The least that the gateway logs.",
)
gateway_options = combine(
    _access, _calls, _jobs, _operation, sherpa_options, _redact, _rnnoise, _log_level
)


def open_gateway(
    flags: dict[str, Any], triton: Sequence[str], language: str | None = None
) -> "Gateway":
    """Take the values of `gateway_options` out of `flags`, and the port from the system."""
    from tritone_gateway.server import Gateway

    sherpa = take_sherpa_preferences(flags)
    given: dict[str, Any] = {"triton": tuple(triton), "sherpa": sherpa, "language": language}
    given["gateway_key"] = os.environ.get(GATEWAY_KEY)
    own = {each.name: flags.pop(each.name) for each in fields(Settings) if each.name not in given}
    try:
        opened = Gateway(settings := Settings(**own, **given))
    except StartError as error:
        raise click.ClickException(str(error)) from None
    if not settings.asks_for_keys:
        for variable in ("TRITONE_API_KEY", "TRITONE_API_KEYS_FILE"):
            if variable in os.environ:
                logs.warning(f"{variable} is set but empty, so no key is asked for")
    elif settings.api_keys_file:
        on_hangup(opened.reload_keys)
    if settings.audiosocket_port is not None and not settings.callback:
        logs.warning("with no --callback, every AudioSocket call will be refused")
    if (settings.callback or settings.allowed_urls) and not settings.webhook_secrets:
        logs.warning("with no --webhook-secret, a receiver cannot tell who sent a callback")
    return opened


@cloup.command()
@option(
    "--triton",
    multiple=True,
    callback=split_commas,
    default=Settings.triton,
    metavar="HOST:PORT",
    help="A node's gRPC address, or a DNS name for many. May be repeated.",
)
@language_option
@gateway_options
def gateway(triton: tuple[str, ...], language: str | None, **flags: Any) -> None:
    """Run a gateway in front of one or more nodes."""
    server = open_gateway(flags, triton, language)

    async def run() -> None:
        await server.run(stop_on_signals(), lambda: click.echo(f"Ready on {server.url}"))

    run_loop(run())
