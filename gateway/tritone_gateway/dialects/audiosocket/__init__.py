"""Asterisk's AudioSocket. It names a call by a UUID alone, and the operator's callback gets it."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Done
from tritone_gateway.dialects.calls import Call
from tritone_gateway.dialects.interface import Action, Close, End, MessageDialect, Post, Report

HANG_UP, UUID, DIGIT, AUDIO = 0x00, 0x01, 0x03, 0x10
RATES = dict(
    enumerate([8_000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000], AUDIO)
)

_MOST_EARLY_DIGITS = 64


@dataclass(frozen=True)
class Packet:
    kind: int
    payload: bytes = b""


class AudioSocket(MessageDialect[Packet, Packet]):
    name = "audiosocket"

    def __init__(self) -> None:
        self._call = Call(is_one_way=True)
        self._tag: str | None = None
        self._rate = 0  # until the first audio tells it, and the stream starts
        self._seconds = 0.0
        self._digits: list[str] = []  # they wait until it is known whether the stream masks

    def decode(self, frame: Packet) -> Iterator[Action | Post]:
        kind, payload = frame.kind, frame.payload
        if not self._tag:
            if kind != UUID or len(payload) != 16:
                raise invalid_argument("an AudioSocket call must begin with its UUID")
            self._tag = str(uuid.UUID(bytes=payload))
            return
        if kind == DIGIT:
            self._digits.append(payload[:2].decode("latin-1"))
            if not self._rate and len(self._digits) < _MOST_EARLY_DIGITS:
                return
        if not self._rate:
            self._rate = RATES.get(kind, RATES[AUDIO])
            yield from self._call.open({"tag": self._tag, "sample_rate": self._rate})
        while self._digits:
            yield from self._call.press(self._digits.pop(0), 0, self._seconds)
        if RATES.get(kind) == self._rate:
            self._seconds += len(payload) / 2 / self._rate
            yield payload
        elif kind == HANG_UP:
            yield End()
        elif kind != DIGIT:
            raise invalid_argument(f"a call at {self._rate} Hz takes no type {kind:#04x}")

    def encode(self, event: Report) -> Iterator[Post | Close]:
        yield from (each for each in self._call.report(event) if isinstance(each, Post))
        if isinstance(event, Done):
            yield Close()
