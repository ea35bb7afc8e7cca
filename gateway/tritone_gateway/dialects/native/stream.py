"""Tritone's own protocol, on `/v1/stream`."""

from collections.abc import Iterator
from typing import Any

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done
from tritone_common.protocol.options import AUDIO_OPTIONS
from tritone_gateway.dialects.calls import OPTIONS, Call
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Dialect,
    End,
    Fields,
    Finalize,
    Post,
    Reply,
    Report,
    read_object,
)

MAX_ID_CHARACTERS = 256

_KNOWN = (*AUDIO_OPTIONS, *OPTIONS)


class NativeDialect(Dialect):
    name = "native"

    def __init__(self, query: Fields | None = None) -> None:
        self._call = Call()
        self._options = self._call.read(query or {}, _KNOWN)
        self._started = False
        # FreeSWITCH sends text of its user's choosing, and never says what its audio is.
        self._takes_metadata = "sample_rate" in self._options

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        message = {} if isinstance(frame, bytes) else self._read(frame)
        kind = message.pop("type", None)
        if isinstance(frame, str) and kind not in ("start", "finalize", "end"):
            self._take_metadata(message)
        if kind == "start" and self._started:
            raise invalid_argument("start must be the first frame")
        if not self._started:
            self._started = True
            yield from self._call.open(self._options | (message if kind == "start" else {}))
        if isinstance(frame, bytes):
            yield frame
        elif kind == "finalize":
            yield _finalize(message.get("id"))
        elif kind == "end":
            yield End()

    def encode(self, event: Report) -> Iterator[Reply | Post]:
        yield from self._call.report(event)
        if isinstance(event, Done):
            yield Close()

    def _read(self, frame: str) -> dict[str, Any]:
        try:
            return read_object(frame)
        except TritoneError:
            if not self._takes_metadata:
                raise
        return {"metadata": True}  # which `ready` then names as unsupported

    def _take_metadata(self, message: dict[str, Any]) -> None:
        if not self._started:
            self._options |= self._call.read(message, _KNOWN)
            self._takes_metadata = "sample_rate" in self._options
        if not self._takes_metadata:
            raise invalid_argument(
                'type must be "start", "finalize" or "end", unless the address gives sample_rate'
            )


def _finalize(id: object) -> Finalize:
    if id is None:
        return Finalize()
    if isinstance(id, str | int) and len(str(id)) <= MAX_ID_CHARACTERS:
        return Finalize(id)
    raise invalid_argument(f"id must be a whole number or at most {MAX_ID_CHARACTERS} characters")
