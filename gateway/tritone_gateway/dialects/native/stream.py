"""Tritone's own protocol, on `/v1/stream`."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from tritone_common.audio import AudioFormat
from tritone_common.events import Done, to_wire
from tritone_gateway.dialects.interface import (
    DEFAULT_IDLE_MS,
    Close,
    Command,
    End,
    Finalize,
    Progress,
    Reply,
    Report,
    Start,
    read_object,
)
from tritone_gateway.dialects.settings import audio_format, invalid_argument

MAX_IDLE_MS = 600_000
MAX_ID_CHARACTERS = 256

_AUDIO_OPTIONS = frozenset(each.name for each in fields(AudioFormat))
_NODE_OPTIONS = frozenset(
    {"language", "hotwords", "beam_size", "partials", "itn", "endpoint_ms", "vad", "tokens"}
)


class NativeDialect:
    name = "native"

    def __init__(self) -> None:
        self._started = False

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        command = frame if isinstance(frame, bytes) else _command(read_object(frame))
        if self._started and isinstance(command, Start):
            raise invalid_argument("start must be the first frame")
        if not self._started and not isinstance(command, Start):
            yield Start()
        self._started = True
        yield command

    def encode(self, event: Report) -> Iterator[Reply]:
        if not isinstance(event, Progress):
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
    for name in message:
        if name not in _AUDIO_OPTIONS and name not in _NODE_OPTIONS and name != "idle_ms":
            raise invalid_argument(f"unknown option {name[:40]!r}")
    given = {name: value for name, value in message.items() if value is not None}
    idle_ms = given.get("idle_ms", DEFAULT_IDLE_MS)
    if type(idle_ms) is not int or not 0 <= idle_ms <= MAX_IDLE_MS:
        raise invalid_argument(f"idle_ms must be a whole number from 0 to {MAX_IDLE_MS}")
    audio = audio_format(**{name: given[name] for name in given.keys() & _AUDIO_OPTIONS})
    return Start(audio, {name: given[name] for name in given.keys() & _NODE_OPTIONS}, idle_ms)


def _finalize(id: object) -> Finalize:
    if id is None:
        return Finalize()
    if isinstance(id, str | int) and len(str(id)) <= MAX_ID_CHARACTERS:
        return Finalize(id)
    raise invalid_argument(f"id must be a whole number or at most {MAX_ID_CHARACTERS} characters")
