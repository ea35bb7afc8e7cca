"""The last stage: tokens become words with times, and those become events and a transcript."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.audio.segmenter import Span
from tritone.engine.audio.stretches import pauses
from tritone.engine.families.interface import Vocabulary
from tritone.engine.stages.messages import Hypotheses
from tritone.engine.stages.streams import Streams, explain
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.words import Word, group_words, is_unspaced, join_words, off_pauses
from tritone.engine.types import Hypothesis, Token
from tritone_common.errors import TritoneError
from tritone_common.options import Options

TRANSCRIPT_BYTES = 16_384

Event = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    transcript: bytes = b""
    result: bytes = b""
    error: str | None = None


@dataclass
class _Stream:
    options: Options
    settled: str = ""
    partial: str = ""


class Detokenizer:
    def __init__(
        self,
        vocabulary: Vocabulary,
        formatter: Formatter,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._vocabulary, self._formatter = vocabulary, formatter
        self._streams = Streams[_Stream](clock=clock)

    @property
    def open_streams(self) -> int:
        return len(self._streams)

    def process(self, messages: Sequence[Hypotheses]) -> list[Reply]:
        self._streams.expire()
        return [self._answer(message) for message in messages]

    def _answer(self, message: Hypotheses) -> Reply:
        key = message.envelope.stream
        try:
            return self._reply(message)
        except Exception as error:
            text = explain(error)
            self._streams.fail(key, text)
            return Reply(error=text)
        finally:
            if message.envelope.end:
                self._streams.remove(key)

    def _reply(self, message: Hypotheses) -> Reply:
        envelope = message.envelope
        if envelope.error:
            raise TritoneError.parse(envelope.error)
        if envelope.options:
            self._streams.remove(envelope.stream)
            self._streams.add(envelope.stream, _Stream(envelope.options))
        stream = self._streams.get(envelope.stream)
        events = []
        for span, hypothesis in message.segments:
            event = self._event(span, hypothesis, stream.options)
            if span.reason:
                stream.settled = _join(stream.settled, event["text"])[-TRANSCRIPT_BYTES:]
            if span.reason or event["text"] != stream.partial:
                events.append(event)
            stream.partial = "" if span.reason else event["text"]
        transcript = _join(stream.settled, stream.partial).encode()
        if len(transcript) > TRANSCRIPT_BYTES:
            transcript = transcript[-TRANSCRIPT_BYTES:].decode(errors="ignore").encode()
        status = {} if envelope.stream is None else message.status
        return Reply(transcript, msgspec.json.encode({"events": events} | status))

    def _event(self, span: Span, hypothesis: Hypothesis, options: Options) -> Event:
        tokens = hypothesis.tokens
        pieces = self._vocabulary.pieces([token.id for token in tokens])
        silences = [
            (first / SAMPLE_RATE, stop / SAMPLE_RATE)
            for first, stop in pauses(span.speech, span.stop - span.first)
        ]
        words = self._formatter.format(
            [off_pauses(word, silences) for word in group_words(tokens, pieces)],
            options.language or hypothesis.language,
            options.itn,
            final=span.reason is not None,
        )
        event: Event = {
            "type": "final" if span.reason else "partial",
            "channel": 0,
            "segment": span.number,
            "text": join_words(words),
        }
        start, end = span.speech_first / SAMPLE_RATE, span.speech_stop / SAMPLE_RATE
        if span.reason:
            timed = [_word(word, span) for word in words]
            start = min([start, *(word["start"] for word in timed if word["start"] is not None)])
            end = max([end, *(word["end"] for word in timed if word["end"] is not None)])
            event |= {
                "language": hypothesis.language or options.spoken_language,
                "reason": span.reason,
                "words": timed,
                "samples": [span.first, span.stop],
            }
            if hypothesis.language_guessed and words:
                event["language_guessed"] = True
            if hypothesis.tags:
                event["tags"] = hypothesis.tags
        if span.reason or options.tokens:
            event |= {"start": round(start, 3), "end": round(end, 3)}
        if options.tokens:
            event["tokens"] = [_token(*each, span) for each in zip(tokens, pieces, strict=True)]
        return event


def _word(word: Word, span: Span) -> Event:
    def seconds(offset: float | None) -> float | None:
        # A model may place a word in its padding, behind the audio.
        length = (span.stop - span.first) / SAMPLE_RATE
        return None if offset is None else _stream_seconds(min(offset, length), span)

    return {
        "word": word.text.strip(),
        "start": seconds(word.start),
        "end": seconds(word.end),
        "confidence": None if word.confidence is None else round(word.confidence, 3),
    }


def _token(token: Token, piece: bytes, span: Span) -> Event:
    try:
        text = piece.decode()
    except UnicodeDecodeError:
        text = "".join(f"<0x{byte:02X}>" for byte in piece)
    return {
        "id": token.id,
        "piece": text,
        "start": None if token.start is None else _stream_seconds(token.start, span),
        "logprob": None if token.logprob is None else round(token.logprob, 4),
    }


def _stream_seconds(offset: float, span: Span) -> float:
    return round(span.first / SAMPLE_RATE + offset, 3)


def _join(before: str, after: str) -> str:
    if not before or not after or (is_unspaced(after[0]) and not before[-1].isascii()):
        return before + after
    return f"{before} {after}"
