"""The soak's audio, and the record of one call."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import soxr
from aiohttp import web

from perf.accuracy.conversations import read_channels
from perf.accuracy.telephone import PHONE_RATE, to_mulaw
from perf.endurance.soak.servers import Gateway
from perf.support.processes import ROOT
from tests.support.telephony import Receiver
from tritone_common.audio import SAMPLE_RATE
from tritone_common.audio.pcm import to_s16le

_TEXT_FIELDS = {"text", "transcript", "delta", "word", "punctuated_word", "piece", "tokens"}

_Packet = TypeVar("_Packet")


class Clip:
    """A file of examples/, in the forms that the dialects take."""

    def __init__(self, name: str, phrases: Sequence[str], has_card: bool = False) -> None:
        """Every transcript of it must hold the `phrases`."""
        self.name, self.phrases, self.has_card = name, phrases, has_card
        self.file = (path := ROOT / "examples" / name).read_bytes()
        sides = read_channels(path)
        mono = sides.sum(axis=0)
        self.seconds, self.channels = len(mono) / SAMPLE_RATE, len(sides)
        self.s16le, self.f32le = to_s16le(mono), mono.tobytes()
        self.interleaved = to_s16le(sides.T.flatten())
        self.narrow = to_s16le(soxr.resample(mono, SAMPLE_RATE, PHONE_RATE))
        self.mulaw = [to_mulaw(np.ascontiguousarray(side)) for side in sides]


class Callbacks:
    """What the gateways have posted, by tag. A retry has the same id, and so counts once."""

    def __init__(self, receiver: Receiver) -> None:
        self.url, self._receiver = receiver.url, receiver
        self._events: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        receiver.answer = self._keep

    def of(self, tag: str) -> list[dict[str, Any]]:
        return list(self._events[tag].values())

    async def _keep(self, request: web.BaseRequest) -> web.Response:
        event = await request.json()
        self._events[request.query.get("tag") or event["tag"]][request.headers["webhook-id"]] = (
            event
        )
        self._receiver.requests.clear()
        self._receiver.events.clear()
        return web.Response()


@dataclass
class Call:
    dialect: str
    clip: Clip
    gateway: Gateway
    callbacks: Callbacks
    asks_for_masks: bool = False
    live: bool = False  # or as fast as it is taken
    packet_seconds: float = 0.1
    tag: str = field(default_factory=lambda: str(uuid.uuid4()))
    began: float = field(default_factory=time.monotonic)
    words: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))  # by channel
    texts: list[str] = field(default_factory=list)  # of every message, partials and tokens too
    longest_pause: float = 0  # between two packets

    @property
    def is_masked(self) -> bool:
        return self.clip.has_card and (self.asks_for_masks or self.gateway.masks)

    @property
    def masks(self) -> dict[str, str]:
        """As a query, or as the fields of a form."""
        return {"redact": "pci"} if self.asks_for_masks else {}

    def __str__(self) -> str:
        pace = "live" if self.live else "fast"
        return f"{self.dialect} ({self.clip.name}, {pace}, {self.gateway.name}, {self.tag})"

    def see(self, message: Any) -> Any:
        self.texts += _texts(message)
        return message

    def add_final(self, text: str, channel: int = 0) -> None:
        self.texts.append(text)
        if words := text.split():
            self.words[channel] += words

    async def packets(self, audio: bytes) -> AsyncIterator[bytes]:
        step = 4 * round(len(audio) / self.clip.seconds * self.packet_seconds / 4)
        async for each in self.paced([audio[at : at + step] for at in range(0, len(audio), step)]):
            yield each

    async def paced(self, packets: Sequence[_Packet]) -> AsyncIterator[_Packet]:
        began = last = time.monotonic()
        for number, packet in enumerate(packets):
            due = began + self.live * self.clip.seconds * number / len(packets)
            await asyncio.sleep(max(0, due - time.monotonic()))
            yield packet
            self.longest_pause = max(self.longest_pause, -last + (last := time.monotonic()))


def _texts(value: object, is_text: bool = False) -> Iterator[str]:
    if isinstance(value, str) and is_text:
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, is_text)
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _texts(each, name in _TEXT_FIELDS)
