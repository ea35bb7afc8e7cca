"""What Deepgram's live and recorded replies have in common."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final, Partial, Ready
from tritone_common.protocol.models import ModelInfo
from tritone_common.transcript.text import bare, joined
from tritone_gateway.dialects.deepgram.profanity import without_profanity
from tritone_gateway.dialects.deepgram.query import Query
from tritone_gateway.dialects.text import timed_words

Message = dict[str, Any]

_MASK = re.compile(r"\[[A-Z]+\]|\*{4}")


@dataclass(frozen=True)
class Call:
    """What replies say about a request, and a dialect cannot know."""

    request_id: str
    created: str
    query: Query
    models: Sequence[ModelInfo] = ()
    model: str = ""
    ignored: Mapping[str, str] = field(default_factory=dict)  # once it is open: why, by parameter

    def opened(self, ready: Ready) -> "Call":
        name, query = ready.settings.get("model") or self.model, self.query
        ignored = query.ignored | {
            parameter: "this server's models cannot do that"
            for option in ready.unsupported
            for parameter in query.parameters_for(option)
        }
        if ready.unspellable_hotwords:
            why = f"this model cannot spell {', '.join(ready.unspellable_hotwords)}"
            ignored |= dict.fromkeys(query.parameters_for("hotwords"), why)
        model = next((e for one in self.models for e in one.passes if e.name == name), None)
        if model and query.punctuate not in (None, model.punctuates):
            ignored["punctuate"] = f"this model {'always' if model.punctuates else 'never'} does"
        return replace(self, model=name, ignored=ignored).having_heard(
            ready.settings.get("language")
        )

    def having_heard(self, language: str | None) -> "Call":
        if self.query.filters and language and language.partition("-")[0] != "en":
            return replace(
                self, ignored={**self.ignored, "profanity_filter": "it knows only English"}
            )
        return self


def warnings(ignored: Mapping[str, str]) -> Message:
    """The field that names them in a reply, if there are any."""
    listed = [
        {"parameter": name, "type": "unsupported", "message": f"{name} is not applied: {why}"}
        for name, why in ignored.items()
    ]
    return {"warnings": listed} if listed else {}


def remarks(call: Call) -> Message:
    """What all metadata says, where there is any."""
    given = {"tags": call.query.tags, "extra": call.query.extra}
    return warnings(call.ignored) | {name: value for name, value in given.items() if value}


def error_body(error: TritoneError) -> Message:
    return {"err_code": error.code.upper(), "err_msg": error.message}


def alternative(events: Sequence[Partial | Final], filters: bool) -> Message:
    """With `filters`, profanity is masked."""
    words, text = words_of(events, filters), joined(event.text for event in events)
    transcript = without_profanity(text) if filters else text
    return {"transcript": transcript, "confidence": confidence_of(words), "words": words}


def words_of(events: Sequence[Partial | Final], filters: bool) -> list[Message]:
    words = []
    for event in events:
        speaker = event.speaker if isinstance(event, Final) else None
        for word in timed_words(event):
            written = without_profanity(word.word) if filters else word.word
            mask = _MASK.search(written)
            plain = mask[0] if mask else bare(written).lower()
            words.append(word._asdict() | {"word": plain, "punctuated_word": written})
            if speaker is not None:
                words[-1]["speaker"] = speaker
    return words


def confidence_of(words: Sequence[Message]) -> float:
    return round(fmean(word["confidence"] for word in words), 3) if words else 0.0


def model_info(call: Call) -> Message:
    return {"name": call.model, "version": "", "arch": "tritone"}


def summary(call: Call, duration: float, channels: int) -> Message:
    return {
        "transaction_key": "deprecated",
        "request_id": call.request_id,
        "created": call.created,
        "duration": duration,
        "channels": channels,
        "models": [call.model],
        "model_info": {call.model: model_info(call)},
        **remarks(call),
    }
