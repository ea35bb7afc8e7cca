"""The last stage: tokens become words with times, and those become events and a transcript."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.audio.span import Span
from tritone.engine.families.interface import Vocabulary
from tritone.engine.stages.messages import Hypotheses
from tritone.engine.stages.served import ByModel, part_for
from tritone.engine.stages.streams import Streams, explain
from tritone.engine.stages.words import spoken_words
from tritone.engine.text.formatter import Formatter, formats_numbers
from tritone.engine.text.spoken_hotwords import SymbolWriter
from tritone.engine.text.stability import Stability
from tritone.engine.text.words import Word, join_words
from tritone.engine.types import Hypothesis, Token
from tritone_common.protocol import events
from tritone_common.protocol.events import to_wire
from tritone_common.protocol.node_protocol import (
    NodeEagerFinal,
    NodeFinal,
    NodePartial,
    Result,
    read_event,
)
from tritone_common.protocol.options import Options, Resume
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.text import joined
from tritone_common.transcript.turn_events import TurnEvents
from tritone_common.transcript.written.forms import with_written_forms

TRANSCRIPT_BYTES = 16_384

_Event = NodePartial | NodeFinal | NodeEagerFinal


@dataclass(frozen=True)
class Reply:
    transcript: bytes = b""
    result: bytes = b""
    error: str | None = None


class Writer(NamedTuple):
    """How one model's tokens become text."""

    vocabulary: Vocabulary
    formatter: Formatter


@dataclass
class _Stream:
    options: Options
    postprocessor: Postprocessor | None
    symbols: SymbolWriter
    resume: Resume
    settled: str | None  # unless nobody reads the transcript
    partial: str = ""
    turn_events: TurnEvents = field(default_factory=TurnEvents)
    stability: Stability = field(default_factory=Stability)  # of the open segment

    @property
    def transcript(self) -> bytes:
        if self.settled is None:
            return b""
        whole = joined([self.settled, self.partial]).encode()
        return whole[-TRANSCRIPT_BYTES:].decode(errors="ignore").encode()

    def checked(self, told: Sequence[Any]) -> Sequence[Any]:
        if not (self.options.eager_ms and self.options.postprocess):
            return told
        return [each for event in told for each in self.turn_events.check(event)]


