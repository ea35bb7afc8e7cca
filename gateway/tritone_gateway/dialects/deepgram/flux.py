"""Deepgram's Flux protocol, on `/v2/listen`, which speaks of turns."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import msgspec

from tritone_common.errors import TritoneError, invalid_argument
from tritone_common.events import Done, EagerFinal, Final, Finalized, Partial, Resumed
from tritone_common.session.interface import Progress
from tritone_gateway.dialects.deepgram.feed import Feed
from tritone_gateway.dialects.deepgram.flux_settings import Settings
from tritone_gateway.dialects.deepgram.query import audio_format
from tritone_gateway.dialects.deepgram.results import warnings
from tritone_gateway.dialects.interface import (
    Close,
    Command,
    Configure,
    Dialect,
    End,
    Finalize,
    Handshake,
    Reply,
    Report,
    read_object,
)
from tritone_gateway.dialects.text import timed_words
from tritone_gateway.dialects.turns import Turn, Unsettled, ends_turn


class Flux(Dialect):
    name = "flux"

    def __init__(self, caller: Handshake) -> None:
        self._caller, self._settings = caller, Settings.of(caller)
        self._options = self._settings.start(caller).options
        opus_channels = 1 if caller.fields.get("encoding", "").lower() == "opus" else None
        self._feed = Feed(
            replace(audio_format(caller.fields), split_channels=False),
            opus_channels,
            lambda audio: self._settings.start(caller, audio),
        )
        self._sequence, self._turn_index = count(), 0
        self._turn, self._has_begun = Turn(), False
        self._window_start = 0.0
        self._eager: EagerFinal | None = None

    def greet(self) -> Iterator[Command]:
        yield self._message("Connected", **warnings(self._settings.ignored(self._caller)))

    @property
    def streams_audio(self) -> bool:
        return self._feed.is_plain

    def decode(self, frame: bytes | str) -> Iterator[Command]:
        message = {} if isinstance(frame, bytes) else read_object(frame)
        kind = message.get("type")
        yield from self._feed.take(frame, is_control=kind in ("KeepAlive", "Configure"))
        if kind == "Configure":
            yield from self._configure(message)
        elif kind in ("ForceEndTurn", "CloseStream"):
            yield End() if kind == "CloseStream" else Finalize()
        elif kind != "KeepAlive" and not isinstance(frame, bytes):
            raise invalid_argument('type must be "Configure", "ForceEndTurn" or "CloseStream"')

    def encode(self, event: Report) -> Iterator[Reply]:
        match event:
            case Partial():
                yield from self._update(event)
            case EagerFinal():
                yield from self._resume()
                yield from self._begin(event)
                self._eager = event
                yield self._info("EagerEndOfTurn", event, 0.5)
            case Resumed():
                yield from self._resume()
            case Final():
                self._turn.add(event)
                if ends_turn(event):
                    yield from self._end("model")
                elif event.reason != "finalize" or not self._eager:
                    yield from self._update(None)
            case Progress(settled=settled) if self._turn.has_lapsed(
                settled, self._options.endpoint_ms
            ):
                yield from self._end("model")
            case Finalized() | Done():
                yield from self._end("manual")
                yield from [Close()] * isinstance(event, Done)
            case TritoneError(code=code, message=why):
                yield from self._end("manual")
                # Pipecat reads `error`, and the SDK `description`.
                yield self._message("Error", code=code.upper(), description=why, error=why)

    def _configure(self, message: dict[str, Any]) -> Iterator[Command]:
        try:
            self._settings = self._settings.changed(message, self._caller)
        except TritoneError as error:
            yield self._message(
                "ConfigureFailure", code=error.code.upper(), description=error.message
            )
            return
        before, self._options = self._options, self._settings.start(self._caller).options
        if self._feed.is_started and self._options != before:
            yield Configure(self._options)
        yield self._message("ConfigureSuccess", **msgspec.to_builtins(self._settings))

    def _begin(self, unsettled: Unsettled | None) -> Iterator[str]:
        if not self._has_begun and self._turn.text(unsettled):
            self._has_begun = True
            yield self._info("StartOfTurn", unsettled)

    def _update(self, partial: Partial | None) -> Iterator[str]:
        yield from self._resume()
        yield from self._begin(partial)
        if self._has_begun:
            yield self._info("Update", partial)

    def _resume(self) -> Iterator[str]:
        if eager := self._eager:
            self._eager = None
            is_settled = self._turn.end is not None and self._turn.end > eager.start
            yield self._info("TurnResumed", None if is_settled else eager)

    def _end(self, trigger: str) -> Iterator[str]:
        yield from self._begin(None)
        if self._has_begun:
            yield self._info("EndOfTurn", None, 1.0, trigger=trigger)
            self._turn_index += 1
        self._window_start = self._turn.end or self._window_start
        self._turn, self._has_begun, self._eager = Turn(), False, None

    def _info(
        self, event: str, unsettled: Unsettled | None, confidence: float = 0.0, **fields: object
    ) -> str:
        parts = self._turn.parts(unsettled)
        languages = (part.language for part in parts if not isinstance(part, Partial))
        return self._message(
            "TurnInfo",
            event=event,
            turn_index=self._turn_index,
            audio_window_start=self._window_start,
            audio_window_end=max([self._window_start, *(part.end or 0 for part in parts)]),
            transcript=self._turn.text(unsettled),
            words=[word._asdict() for part in parts for word in timed_words(part)],
            end_of_turn_confidence=confidence,
            languages=list(dict.fromkeys(filter(None, languages))),
            **fields,
        )

    def _message(self, kind: str, **fields: object) -> str:
        names = {"request_id": self._caller.request_id, "sequence_id": next(self._sequence)}
        return json.dumps({"type": kind, **names, **fields})
