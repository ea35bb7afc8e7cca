"""The settings of a Flux stream, from its address and from `Configure` messages."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import MAX_ENDPOINT_MS
from tritone_common.session.interface import Start
from tritone_gateway.dialects.deepgram.query import filters_profanity, replacements
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.dialects.limits import Languages, Phrases, Text
from tritone_gateway.dialects.settings import (
    check_model,
    has_turn_model,
    live,
    parse_bool,
    redaction,
    unknown_names,
)

_SILENCE_INSTEAD_MS, _EAGER_MS = 700, 200
_THRESHOLDS = ("eot_threshold", "eager_eot_threshold", "eot_timeout_ms")
_READ = [*_THRESHOLDS, "model", "encoding", "sample_rate", "keyterm", "language_hint"]
_READ += ["channels", "numerals", "redact", "replace", "profanity_filter"]
_Probability = Annotated[float, Meta(ge=0, le=1)]


class Thresholds(Struct, frozen=True):
    eot_threshold: _Probability = 0.7
    eager_eot_threshold: _Probability | None = None
    eot_timeout_ms: Annotated[int, Meta(ge=500, le=60_000)] = 5_000


class Settings(Struct, frozen=True):
    thresholds: Thresholds = Thresholds()
    keyterms: Phrases | Text = []
    language_hints: Languages = []
    numerals: bool = False

    @classmethod
    def of(cls, caller: Handshake) -> "Settings":
        query = caller.fields
        given = {
            "thresholds": {name: query[name] for name in _THRESHOLDS if name in query},
            "keyterms": query.getlist("keyterm"),
            "language_hints": query.getlist("language_hint"),
            "numerals": parse_bool(query, "numerals"),
        }
        return cls().changed(given, caller)

    def changed(self, given: Mapping[str, Any], caller: Handshake) -> "Settings":
        """Raises `invalid_argument` for what the stream could not go on with."""
        merged = msgspec.to_builtins(self)
        try:
            thresholds = merged["thresholds"] | msgspec.convert(given.get("thresholds") or {}, dict)
            merged |= {name: value for name, value in given.items() if value is not None}
            changed = msgspec.convert(merged | {"thresholds": thresholds}, Settings, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise invalid_argument(str(error)[:200]) from None
        check_model(caller.models, caller.fields.get("model"), changed.start(caller).options)
        return changed

    def start(self, caller: Handshake, audio: AudioFormat | None = None) -> Start:
        hints, thresholds, name = self.language_hints, self.thresholds, caller.fields.get("model")
        never_guesses = thresholds.eot_threshold == 1
        asks_model = has_turn_model(caller.models) and not never_guesses
        longest = MAX_ENDPOINT_MS if asks_model or never_guesses else _SILENCE_INSTEAD_MS
        options = {
            "language": hints[0]
            if len(hints) == 1
            else "en"
            if name == "flux-general-en"
            else None,
            "hotwords": [self.keyterms] if isinstance(self.keyterms, str) else self.keyterms,
            "itn": self.numerals,
            "redact": redaction(caller.fields),
            "replace": replacements(caller.fields),
            "tokens": True,  # only such partials have times
            "eager_ms": _EAGER_MS if thresholds.eager_eot_threshold else None,
            "turn_detection": "model" if asks_model else "silence",
            "turn_threshold": thresholds.eot_threshold if asks_model else None,
            "endpoint_ms": min(thresholds.eot_timeout_ms, longest),
        }
        return live(audio or AudioFormat(), options, progress=True, model_if_served=name)

    def ignored(self, caller: Handshake) -> dict[str, str]:
        """Why, by parameter."""
        query, options = caller.fields, self.start(caller).options
        ignored = dict.fromkeys(unknown_names(query, _READ), "this server does not offer it here")
        if not has_turn_model(caller.models):
            silence = f"{options.endpoint_ms} ms of silence"
            ignored["eot_threshold"] = f"this server has no turn model, so {silence} end a turn"
        if len(self.language_hints) > 1:
            ignored["language_hint"] = "with more than one, the language is detected among all"
        if filters_profanity(query) and options.spoken_language != "en":
            ignored["profanity_filter"] = "it knows only English, and masks no other language"
        model = check_model(caller.models, query.get("model"), options)
        if model and self.keyterms and "hotwords" not in model.options:
            ignored["keyterm"] = "this server's models cannot do that"
        return ignored
