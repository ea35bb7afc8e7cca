"""The peers as targets of Tritone's load generator."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from websockets.asyncio.client import ClientConnection

from perf.support import processes, tools
from tritone.bench.target import Call, Result, Target, Tritone, open_socket
from tritone_common.protocol.errors import TritoneError

Contender = tuple[processes.Server, Target]

_LINGER_SECONDS = 6.0
_LISTENING = r"Listening on port (\d+)\."


@contextmanager
def tritone(
    model: str, cores: int = 1, python: Path | None = None
) -> Iterator[tuple[processes.Server, Tritone]]:
    with processes.tritone("serve", f"--model={model}", cores=cores, python=python) as server:
        yield server, Tritone(server.said["url"])


@contextmanager
def faster_whisper(model: str, batch_size: int = 0, vad: bool = False) -> Iterator[Contender]:
    """With a `batch_size` it is the batched pipeline, which cuts at pauses.

    With `vad` it joins the speech, without its pauses, into windows of 30 s.
    """
    script = [tools.peers_python(), "-m", "perf.peers.serve_faster_whisper"]
    command = [*script, tools.converted_whisper(model), batch_size, vad]
    with processes.running(command, _LISTENING) as server:
        yield server, _Plain(int(server.said[1]))


@contextmanager
def onnx_asr(model: str) -> Iterator[Contender]:
    folder = tools.exported_parakeet(model)
    command = [tools.peers_python(), "-m", "perf.peers.serve_onnx_asr", folder]
    with processes.running(command, _LISTENING) as server:
        yield server, _Plain(int(server.said[1]))


@contextmanager
def whisper_live(model: str) -> Iterator[Contender]:
    script = [tools.peers_python(), "-m", "perf.peers.serve_whisper_live"]
    command = [*script, tools.converted_whisper(model)]
    with processes.running(command, r"server listening on (\S+)\n") as server:
        yield server, _WhisperLive(f"ws://{server.said[1]}")


@dataclass(frozen=True)
class _Plain:
    """A peer behind `plain_server`."""

    port: int

    @asynccontextmanager
    async def call(self, language: str | None, live: bool) -> AsyncIterator[Call]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with closing(writer):
            yield _PlainCall(reader, writer)


@dataclass(frozen=True)
class _PlainCall:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, audio: bytes) -> None:
        self.writer.write(audio)
        await self.writer.drain()

    async def end(self) -> None:
        self.writer.write_eof()

    async def results(self) -> AsyncIterator[Result]:
        yield Result((await self.reader.read()).decode(), final=True)


@dataclass(frozen=True)
class _WhisperLive:
    url: str

    @asynccontextmanager
    async def call(self, language: str | None, live: bool) -> AsyncIterator[Call]:
        options = {
            "uid": str(uuid.uuid4()),
            "language": language,
            "task": "transcribe",
            "model": "custom",
            "use_vad": True,
            "audio_format": "int16",
            "same_output_threshold": 1,  # so that it completes a segment as soon as it can
        }
        async with open_socket(self.url) as socket:
            await socket.send(json.dumps(options))
            if (answer := json.loads(await socket.recv())).get("message") != "SERVER_READY":
                raise TritoneError("refused", str(answer))
            yield _WhisperLiveCall(socket)


@dataclass(frozen=True)
class _WhisperLiveCall:
    socket: ClientConnection

    async def send(self, audio: bytes) -> None:
        await self.socket.send(audio)

    async def end(self) -> None:
        await asyncio.sleep(_LINGER_SECONDS)  # it drops what it has not yet answered
        await self.socket.send(b"END_OF_AUDIO")

    async def results(self) -> AsyncIterator[Result]:
        """Each message repeats the last segments. What is left open counts as a last final."""
        completed: set[Result] = set()
        shown = None
        async for message in self.socket:
            for each in json.loads(message).get("segments", ()):
                times = float(each["start"]), float(each["end"])
                result = Result(each["text"].strip(), each["completed"], *times)
                if result.final and result not in completed:
                    completed.add(result)
                    shown = None
                    yield result
                elif not result.final and (not shown or shown.text != result.text):
                    yield (shown := result)
        if shown:
            yield replace(shown, final=True)
