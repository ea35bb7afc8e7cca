"""FunASR's runtime protocol, in its offline, online and 2pass modes."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tritone_common.audio.names import is_headerless, named_format
from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done, Final, Partial
from tritone_common.session.interface import Start
from tritone_gateway.dialects.funasr.stamps import page_can_read, stamps
from tritone_gateway.dialects.interface import (
    Command,
    Dialect,
    End,
    Fields,
    Reply,
    Report,
    read_object,
)
from tritone_gateway.dialects.limits import check_length
from tritone_gateway.dialects.settings import live, recording, redaction, weighted_hotwords
from tritone_gateway.dialects.text import Appender, StableText, Transcript

SUBPROTOCOL = "binary"

_MODES = ("2pass", "online", "offline")
_ENDPOINT_MS = 800  # as in FunASR's voice detector
_USUAL_WEIGHT = 20
_PAGE_NAME = "h5"  # the wav_name of FunASR's own web page
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one, but no reply could echo it
_DEFAULTS: dict[str, Any] = {
    "mode": "2pass",
    "wav_name": "wav-default-id",
    "wav_format": "pcm",
    "audio_fs": 16_000,
    "hotwords": [],
    "itn": None,
    "svs_itn": True,
    "svs_lang": None,
    "model": None,
    "redact": None,
}


class FunAsr(Dialect):
    name = "funasr"

    def __init__(self, offers_subprotocol: bool) -> None:
        self._offers_subprotocol = offers_subprotocol
        self._settings: dict[str, Any] = {}
        self._next = _start(_DEFAULTS)
        self._utterance: _Utterance | None = None
        self._answered = False  # some clients send their end message twice
        self._acknowledge = False

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        if isinstance(frame, bytes):
            if frame:
                yield from self._open()
                yield frame
            return
        message = read_object(frame)
        self._take_settings(message)
        if message.get("is_speaking") in (False, 0) or message.get("is_finished") is True:
            if not self._answered:
                yield from self._open()
                self._answered, self._acknowledge = True, message.get("is_end") is True
                yield End()
        elif message.get("is_speaking"):
            self._answered = False

    def encode(self, event: Report) -> Iterator[Reply]:
        for fields in self._utterance.encode(event) if self._utterance else ():
            if fields.get("is_final") and self._acknowledge:
                fields["is_end"] = True
            yield self._reply(fields)
        if isinstance(event, Done):
            self._utterance = None
        elif isinstance(event, TritoneError):
            heard = self._utterance.take_held() if self._utterance and self._utterance.holds else {}
            yield self._reply(heard | {"is_end": True, "error": str(event)})

    def _open(self) -> Iterator[Start]:
        """Not before the audio, as settings may come in several messages."""
        if not self._utterance:
            self._utterance, self._answered = _Utterance(self._setting("mode")), False
            yield self._next

    def _take_settings(self, message: Mapping[str, Any]) -> None:
        given = {name: message[name] for name in _DEFAULTS if message.get(name) is not None}
        if "chunk_interval" in message and not self._offers_subprotocol:
            # The C++ offline client names no mode.
            given.setdefault("mode", self._settings.get("mode", "offline"))
        for name in given.keys() - {"hotwords"}:
            check_length(name, given[name])
        if "hotwords" in given:  # here, so that a long list is not parsed again for each message
            given["hotwords"] = _hotwords(given["hotwords"])
        if given:
            self._next = _start(_DEFAULTS | self._settings | given)
            self._settings |= given

    def _setting(self, name: str) -> Any:
        return self._settings.get(name, _DEFAULTS[name])

    def _reply(self, fields: Mapping[str, Any]) -> str:
        name = self._setting("wav_name")
        reply = {"mode": "2pass-offline", "wav_name": name, "text": "", "is_final": False, **fields}
        if "timestamp" in reply and name == _PAGE_NAME and not page_can_read(reply):
            del reply["timestamp"]
        return json.dumps(reply, ensure_ascii=False)


class _Utterance:
    """Gives the fields of the replies between a start and an end message."""

    def __init__(self, mode: str) -> None:
        self._mode = mode
        self._settled = Appender()
        self._stable = StableText()
        self._held = Transcript()  # for the reply to the end message

    @property
    def holds(self) -> bool:
        """Whether there is text that no reply has had."""
        return bool(self._held.finals)

    def encode(self, event: Report) -> Iterator[dict[str, Any]]:
        match event:
            case Partial() if self._mode != "offline":
                begins = not self._stable.has_begun
                if delta := self._stable.advance(event.text):
                    yield self._online(delta, begins)
            case Final():
                self._held.add(event)
                if self._mode != "offline" and event.reason != "end":
                    yield from self._settle()
            case TritoneError() if self._mode != "offline" and self.holds:
                yield from self._settle()
            case Done():
                yield self.take_held() | {"is_final": True}

    def _settle(self) -> Iterator[dict[str, Any]]:
        retracts = self._mode == "2pass" and self._stable.has_begun
        fields = self.take_held()
        if fields["text"] or retracts:
            yield fields

    def take_held(self) -> dict[str, Any]:
        held, stable = self._held, self._stable
        self._held, self._stable = Transcript(), StableText()
        if self._mode == "online":
            return self._online(stable.rest(held.text), begins=not stable.has_begun)
        return {"text": self._settled.append(held.text), **stamps(held.finals)}

    def _online(self, delta: str, begins: bool) -> dict[str, Any]:
        if begins:
            delta = self._settled.spaced(delta)
        if self._mode == "online":  # nothing will replace it
            self._settled.append(delta)
        return {"mode": "2pass-online", "text": delta}


def _start(settings: Mapping[str, Any]) -> Start:
    name, container = settings["wav_name"], settings["wav_format"]
    if settings["mode"] not in _MODES:
        raise invalid_argument(f"mode must be one of {', '.join(_MODES)}")
    if not isinstance(name, str) or _SURROGATE.search(name):
        raise invalid_argument("wav_name must be text")
    if not isinstance(container, str):
        raise invalid_argument('wav_format must be "pcm" or the name of a file format')
    is_raw = container.lower() in ("pcm", "")
    audio = AudioFormat("s16le", settings["audio_fs"]) if is_raw else AudioFormat("auto")
    # FunASR's clients say "others" for a file, and some give its name or its suffix.
    file_name = f".{container}" if is_headerless(f".{container}") else name
    itn = settings["svs_itn"] if settings["itn"] is None else settings["itn"]
    classes = settings["redact"]
    options = {
        "language": settings["svs_lang"],
        "hotwords": settings["hotwords"],
        "redact": redaction(Fields([("redact", classes)])) if isinstance(classes, str) else classes,
        "itn": bool(itn) if isinstance(itn, int) else itn,
    }
    if settings["mode"] == "offline":
        return recording(audio, options, file_name, model_if_served=settings["model"])
    options["endpoint_ms"] = _ENDPOINT_MS
    audio = named_format(file_name, audio)
    return live(audio, options, whole_file=not is_raw, model_if_served=settings["model"])


def _hotwords(value: object) -> list[Any]:
    if isinstance(value, str) and not value.lstrip().startswith("{"):
        return re.split("[,，\n]", value) if re.search("[,，\n]", value) else value.split()
    weights = value
    if isinstance(value, str):
        with suppress(TritoneError):
            weights = read_object(value)
    if not isinstance(weights, dict) or not all(
        isinstance(w, int | float) for w in weights.values()
    ):
        raise invalid_argument(
            "hotwords must be plain words, or a JSON object of phrases and weights"
        )
    return weighted_hotwords(weights, _USUAL_WEIGHT)
