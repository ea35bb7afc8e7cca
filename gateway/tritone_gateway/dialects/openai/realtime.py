"""OpenAI's Realtime protocol for transcription, on `/v1/realtime`."""

import base64
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import (
    Done,
    Final,
    Finalized,
    Partial,
    SpeechStarted,
    SpeechStopped,
)
from tritone_common.protocol.models import ModelInfo
from tritone_common.session.interface import Progress
from tritone_gateway.dialects.interface import (
    MAX_TEXT_CHARACTERS,
    Close,
    Command,
    Configure,
    Dialect,
    Finalize,
    Handshake,
    Reply,
    Report,
    read_object,
)
from tritone_gateway.dialects.openai.session import Settings
from tritone_gateway.dialects.openai.transcription import error_body, languages_of
from tritone_gateway.dialects.settings import check_model, served_name
from tritone_gateway.dialects.turns import Deltas, Turn, ends_turn

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_APPEND = "input_audio_buffer.append"
_AUDIO_FIELD = re.compile(r'"audio"\s*:\s*"')


@dataclass
class _Item:
    """One turn, from its first sign until its transcript is complete."""

    id: str
    start: float | None = None  # if the voice detector announced it
    turn: Turn = field(default_factory=Turn)
    deltas: Deltas = field(default_factory=Deltas)
    is_committed: bool = False
    is_cleared: bool = False


