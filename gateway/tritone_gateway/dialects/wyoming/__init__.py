"""Home Assistant's Wyoming protocol. Its messages are events, and the bytes of their payloads."""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done, Final
from tritone_common.protocol.hotwords import MAX_HOTWORD_CHARACTERS, MAX_HOTWORDS
from tritone_common.protocol.models import ModelInfo
from tritone_gateway import logs
from tritone_gateway.dialects.interface import Action, End, MessageDialect, Report
from tritone_gateway.dialects.limits import check_length
from tritone_gateway.dialects.settings import live
from tritone_gateway.dialects.turns import Turn

_ENDPOINT_MS = 1_500  # it ends only a segment; the transcript waits for `audio-stop`
_WIDTHS = (1, 2, 3, 4)  # bytes
_LONGEST_PING = 1_024


Event = dict[str, Any]


class Wyoming(MessageDialect[Event | bytes, Event]):
    name = "wyoming"

    def __init__(self, models: Callable[[], Sequence[ModelInfo]]) -> None:
        self._models = models
        self._asked: dict[str, Any] = {}
        self._shape: list[Any] | None = None  # of the audio, while a stream is open
        self._is_audio = False  # the payload of the last event
        self._turn = Turn()

    def decode(self, frame: Event | bytes) -> Iterator[Action | Event]:
        if isinstance(frame, bytes):
            if self._is_audio and self._shape:
                yield _two_bytes_wide(frame, self._shape[1])
            return
        kind, data = frame.get("type"), frame.get("data") or {}
        if not isinstance(data, dict):
            raise invalid_argument("an event's data must be a JSON object")
        self._is_audio = kind == "audio-chunk"
        if kind == "describe":
            if not (models := self._models()):  # Home Assistant would keep an empty list for good
                raise TritoneError("unavailable", "no node is ready; try again shortly")
            yield _event("info", asr=[_program(models)])
        elif kind == "ping":
            text = data.get("text")
            yield _event("pong", text=text[:_LONGEST_PING] if isinstance(text, str) else None)
        elif kind == "transcribe":
            for name in ("name", "language"):
                check_length(name, data.get(name))
            self._asked = {name: data.get(name) for name in ("name", "language")}
            self._asked["hotwords"] = _hotwords(data)
        elif kind in ("audio-start", "audio-chunk"):
            yield from self._open([data.get(name) for name in ("rate", "width", "channels")])
        elif kind == "audio-stop":
            yield from self._open(self._shape or [16_000, 2, 1])
            self._shape, self._asked = None, {}
            yield End()

    def encode(self, event: Report) -> Iterator[Event]:
        if isinstance(event, Final):
            self._turn.add(event)
        elif isinstance(event, Done):
            yield self._take_transcript()
        elif isinstance(event, TritoneError):
            if self._turn.finals:
                yield self._take_transcript()
            yield _event("error", text=event.message, code=event.code)

    def _take_transcript(self) -> Event:
        turn, self._turn = self._turn, Turn()
        language = next((final.language for final in turn.finals), None)
        return _event("transcript", text=turn.text(), language=language)

    def _open(self, shape: list[Any]) -> Iterator[Action | Event]:
        if self._shape is None:
            rate, width, channels = shape
            if type(width) is not int or width not in _WIDTHS:
                raise invalid_argument("width must be 1, 2, 3 or 4 bytes")
            options = {name: self._asked.get(name) for name in ("language", "hotwords")}
            options |= {"endpoint_ms": _ENDPOINT_MS, "partials": False}
            audio = AudioFormat("s16le", rate, channels)
            start = live(audio, options, model_if_served=self._asked.get("name"))
            self._shape = shape
            yield start
        elif shape != self._shape:
            raise invalid_argument("the rate, width and channels cannot change within an utterance")


def _hotwords(asked: dict[str, Any]) -> list[str]:
    """They are hints that a user cannot edit, so a home with too many must still be heard."""
    lists = [asked.get(name) or [] for name in ("transcript_names", "transcript_terms")]
    if not all(isinstance(one, list) and all(isinstance(e, str) for e in one) for one in lists):
        raise invalid_argument("transcript_names and transcript_terms must be lists of text")
    hints = dict.fromkeys(chain(*lists))
    kept = [each for each in hints if len(each) <= MAX_HOTWORD_CHARACTERS][:MAX_HOTWORDS]
    if len(kept) < len(hints):
        logs.info("hints not applied", dialect="wyoming", count=len(hints) - len(kept))
    return kept


def _two_bytes_wide(audio: bytes, width: int) -> bytes:
    if width == 2:
        return audio
    if len(audio) % width:
        raise invalid_argument("a chunk must hold whole samples")
    samples = np.frombuffer(audio, np.uint8).reshape(-1, width)
    return (np.pad(samples, ((0, 0), (1, 0))) if width == 1 else samples[:, -2:]).tobytes()


def _program(models: Sequence[ModelInfo]) -> dict[str, Any]:
    listed = [
        # Home Assistant offers a model only for the languages that it lists.
        {**_about(model.name, model.source), "languages": model.languages or ["en", "zh"]}
        for model in (each.passes[0] for each in models)
    ]
    return {**_about("Tritone", "Tritone"), "version": version("tritone"), "models": listed}


def _about(name: str, maker: str) -> dict[str, Any]:
    attribution = {"name": maker, "url": ""}
    return {
        "name": name,
        "description": name,
        "version": None,
        "installed": True,
        "attribution": attribution,
    }


def _event(kind: str, **data: object) -> Event:
    return {"type": kind, "data": data}
