"""Tritone's own protocol, on `/v1/stream`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Done, to_wire
from tritone_common.protocol.node_protocol import NodeEvent, for_clients
from tritone_common.protocol.options import take_audio_format
from tritone_common.session.interface import Progress, Start
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Dialect,
    End,
    Finalize,
    Reply,
    Report,
    read_object,
)
from tritone_gateway.dialects.settings import live

MAX_ID_CHARACTERS = 256


class NativeDialect(Dialect):
    name = "native"

    def __init__(self) -> None:
        self._started = False

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        command = frame if isinstance(frame, bytes) else _command(read_object(frame))
        if self._started and isinstance(command, Start):
            raise invalid_argument("start must be the first frame")
        if not self._started and not isinstance(command, Start):
            yield _start({})
        self._started = True
        yield command

    def encode(self, event: Report) -> Iterator[Reply]:
        if isinstance(event, NodeEvent):
            yield json.dumps(for_clients(event))
        elif not isinstance(event, Progress):
            yield json.dumps(to_wire(event))
        if isinstance(event, Done):
            yield Close()


def _command(message: dict[str, Any]) -> Start | Finalize | End:
    match message.pop("type", None):
        case "start":
            return _start(message)
        case "finalize":
            return _finalize(message.get("id"))
        case "end":
            return End()
    raise invalid_argument('type must be "start", "finalize" or "end"')


def _start(message: dict[str, Any]) -> Start:
    start = live(take_audio_format(message), message, partials_overtake=True)
    is_file = start.options.recording and start.audio.encoding == "auto"
    # The client sends no bytes when it has no audio to compress.
    return replace(start, whole_file=is_file, may_be_empty=is_file)


def _finalize(id: object) -> Finalize:
    if id is None:
        return Finalize()
    if isinstance(id, str | int) and len(str(id)) <= MAX_ID_CHARACTERS:
        return Finalize(id)
    raise invalid_argument(f"id must be a whole number or at most {MAX_ID_CHARACTERS} characters")