class Realtime(Dialect):
    name = "realtime"

    def __init__(self, handshake: Handshake) -> None:
        self._settings = Settings.at_first(handshake)
        self._start = self._settings.start
        self._is_open = False
        self._model: ModelInfo | None = None  # of the open stream
        self._half_sample = b""
        self._id, self._numbers = handshake.request_id.replace("-", "")[:12], count()
        self._items = deque[_Item]()  # text belongs to the first, and new audio to the last
        self._last_committed: str | None = None
        self._completed = 0
        self._counted_until = 0.0  # in `usage`

    def greet(self) -> Iterator[Command]:
        yield self._session("session.created")

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        """A mistake gets an `error` event, and the session goes on."""
        message: dict[str, Any] = {}
        try:
            if isinstance(frame, bytes):
                raise invalid_argument("send audio as input_audio_buffer.append, in base64")
            yield from self._obey(message := _read_event(frame))
        except TritoneError as error:
            cause = message.get("event_id")
            yield self._error(error, cause[:512] if isinstance(cause, str) else None)

    def encode(self, event: Report) -> Iterator[Reply]:
        detects = self._start.options.speech_events
        match event:
            case SpeechStarted(time=time) if detects:
                self._items.append(item := _Item(self._new_id("item"), time))
                yield self._buffer("speech_started", item, audio_start_ms=round(time * 1000))
            case SpeechStopped(time=time) if detects and (speaking := self._uncommitted):
                yield from self._commit(speaking, time)
            case Partial():
                item = self._first()
                yield from self._delta(item, item.deltas.advance(event))
            case Final():
                self._first().turn.add(event)
                self._first().deltas.add(event)
                if detects and ends_turn(event):
                    yield from self._complete()
            case Progress(settled=settled) if detects and self._items:
                if self._items[0].turn.has_lapsed(settled, self._start.options.endpoint_ms):
                    yield from self._complete()
            case Finalized(str(id)) if " " in id:
                kind, completed_before = id.split()
                yield from self._close_detected_turn(kind.endswith("clear"), int(completed_before))
            case Finalized(id):
                while any(item.id == id for item in self._items):
                    yield from self._complete()
            case Done():
                yield Close()
            case TritoneError():
                while self._items:
                    yield from self._complete()
                yield self._error(event)

    def _obey(self, message: dict[str, Any]) -> Iterator[Command]:
        match kind := message.get("type"):
            case "session.update" | "transcription_session.update":
                yield from self._update(self._settings.updated(message.get("session")))
                yield self._session(f"{kind}d")
            case "input_audio_buffer.append":
                audio = _audio(message.get("audio"))
                yield from self._open()
                yield self._whole_samples(audio)
            case "input_audio_buffer.commit" | "input_audio_buffer.clear":
                yield from self._open()
                self._half_sample = b""  # the next buffer begins with a whole one
                if self._start.options.speech_events:
                    # The detector's turns in the audio so far may be yet to come.
                    yield Finalize(f"{kind} {self._completed}")
                    return
                if not (item := self._uncommitted):
                    self._items.append(item := _Item(self._new_id("item")))
                if kind == "input_audio_buffer.clear":
                    item.is_committed = item.is_cleared = True
                    yield self._event("input_audio_buffer.cleared")
                else:
                    yield from self._commit(item)
                yield Finalize(item.id)
            case _:
                raise invalid_argument(f"a transcription session has no event {str(kind)[:60]!r}")

    def _open(self) -> Iterator[Command]:
        if not self._is_open:
            start, models = self._start, self._settings.models
            self._model = check_model(models, start.model_if_served, start.options)
            self._is_open = True
            yield start

    def _whole_samples(self, audio: bytes) -> bytes:
        if self._start.audio.encoding != "s16le":
            return audio
        audio = self._half_sample + audio
        whole = len(audio) & ~1
        self._half_sample = audio[whole:]
        return audio[:whole]

    def _update(self, settings: Settings) -> Iterator[Command]:
        start, before = settings.start, self._start
        changes = start.audio != before.audio
        if self._model:
            name = served_name(settings.models, start.model_if_served) or self._model.name
            changes |= check_model(settings.models, name, start.options) != self._model
        if self._is_open and changes:
            raise invalid_argument("the format and the model cannot change once audio has come")
        if self._is_open and start.options.redact != before.options.redact:
            raise invalid_argument("redact cannot change once audio has come")
        self._settings, self._start = settings, start
        if self._is_open and start.options != before.options:
            yield Configure(start.options)

    @property
    def _uncommitted(self) -> _Item | None:
        return self._items[-1] if self._items and not self._items[-1].is_committed else None

    def _first(self) -> _Item:
        if not self._items:
            self._items.append(_Item(self._new_id("item")))
        return self._items[0]

    def _commit(self, item: _Item, stopped: float | None = None) -> list[str]:
        """A list, so that the item is committed before anything is sent."""
        events, item.is_committed = [], True
        if stopped is not None:
            events.append(self._buffer("speech_stopped", item, audio_end_ms=round(stopped * 1000)))
        previous, self._last_committed = self._last_committed, item.id
        said = {"id": item.id, "type": "message", "role": "user", "status": "completed"}
        added = {**said, "content": [{"type": "input_audio"}]}
        return [
            *events,
            self._buffer("committed", item, previous_item_id=previous),
            self._event("conversation.item.added", previous_item_id=previous, item=added),
        ]

    def _close_detected_turn(self, clears: bool, completed_before: int) -> Iterator[str]:
        """It has been announced, so even a cleared one is completed, but with no text."""
        is_open = bool(self._items and self._items[0].turn.end is not None)
        if is_open and clears:
            self._items[0].turn, self._items[0].deltas = Turn(), Deltas()
        if not (is_open or clears) and self._completed == completed_before:
            self._items.appendleft(_Item(self._new_id("item")))  # an empty commit is answered too
            is_open = True
        if is_open:
            yield from self._complete()
        if clears:
            yield self._event("input_audio_buffer.cleared")

    def _complete(self) -> Iterator[str]:
        """The first item, and any other that was announced for speech within it."""
        end = self._items[0].turn.end or self._counted_until
        ended = [self._items.popleft()]
        while self._items and (start := self._items[0].start) is not None and start < end:
            ended.append(self._items.popleft())
        self._completed += 1
        for item in ended:
            seconds, self._counted_until = round(end - self._counted_until, 3), end
            if not item.is_committed:
                yield from self._commit(item, end)
            yield from self._delta(item, item.deltas.rest())
            usage = {"type": "duration", "seconds": max(seconds, 0)}
            yield from self._about(
                item,
                "completed",
                transcript=item.turn.text(),
                usage=usage,
                **languages_of(item.turn.finals),
            )

    def _delta(self, item: _Item, text: str) -> Iterator[str]:
        if text:
            yield from self._about(item, "delta", delta=text)

    def _about(self, item: _Item, kind: str, **fields: object) -> Iterator[str]:
        if not item.is_cleared:
            yield self._event(
                f"{_TRANSCRIPTION}.{kind}", item_id=item.id, content_index=0, **fields
            )

    def _buffer(self, kind: str, item: _Item, **fields: object) -> str:
        return self._event(f"input_audio_buffer.{kind}", item_id=item.id, **fields)

    def _session(self, kind: str) -> str:
        return self._event(kind, session=self._settings.describe(self._id))

    def _error(self, error: TritoneError, cause: str | None = None) -> str:
        return self._event("error", error=error_body(error)["error"] | {"event_id": cause})

    def _event(self, kind: str, **fields: object) -> str:
        return json.dumps({"type": kind, "event_id": self._new_id("event"), **fields})

    def _new_id(self, kind: str) -> str:
        return f"{kind}_{self._id}_{next(self._numbers)}"


def _read_event(frame: str) -> dict[str, Any]:
    """Only audio may make a frame long, and that is checked before it is parsed."""
    if len(frame) <= MAX_TEXT_CHARACTERS:
        return read_object(frame)
    audio = _AUDIO_FIELD.search(frame, 0, MAX_TEXT_CHARACTERS)
    if audio and len(frame) - frame.find('"', audio.end()) + audio.end() <= MAX_TEXT_CHARACTERS:
        message = read_object(frame)
        if message.get("type") == _APPEND:
            return message
    most = MAX_TEXT_CHARACTERS >> 20
    raise TritoneError("too_large", f"an event holds at most {most} MiB, besides appended audio")


def _audio(text: Any) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise invalid_argument("audio must be base64") from None
