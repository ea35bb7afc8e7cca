"""What oversized input and dropped connections cost a gateway that has 1 GB of memory.

It starts a node with the tests' Zipformer, and before each case a new gateway with 10,000 keys.
It exits with 1 if an input is accepted, if refusing one takes over 0.1 CPU s, or if the dropped
connections leave over 50 MB behind.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

import click
import httpx
import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode

from perf.support.processes import ROOT, Server, running, tritone
from tritone_gateway.admission.keys import MAX_KEYS

MOST_CPU_SECONDS, MOST_GROWTH_MB, CAP_BYTES = 0.1, 50, 10**9
KEY = {"Authorization": "Bearer key-0"}

Case = Callable[[str], Awaitable[str]]  # given the gateway's URL, says how it answered
_PATIENCE_SECONDS = 60


def opened(url: str, path: str) -> connect:
    address = url.replace("http", "ws", 1) + path
    return connect(address, additional_headers=KEY, proxy=None, ping_interval=None, max_size=None)


async def answer(socket: ClientConnection) -> str:
    """The first reply that is no greeting."""
    try:
        while True:
            reply = json.loads(await asyncio.wait_for(socket.recv(), _PATIENCE_SECONDS))
            if "error" in reply or reply.get("type") in ("error", "ConfigureFailure"):
                return "refused"
            if reply.get("type") not in ("session.created", "Connected"):
                return "accepted"
    except ConnectionClosed:
        return "refused"


async def frame(path: str, make: Callable[[], str], url: str) -> str:
    async with opened(url, path) as socket:
        with contextlib.suppress(ConnectionClosed):
            await socket.send(make())
        return await answer(socket)


async def scraps(data: Callable[[], bytes], url: str) -> str:
    async with opened(url, "/v1/stream") as socket:
        socket.transport.write(data())
        with contextlib.suppress(ConnectionClosed):
            await socket.send('{"type": "start"}')
        return await answer(socket)


async def many_keys(url: str) -> str:
    offer = ("Sec-WebSocket-Protocol", ", ".join(["openai-insecure-api-key.x"] * 240))
    address = url.replace("http", "ws", 1) + "/v1/realtime"
    try:
        async with connect(address, additional_headers=[offer] * 10, proxy=None, open_timeout=60):
            return "accepted"
    except InvalidStatus:
        return "refused"


async def post(path: str, make: Callable[[], dict[str, object]], url: str) -> str:
    async with httpx.AsyncClient(headers=KEY, trust_env=False, timeout=_PATIENCE_SECONDS) as http:
        reply = await http.post(url + path, **make())  # type: ignore[arg-type]
    return "refused" if reply.is_client_error else "accepted"


def update(**transcription: object) -> str:
    session = {"audio": {"input": {"transcription": transcription}}}
    return json.dumps({"type": "session.update", "session": session}, separators=(",", ":"))


def lists(count: int) -> str:
    return '{"type":"x","a":[' + "[]," * count + "[]]}"


def masked(opcode: Opcode, fin: bool = True) -> bytes:
    return Frame(opcode, b"", fin).serialize(mask=True)


def fragments(count: int) -> bytes:
    middle = masked(Opcode.CONT, fin=False) * count
    return masked(Opcode.BINARY, fin=False) + middle + masked(Opcode.CONT)


def form() -> dict[str, object]:
    return {"data": {"redact": "," * 4_000_000}, "files": {"file": b"no audio"}}


def words() -> dict[str, object]:
    segment = {"text": "", "start": 0, "end": 1, "words": [{"word": ""}] * 1_300_000}
    export = {"format": "srt", "finals": [segment]}
    return {"content": json.dumps(export, separators=(",", ":"))}


realtime = partial(partial, frame, "/v1/realtime")
CASES: dict[str, Case] = {
    "2,400 keys in a handshake": many_keys,
    "Realtime: 4,000,000 languages": realtime(lambda: update(languages=["en"] * 4_000_000)),
    "Realtime: a model of 20 MB": realtime(lambda: update(model="m" * 20_000_000)),
    "Realtime: 7,000,000 lists": realtime(lambda: lists(7_000_000)),
    "Flux: 200,000 hints": partial(
        frame,
        "/v2/listen",
        lambda: json.dumps({"type": "Configure", "language_hints": ["a"] * 200_000}),
    ),
    "/v1/stream: 340,000 lists": partial(frame, "/v1/stream", lambda: lists(340_000)),
    "700,000 pongs": partial(scraps, lambda: masked(Opcode.PONG) * 700_000),
    "2,000,000 fragments": partial(scraps, lambda: fragments(2_000_000)),
    "OpenAI: a field of 4 MB": partial(post, "/v1/audio/transcriptions", form),
    "Subtitles: 1,300,000 words": partial(post, "/page/subtitles", words),
}


async def hang_up(url: str, count: int) -> None:
    """The audio is faint noise, which the gateway cannot skip as it does digital silence."""
    noise = np.random.default_rng(0).integers(-9, 9, 15 << 19, np.int16).tobytes()
    data = Frame(Opcode.BINARY, noise).serialize(mask=True)
    for _ in range(count):
        async with opened(url, "/v1/stream") as socket:
            socket.transport.write(data)
            await socket.recv()  # `ready`, so the whole frame has been read
            socket.transport.abort()


@contextlib.contextmanager
def gateway(python: Path, node: Server, keys: Path) -> Iterator[Server]:
    # Not the address space, most of which threads reserve and never use.
    command = ["prlimit", f"--data={CAP_BYTES}", python, "-m", "tritone", "gateway", "--port=0"]
    command += [f"--triton={node.said['grpc']}", f"--api-keys-file={keys}", "--drain-seconds=0"]
    with running(command, r"Ready on (?P<url>\S+)\n", folder=python.parent) as server:
        yield server


def megabytes(server: Server, field: str) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def settled_cpu_seconds(server: Server) -> float:
    time.sleep(0.3)
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")  # finer than psutil's
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


@click.command(help=__doc__)
@click.option("--drops", default=400, show_default=True, help="Connections that hang up.")
@click.option(
    "--python",
    type=click.Path(exists=True, path_type=Path),
    default=sys.executable,
    help="That of another installation, for the gateway.",
)
def main(drops: int, python: Path) -> None:
    passes = True
    with (
        tempfile.TemporaryDirectory() as folder,
        tritone("node", f"--model={ROOT / 'tests/models/zipformer'}") as node,
    ):
        keys = Path(folder, "keys")
        keys.write_text("".join(f"tenant-{each} key-{each}\n" for each in range(MAX_KEYS)))
        click.echo("| Input | Answer | CPU s | Peak MB |\n| --- | --- | ---: | ---: |")
        for name, case in CASES.items():
            with gateway(python, node, keys) as server:
                before = settled_cpu_seconds(server)
                outcome = asyncio.run(_run(case, server))
                seconds, peak = settled_cpu_seconds(server) - before, megabytes(server, "VmHWM")
            click.echo(f"| {name} | {outcome} | {seconds:.3f} | {peak:.0f} |")
            passes &= outcome == "refused" and seconds <= MOST_CPU_SECONDS
        with gateway(python, node, keys) as server:
            began = megabytes(server, "VmRSS")
            try:
                asyncio.run(hang_up(server.said["url"], drops))
            except (ConnectionClosed, OSError) as error:
                click.echo(f"The gateway failed: {error}")
                passes = False
            time.sleep(1)
            ended, peak = megabytes(server, "VmRSS"), megabytes(server, "VmHWM")
    click.echo(f"\n{drops} hang-ups: {began:.0f} MB before, {ended:.0f} after, {peak:.0f} at most")
    sys.exit(0 if passes and ended - began <= MOST_GROWTH_MB else 1)


async def _run(case: Case, server: Server) -> str:
    return await case(server.said["url"])


if __name__ == "__main__":
    main()
