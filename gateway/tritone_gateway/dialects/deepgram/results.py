"""What Deepgram's live and recorded replies have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from tritone_common.errors import TritoneError
from tritone_common.events import Final, Partial, Ready
from tritone_common.text import bare, joined
from tritone_gateway.dialects.text import timed_words

Message = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """What replies say about a request, and a dialect cannot know."""

    request_id: str
    created: str
    model: str = ""

    def opened(self, ready: Ready) -> "Call":
        return replace(self, model=ready.settings.get("model") or self.model)


def error_body(error: TritoneError) -> Message:
    return {"err_code": error.code.upper(), "err_msg": error.message}


def alternative(events: Sequence[Partial | Final]) -> Message:
    words = [word for event in events for word in timed_words(event)]
    return {
        "transcript": joined(event.text for event in events),
        "confidence": round(fmean(word.confidence for word in words), 3) if words else 0.0,
        "words": [
            word._asdict() | {"word": bare(word.word).lower(), "punctuated_word": word.word}
            for word in words
        ],
    }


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
    }
