"""`tritone serve`: a node and a gateway in one command."""

import os
import secrets
from typing import TYPE_CHECKING, Any

import click
import cloup

from tritone.cli.flags import language_option, option
from tritone.cli.gateway import gateway_options, open_gateway
from tritone.cli.node import (
    alias_option,
    choose_ports,
    describe,
    model_options,
    prepared_node,
    triton_options,
)
from tritone.node.settings import Ports
from tritone_common.process.running import run_loop, stop_on_signals
from tritone_common.process.tasks import first_of
from tritone_common.transcript.redaction.policy import GATEWAY_KEY

if TYPE_CHECKING:
    from tritone.node.process.supervisor import Node
    from tritone_gateway.server import Gateway


@cloup.command()
@model_options
@language_option
@alias_option
@gateway_options
@option(
    "--triton-host",
    default=Ports.host,
    help="The address that Triton listens on. Its ports ask for no key.",
)
@triton_options
def serve(triton_host: str, **flags: Any) -> None:
    """Run a node and a gateway on this machine."""
    drain_seconds, redact = flags["drain_seconds"], flags["redact"]
    if redact:
        os.environ.setdefault(GATEWAY_KEY, secrets.token_hex())
    ports = choose_ports(flags, triton_host)
    gateway = open_gateway(flags, [ports.local(ports.grpc_port)])
    with prepared_node(flags | {"redact": redact}, ports) as node:
        run_loop(_run(node, gateway, drain_seconds))


async def _run(node: "Node", gateway: "Gateway", drain_seconds: float) -> None:
    stop = stop_on_signals()

    def announce() -> None:
        stream = gateway.url.replace("http", "ws", 1)
        click.echo(f"{describe(node)}\nStream   {stream}/v1/stream\nReady on {gateway.url}")

    await first_of(node.start(), stop.wait())
    if not stop.is_set():
        await first_of(gateway.run(stop, announce), node.watch())
        # The gateway's streams have ended. Callers of Triton itself may still have some.
        await node.stop(drain_seconds)
