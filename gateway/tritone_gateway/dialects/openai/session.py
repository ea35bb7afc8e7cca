"""The settings of a Realtime transcription session."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import jwt
import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.models import ModelInfo
from tritone_common.protocol.options import MAX_ENDPOINT_MS
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.dialects.limits import Languages, Phrases, Text
from tritone_gateway.dialects.settings import check_model, has_turn_model, live, prompt, redaction

SECRET_PREFIX = "ek_"

_SECRET = re.compile(rf"\b{SECRET_PREFIX}([\w.-]+)", re.ASCII)
_ENCODINGS = {"audio/pcm": "s16le", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_LONGEST_WAIT_MS = {"low": 8_000, "medium": 4_000, "auto": 4_000, "high": 2_000}
_SILENCE_INSTEAD_MS = {"low": 1_200, "medium": 800, "auto": 800, "high": 500}
_MANUAL_ENDPOINT_MS = 1_500  # it ends only a segment; the turn goes on until its commit
_LEAST_SILENCE_MS = 200
_MANUAL_MODELS = ("gpt-realtime-whisper", "gpt-live-transcribe")  # their clients commit


class Format(Struct, frozen=True):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 24_000


class Transcription(Struct, frozen=True, omit_defaults=True):
    model: Text | None = None
    language: Text | None = None
    languages: Languages | None = None
    prompt: str | None = None  # only its end is kept
    keywords: Phrases | None = None


class TurnDetection(Struct, frozen=True):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: Annotated[int, Meta(ge=0)] | None = None
    eagerness: Literal["low", "medium", "high", "auto"] | None = None


class _Update(Struct):
    format: Format | UnsetType | None = UNSET
    transcription: dict[str, Any] | UnsetType | None = UNSET
    turn_detection: TurnDetection | UnsetType | None = UNSET


@dataclass(frozen=True)
class Settings:
    models: Sequence[ModelInfo]
    transcription: Transcription = field(default_factory=Transcription)
    redact: Sequence[str] = ()
    format: Format = field(default_factory=Format)
    asked_turns: TurnDetection | UnsetType | None = UNSET

    @classmethod
    def at_first(cls, caller: Handshake) -> "Settings":
        """From the address, and from a client secret.

        Its signature is not looked at here, since a caller may choose any settings anyway.
        """
        fields = caller.fields
        settings = cls(caller.models, Transcription(fields.get("model")), redaction(fields))
        offered = [caller.headers.get("authorization", ""), fields.get("api_key", "")]
        if secret := _SECRET.search(" ".join([*offered, *caller.subprotocols])):
            with contextlib.suppress(jwt.InvalidTokenError, RecursionError):  # a key may begin so
                claims = jwt.decode(secret[1], options={"verify_signature": False})
                return settings.updated(claims.get("session", {}))
        return settings

    @property
    def turns(self) -> TurnDetection | None:
        """As it is in force: without a turn model, `semantic_vad` has become `server_vad`."""
        if (asked := self.asked_turns) is UNSET:
            is_manual = (self.transcription.model or "").startswith(_MANUAL_MODELS)
            asked = None if is_manual else TurnDetection()
        if not asked:
            return None
        silence, eagerness = asked.silence_duration_ms or 500, asked.eagerness or "auto"
        if asked.type == "semantic_vad":
            if has_turn_model(self.models):
                return TurnDetection("semantic_vad", None, eagerness)
            silence = _SILENCE_INSTEAD_MS[eagerness]
        return TurnDetection("server_vad", min(max(silence, _LEAST_SILENCE_MS), MAX_ENDPOINT_MS))

    @cached_property
    def start(self) -> Start:
        asked, turns = self.transcription, self.turns
        one_language = asked.languages[0] if asked.languages and len(asked.languages) == 1 else None
        options: dict[str, object] = {
            "language": asked.language or one_language,
            "prompt": asked.prompt,
            "hotwords": asked.keywords,
            "redact": self.redact,
            "speech_events": bool(turns),
            "endpoint_ms": turns.silence_duration_ms if turns else _MANUAL_ENDPOINT_MS,
        }
        if turns and turns.eagerness:
            options |= {"turn_detection": "model", "endpoint_ms": _LONGEST_WAIT_MS[turns.eagerness]}
        rate = self.format.rate if self.format.type == "audio/pcm" else 8_000
        audio = AudioFormat(_ENCODINGS[self.format.type], rate)
        return live(audio, options, progress=True, model_if_served=asked.model)

    def updated(self, session: object) -> "Settings":
        """A field that is left out keeps its value. Raises `invalid_argument`."""
        try:
            given = msgspec.convert(session, dict[str, Any])
            update = msgspec.convert(_input_of(given), _Update)
            classes = msgspec.convert(given.get("redact") or [], list[str] | str)
            merged = msgspec.structs.asdict(self.transcription) | (update.transcription or {})
            asked, turns = msgspec.convert(merged, Transcription), update.turn_detection
            settings = replace(
                self,
                transcription=msgspec.structs.replace(asked, prompt=prompt(asked.prompt)),
                redact=[
                    *dict.fromkeys(
                        [*self.redact, *([classes] if isinstance(classes, str) else classes)]
                    )
                ],
                format=update.format or self.format,
                asked_turns=self.asked_turns if turns is UNSET else turns,
            )
        except (msgspec.ValidationError, UnicodeError) as error:
            raise invalid_argument(f"session: {str(error)[:200]}") from None
        check_model(self.models, settings.transcription.model, settings.start.options)
        return settings

    def as_asked(self) -> object:
        """The session that `updated` would turn into these settings."""
        asked = _Update(self.format, msgspec.to_builtins(self.transcription), self.asked_turns)
        return msgspec.to_builtins({"audio": {"input": asked}, "redact": self.redact})

    def describe(self, id: str) -> dict[str, Any]:
        """Without what the model cannot honour, so that a caller can see what is in force."""
        model = check_model(self.models, self.transcription.model, self.start.options)
        shown = msgspec.to_builtins(self.transcription)
        for name, option in {"prompt": "prompt", "keywords": "hotwords"}.items():
            if model and option not in model.options:
                shown.pop(name, None)
        turns = self.turns and {k: v for k, v in msgspec.to_builtins(self.turns).items() if v}
        is_pcm = self.format.type == "audio/pcm"
        format = {"type": self.format.type, **({"rate": self.format.rate} if is_pcm else {})}
        settings = {"format": format, "transcription": shown, "turn_detection": turns}
        return {
            "id": f"sess_{id}",
            "object": "realtime.transcription_session",
            "type": "transcription",
            "audio": {"input": settings | {"noise_reduction": None}},
        }


def _input_of(session: Mapping[str, Any]) -> object:
    if session.get("type", "transcription") != "transcription":
        raise invalid_argument("this server offers only sessions of the type transcription")
    if session.get("audio"):
        return msgspec.convert(session["audio"], dict[str, Any]).get("input") or {}
    beta = {"transcription": session.get("input_audio_transcription")}
    if name := session.get("input_audio_format"):
        beta["format"] = {"type": _BETA_FORMATS.get(str(name), name)}
    return beta | {name: session[name] for name in ["turn_detection"] if name in session}
