"""Deepgram's Flux protocol, on `/v2/listen`, which speaks of turns."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import msgspec

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_common.protocol.events import Done, EagerFinal, Final, Finalized, Partial, Resumed
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.protocol.options import MAX_ENDPOINT_MS
from tritone_common.session.interface import Progress
from tritone_gateway.dialects.deepgram.feed import Feed
from tritone_gateway.dialects.deepgram.flux_settings import Settings
from tritone_gateway.dialects.deepgram.profanity import without_profanity
from tritone_gateway.dialects.deepgram.query import audio_format, filters_profanity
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

# Each message repeats the whole turn. So that the output grows only in step with the audio, an
# event earns this many characters, and an Update or an eager end waits until it is paid for.
_CHARACTERS_FOR_AN_EVENT = 600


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
        self._credit = 0
        self._filter: Callable[[str], str] = (
            without_profanity if filters_profanity(caller.fields) else str
        )

    def greet(self) -> Iterator[Command]:
        yield self._message("Connected", **warnings(self._settings.ignored(self._caller)))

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
                if self._affords_turn():
                    self._eager = event
                    yield self._info("EagerEndOfTurn", event, 0.5)
            case Resumed():
                yield from self._resume()
            case Final():
                self._turn.add(event)
                if ends_turn(event):
                    yield from self._end(self._trigger(event))
                elif event.reason != "finalize" or not self._eager:
                    yield from self._update(None)
            case Progress(settled=settled) if self._turn.has_lapsed(
                settled, self._options.endpoint_ms
            ):
                yield from self._end(self._trigger(None))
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
        if self._has_begun and self._affords_turn():
            yield self._info("Update", partial)

    def _affords_turn(self) -> bool:
        self._credit += _CHARACTERS_FOR_AN_EVENT
        if is_paid := self._credit >= self._turn.characters:
            self._credit = 0
        return is_paid

    def _trigger(self, final: Final | None) -> str:
        """Why the turn ends, with that final or in the silence after its last."""
        if final and final.reason != "endpoint":
            return "manual" if final.reason == "end" else "timeout"
        if self._options.turn_detection == "model":
            waited = not final or (isinstance(final, NodeFinal) and final.timed_out)
        else:  # a shorter silence stands in for the model
            longest = min(self._settings.thresholds.eot_timeout_ms, MAX_ENDPOINT_MS)
            waited = self._options.endpoint_ms == longest
        return "timeout" if waited else "model"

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
            transcript=self._filter(self._turn.text(unsettled)),
            words=[
                word._asdict() | {"word": self._filter(word.word)}
                for part in parts
                for word in timed_words(part)
            ],
            end_of_turn_confidence=confidence,
            languages=list(dict.fromkeys(filter(None, languages))),
            **fields,
        )

    def _message(self, kind: str, **fields: object) -> str:
        names = {"request_id": self._caller.request_id, "sequence_id": next(self._sequence)}
        return json.dumps({"type": kind, **names, **fields})
