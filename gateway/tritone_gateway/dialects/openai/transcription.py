"""OpenAI's `POST /v1/audio/transcriptions`."""

import json
import math
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import starmap
from statistics import fmean
from typing import Any

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import TritoneError, invalid_argument, kind_of
from tritone_common.protocol.events import Done, Final, Ready, Token
from tritone_common.protocol.languages import LANGUAGE_NAMES
from tritone_common.transcript.cues import to_cues
from tritone_common.transcript.subtitles import to_srt, to_vtt
from tritone_common.transcript.text import bare, joined
from tritone_gateway.dialects.interface import Fields, FileDialect, Report
from tritone_gateway.dialects.limits import check_length
from tritone_gateway.dialects.openai.speakers import Speakers
from tritone_gateway.dialects.settings import (
    listed,
    parse_bool,
    prompt,
    recording,
    redaction,
    unknown_names,
)
from tritone_gateway.dialects.text import Appender, Transcript, timed_words

_MEDIA_TYPES = {
    "json": "application/json",
    "verbose_json": "application/json",
    "diarized_json": "application/json",
    "text": "text/plain",
    "srt": "text/plain",
    "vtt": "text/vtt",
}
_READ = ["model", "response_format", "stream", "timestamp_granularities", "include", "language"]
_READ += ["keywords", "prompt", "redact", "chunking_strategy"]
_READ_FOR_SPEAKERS = ["known_speaker_names", "known_speaker_references"]
_OUR_NAMES = {"hotwords": "keywords"}


class OpenAiTranscription(FileDialect):
    name = "openai"

    def __init__(self, fields: Fields, task: str = "transcribe", file_name: str = "") -> None:
        for name in [*_READ, "languages"]:
            for value in listed(fields, name) if name != "prompt" else ():
                check_length(name, value)
        self._task = task
        self._format = fields.get("response_format") or "json"
        self._streams = parse_bool(fields, "stream")
        self._granularities = set(listed(fields, "timestamp_granularities")) or {"segment"}
        self._with_logprobs = "logprobs" in listed(fields, "include")
        if self._format not in _MEDIA_TYPES:
            raise invalid_argument(f"response_format must be one of {', '.join(_MEDIA_TYPES)}")
        if not self._granularities <= {"word", "segment"}:
            raise invalid_argument("timestamp_granularities must be word or segment")
        self._speakers = Speakers(fields) if self._format == "diarized_json" else None
        languages = listed(fields, "languages")
        options = {
            "language": fields.get("language") or (languages[0] if len(languages) == 1 else None),
            "hotwords": listed(fields, "keywords"),
            "tokens": self._with_logprobs or self._format == "verbose_json",
            "speakers": bool(self._speakers),
            "task": task,
            "prompt": prompt(fields.get("prompt")),
            "redact": redaction(fields),
        }
        self.start = recording(
            AudioFormat("auto"),
            options,
            file_name,
            model_if_served=fields.get("model"),
            known_speakers=self._speakers.clips if self._speakers else (),
        )
        read = (
            _READ
            + _READ_FOR_SPEAKERS * bool(self._speakers)
            + ["languages"] * (len(languages) == 1)
        )
        read += ["temperature"] * (fields.get("temperature") in ("0", "0.0"))
        self.unsupported = unknown_names(fields, read)
        self.media_type = "text/event-stream" if self._streams else _MEDIA_TYPES[self._format]
        self._transcript = Transcript()
        self._deltas = Appender()

    def encode(self, event: Report) -> Iterator[str]:
        match event:
            case Ready(unsupported=names):
                if "task" in names:
                    raise invalid_argument("this model cannot translate; Whisper can, except turbo")
                if "speakers" in names:
                    raise invalid_argument("diarized_json needs a server with --speaker-model")
                self.unsupported = [
                    *self.unsupported,
                    *(_OUR_NAMES.get(each, each) for each in names),
                ]
            case Final():
                self._transcript.add(event)
                if self._streams and event.text:
                    yield from map(_server_event, self._streamed(event))
            case Done() if self._streams:
                yield _server_event({"type": "transcript.text.done", **self._plain()})
            case Done(duration):
                yield self._body(duration)
            case TritoneError():
                yield _server_event(error_body(event))

    def _streamed(self, final: Final) -> Iterator[dict[str, Any]]:
        text = self._deltas.append(final.text)
        delta = {"type": "transcript.text.delta", "delta": text, **self._logprobs([final])}
        if self._speakers:
            segment = self._speakers.segment(len(self._transcript.finals) - 1, final)
            yield from (delta | {"segment_id": segment["id"]}, segment)
        else:
            yield delta

    def _body(self, duration: float) -> str:
        match self._format:
            case "text":
                return self._transcript.text + "\n"
            case "srt":
                return to_srt(self._transcript.finals)
            case "vtt":
                return to_vtt(self._transcript.finals)
        body = self._verbose(duration) if self._format == "verbose_json" else self._plain()
        if self._speakers:
            segments = list(starmap(self._speakers.segment, enumerate(self._transcript.finals)))
            body |= {"task": "transcribe", "duration": duration, "segments": segments}
        usage = {"type": "duration", "seconds": math.ceil(duration)}
        return json.dumps(body | {"usage": usage}, ensure_ascii=False)

    def _plain(self) -> dict[str, Any]:
        finals = self._transcript.finals
        return {"text": self._transcript.text, **languages_of(finals), **self._logprobs(finals)}

    def _verbose(self, duration: float) -> dict[str, Any]:
        finals = self._transcript.finals
        code = next((final.language for final in finals if final.language), "")
        code = "en" if self._task == "translate" else code
        body: dict[str, Any] = {
            "task": self._task,
            "language": LANGUAGE_NAMES.get(code, code),
            "duration": duration,
            "text": self._transcript.text,
        }
        if "segment" in self._granularities:
            body["segments"] = list(_segments(finals, duration))
        if "word" in self._granularities:
            body["words"] = [
                {"word": bare(word.word) or word.word, "start": word.start, "end": word.end}
                for final in finals
                for word in timed_words(final)
            ]
        return body

    def _logprobs(self, finals: Sequence[Final]) -> dict[str, Any]:
        if not self._with_logprobs:
            return {}
        tokens = [token for final in finals for token in final.tokens or ()]
        return {"logprobs": [{"token": each.piece, "logprob": each.logprob} for each in tokens]}