class Detokenizer:
    """Holds each stream's options and its transcript so far."""

    def __init__(
        self,
        writers: ByModel[Writer],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._writers = writers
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
        if options := envelope.opening():
            self._streams.remove(envelope.stream)
            # A caller's spelling must not hide a word from the masks.
            symbols = SymbolWriter(() if options.redact else options.hotwords)
            settled = "" if envelope.wants_transcript else None
            stream = _Stream(
                options, Postprocessor.on_a_node(options), symbols, options.resume, settled
            )
            self._streams.add(envelope.stream, stream)
        stream = self._streams.get(envelope.stream)
        told = [self._written(*segment, stream) for segment in message.segments]
        result = message.result
        if postprocessor := stream.postprocessor:
            told = list(_postprocessed(told, postprocessor, envelope.end))
            # A stream that was taken up behind held finals would lose them.
            if not postprocessor.is_holding(0):
                stream.resume = postprocessor.checkpoint(result.resume)
            result = msgspec.structs.replace(result, resume=stream.resume)
        notices = list(map(read_event, result.events))
        said = []
        for event in stream.checked([*notices, *told]):
            if isinstance(event, NodeFinal):
                if stream.settled is not None:
                    stream.settled = joined([stream.settled, event.text])[-TRANSCRIPT_BYTES:]
                stream.partial = ""
            elif isinstance(event, NodePartial):
                if event.text == stream.partial:
                    continue
                stream.partial = event.text
            said.append(to_wire(event))
        whole = Result(ticket=result.ticket) if envelope.stream is None else result
        return Reply(
            stream.transcript, msgspec.json.encode(msgspec.structs.replace(whole, events=said))
        )

    def _written(self, span: Span, hypothesis: Hypothesis, stream: _Stream) -> _Event:
        event, options = self._event(span, hypothesis, stream), stream.options
        if not (options.itn and formats_numbers(_written_language(hypothesis, options))):
            return event
        # Redaction must read the words as they were spoken.
        return replace(event, awaits_forms=True) if options.redact else with_written_forms(event)

    def _event(self, span: Span, hypothesis: Hypothesis, stream: _Stream) -> _Event:
        options = stream.options
        vocabulary, formatter = part_for(options, self._writers)
        pieces = vocabulary.pieces([token.id for token in hypothesis.tokens])
        written_in = _written_language(hypothesis, options)
        words = formatter.format(
            stream.symbols.write(spoken_words(span, hypothesis.tokens, pieces)),
            written_in,
            options.itn,
            final=span.reason is not None or span.is_eager,
        )
        text, (start, end) = join_words(words), _speech_seconds(span, options)
        tokens = None
        if options.tokens:
            tokens = tuple(
                _token(*each, span) for each in zip(hypothesis.tokens, pieces, strict=True)
            )
        if not (span.reason or span.is_eager):
            heard = (hypothesis.language or options.spoken_language) if options.redact else None
            stable_words = stream.stability.count(words)
            text, stable = formatter.partial(words, stable_words, written_in, options.itn)
            partial = NodePartial(0, span.number, text, stable=stable, heard_language=heard)
            return (
                partial if tokens is None else replace(partial, start=start, end=end, tokens=tokens)
            )
        timed = tuple(_word(word, span) for word in words)
        language, samples = hypothesis.language or options.spoken_language, (span.first, span.stop)
        if not span.reason:
            return NodeEagerFinal(
                0, span.number, text, start, end, language, timed, samples, span.earlier or None
            )
        stream.stability = Stability()
        return NodeFinal(
            channel=0,
            segment=span.number,
            text=text,
            start=min([start, *(word.start for word in timed if word.start is not None)]),
            end=max([end, *(word.end for word in timed if word.end is not None)]),
            language=language,
            reason=span.reason,
            words=timed,
            tags=hypothesis.tags or None,
            tokens=tokens,
            samples=samples,
            language_guessed=(hypothesis.language_guessed and bool(words)) or None,
            windows=tuple(hypothesis.windows) or None,
            earlier=span.earlier or None,
            joins_next=span.joins_next or None,
            timed_out=span.timed_out or None,
        )


def _postprocessed(told: Sequence[_Event], stage: Postprocessor, ends: bool) -> Iterator[_Event]:
    for event in told:
        if isinstance(event, NodeFinal):
            stage.hold(event)
        elif (
            shown := stage.partial(event) if isinstance(event, NodePartial) else stage.eager(event)
        ):
            yield shown
        if stage.is_due:
            yield from stage.release()
    if ends:
        yield from stage.release()


def _written_language(hypothesis: Hypothesis, options: Options) -> str | None:
    return "en" if options.task == "translate" else options.language or hypothesis.language


def _speech_seconds(span: Span, options: Options) -> tuple[float, float]:
    first, stop = span.speech_first, span.speech_stop
    if options.one_segment and span.speech:  # the segmenter was told to take it all for speech
        first, stop = span.first + max(span.speech[0].first, 0), span.first + span.speech[-1].stop
    return round(first / SAMPLE_RATE, 3), round(stop / SAMPLE_RATE, 3)


def _word(word: Word, span: Span) -> events.Word:
    def seconds(offset: float | None) -> float | None:
        return None if offset is None else _stream_seconds(offset, span)

    confidence = None if word.confidence is None else round(word.confidence, 3)
    return events.Word(word.text.strip(), seconds(word.start), seconds(word.end), confidence)


def _token(token: Token, piece: bytes, span: Span) -> events.Token:
    try:
        text = piece.decode()
    except UnicodeDecodeError:
        text = "".join(f"<0x{byte:02X}>" for byte in piece)
    start = None if token.start is None else _stream_seconds(token.start, span)
    logprob = None if token.logprob is None else round(token.logprob, 4)
    return events.Token(token.id, text, start, logprob)


def _stream_seconds(offset: float, span: Span) -> float:
    return round(span.first / SAMPLE_RATE + offset, 3)