def languages_of(finals: Sequence[Final]) -> dict[str, Any]:
    codes = dict.fromkeys(final.language for final in finals if final.language)
    return {"languages": [{"code": code} for code in codes]}


def error_body(error: TritoneError) -> dict[str, Any]:
    kind = "invalid_request_error" if kind_of(error.code).http_status < 500 else "server_error"
    code = "invalid_api_key" if error.code == "unauthenticated" else error.code
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}


def _server_event(message: dict[str, Any]) -> str:
    return f"data: {json.dumps(message)}\n\n"


def _segments(finals: Sequence[Final], duration: float) -> Iterator[dict[str, Any]]:
    """Subtitle cues: finals run to 30 s, and OpenAI's users expect about a sentence."""
    tokens, starts = _timed_tokens(finals)
    cues, spacing, first = to_cues(finals), Appender(), 0
    for number, cue in enumerate(cues):
        is_last = number == len(cues) - 1
        stop = len(tokens) if is_last else bisect_left(starts, cues[number + 1].start, first)
        own, first = tokens[first:stop], stop
        text = spacing.append(joined(cue.lines))
        yield {
            "id": number,
            "seek": 0,
            "start": round(cue.start, 3),
            "end": round(max(min(cue.end, duration), cue.start), 3),
            "text": text,
            "tokens": [token.id for token in own],
            "temperature": 0.0,
            "avg_logprob": round(fmean([token.logprob or 0.0 for token in own] or [0.0]), 4),
            "compression_ratio": round(len(text.encode()) / len(zlib.compress(text.encode())), 3),
            "no_speech_prob": 0.0,
        }


def _timed_tokens(finals: Sequence[Final]) -> tuple[list[Token], list[float]]:
    """Times that never fall. Punctuation takes that of the token before it."""
    tokens, starts, time = [], [], 0.0
    for final in finals:
        time = max([time, *(word.start for word in timed_words(final)[:1])])
        for token in final.tokens or ():
            if bare(token.piece):
                time = max(time, token.start or 0.0)
            tokens.append(token)
            starts.append(time)
    return tokens, starts
