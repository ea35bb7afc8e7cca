"""The first stage: checks a request, finds its speech and turns that into frames."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
import numpy as np

from tritone.engine.audio import NO_SAMPLES, SAMPLE_RATE, Samples, to_samples
from tritone.engine.audio.end_of_turn import EndOfTurn
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.segmenter import LEAD_IN, Pauses, Reason, Segmenter, Span
from tritone.engine.audio.vad import WINDOW, Silero, Vad
from tritone.engine.families.interface import Traits
from tritone.engine.stages.messages import Envelope, Piece, Segments
from tritone.engine.stages.served import ByModel, Served, part_for
from tritone.engine.stages.spelling import RECENT_LISTS
from tritone.engine.stages.streams import IDLE_SECONDS, Key, Streams, explain
from tritone.engine.stages.turn_thread import TurnThread
from tritone_common.errors import TritoneError
from tritone_common.events import Resumed, SpeechStarted, SpeechStopped, to_wire
from tritone_common.hotwords import Hotword, digest
from tritone_common.node_protocol import VERSION, NodeInfo, Notice, RequestFlags, StepResult
from tritone_common.options import LIVE, RECORDING, Options, Scope
from tritone_common.tally import Tally

MAX_REQUEST_SECONDS = 120
LONGEST_SEGMENT_SECONDS = 30  # with voice activity on, so that any family can be the second pass

_LONGEST_LIVE_SECONDS = 110  # without voice activity; it must fit a request of the second pass
_LOUDEST_SAMPLE = 64.0  # float audio may overshoot 1, but 16-bit values are a mistake
_PARTIAL_STEP = to_samples(0.4)
_SILENCE_STEP = to_samples(0.5)
_STREAMS, _DETECTORS = "streams", "detectors"

_Spans = list[tuple[Span, Samples]]


@dataclass(frozen=True)
class Chunk:
    """One request's audio, or one row of it."""

    samples: Samples
    parameters: Mapping[str, object] = field(default_factory=dict)
    stream: Key = None  # None for a whole recording
    start: bool = True
    end: bool = True
    error: TritoneError | None = None  # what is wrong with the request as a whole


@dataclass
class _Stream:
    options: Options
    traits: Traits
    segmenter: Segmenter
    frames: FrameStream
    finalizes: bool = False  # it has, so it will probably end its next turn that way too
    turns: TurnThread[_Spans] | None = None
    meanwhile: Segments | None = None  # the answer while that is at work


class Features:
    """Admits streams, and holds each one's VAD, segmenter and filterbank until it ends."""

    def __init__(
        self,
        traits: ByModel[Traits],
        silero: Silero,
        served: Served,
        clock: Callable[[], float] = time.monotonic,
        end_of_turn: EndOfTurn | None = None,
        tally: Tally | None = None,
    ) -> None:
        """Instances of the stage share a `tally`, and so one limit."""
        self._end_of_turn, self._tally = end_of_turn, tally or Tally()
        self._detectors = Streams[_Stream](clock=clock)  # they take no slot in the recognizer
        self._traits, self._silero, self._served, self._clock = traits, silero, served, clock
        self._streams = Streams[_Stream](clock=clock)
        self._elsewhere = 0  # the other instances' streams
        self._hotwords: OrderedDict[str, tuple[Hotword, ...]] = OrderedDict()
        self._models = [
            msgspec.structs.replace(info, streaming=own.chunks is not None)
            for info in served.models
            for own in [traits.get(info.name, traits[None])]
        ]

    @property
    def open_streams(self) -> int:
        return len(self._streams)

    def process(self, chunks: Sequence[Chunk]) -> list[Segments]:
        self._streams.expire()
        self._detectors.expire()
        self._elsewhere = sum(self._tally.others(_STREAMS))
        answers = [self._answer(chunk) for chunk in chunks]
        self._tally.set(_STREAMS, len(self._streams))
        self._tally.set(_DETECTORS, len(self._detectors))
        return answers

    def _answer(self, chunk: Chunk) -> Segments:
        streams = self._detectors if chunk.parameters.get("detect") is True else self._streams
        try:
            return self._segment(chunk, streams)
        except Exception as error:
            message = explain(error)
            streams.fail(chunk.stream, message)
            return Segments(Envelope(chunk.stream, chunk.start, chunk.end, error=message))
        finally:
            if chunk.end:
                streams.remove(chunk.stream)

    def _segment(self, chunk: Chunk, streams: Streams[_Stream]) -> Segments:
        parameters = dict(chunk.parameters)
        flags = RequestFlags.take(parameters)
        if chunk.start:
            streams.remove(chunk.stream)
            if chunk.error:
                raise chunk.error
            if chunk.stream is not None and not (flags.probe and chunk.end):
                self._check_room(streams)
            streams.add(chunk.stream, self._open(chunk, parameters))
        stream = streams.get(chunk.stream)
        _check_audio(chunk)
        close: Reason | None = "end" if chunk.end else "finalize" if flags.finalize else None
        flags = msgspec.structs.replace(flags, discard=flags.discard and chunk.end)
        spans = self._push(stream, chunk, flags, close)
        if isinstance(spans, Segments):
            return spans
        pieces = (
            [] if streams is self._detectors else [self._piece(stream, *each) for each in spans]
        )
        stream.finalizes |= flags.finalize
        to_final = self._samples_to_final(stream) if stream.options.vad else None
        result = StepResult(
            events=list(map(to_wire, _notices(stream))),
            resume=stream.segmenter.resume,
            next_samples=self._next_samples(stream, flags.detect, to_final),
            unhurried_samples=to_final or 0,
            silence_step=stream.segmenter.silence_step,
            streams=self._elsewhere + len(self._streams) - chunk.end,
            **(self._start_fields(stream) if chunk.start else {}),
        )
        options = self._served.without_unsupported(stream.options) if chunk.start else None
        envelope = Envelope(chunk.stream, chunk.start, chunk.end, options)
        return Segments(envelope, pieces, flags, stream.segmenter.received, self._clock(), result)

    def _push(
        self, stream: _Stream, chunk: Chunk, flags: RequestFlags, close: Reason | None
    ) -> _Spans | Segments:
        """What the audio brought, or the answer to give while the turn model is still at it."""
        segmenter, turns = stream.segmenter, stream.turns
        envelope = Envelope(chunk.stream, chunk.start, chunk.end)
        if flags.discard:
            is_busy = turns and turns.credit
            return Segments(envelope, flags=flags, sent_at=self._clock()) if is_busy else []
        is_poll = not (len(chunk.samples) or close or flags.skip)
        if is_poll and turns and turns.credit and stream.meanwhile:
            return msgspec.structs.replace(stream.meanwhile, flags=flags, sent_at=self._clock())
        earlier = (turns and turns.take()) or []
        if flags.skip:
            segmenter.skip(flags.skip)
        if is_poll or chunk.start or chunk.end or earlier or not (turns and flags.polls):
            return earlier + segmenter.push(chunk.samples, close)
        resume, received = segmenter.resume, segmenter.received
        # The request's tensor is Triton's, and is gone with the answer.
        turns.begin(partial(segmenter.push, chunk.samples.copy(), close), flags.background)
        if not (credit := turns.credit):
            return turns.take() or []
        stream.finalizes |= flags.finalize
        streams = self._elsewhere + len(self._streams)
        result = StepResult(resume=resume, credit=credit, streams=streams)
        stream.meanwhile = Segments(envelope, [], flags, received, self._clock(), result)
        return stream.meanwhile

    def _start_fields(self, stream: _Stream) -> dict[str, Any]:
        options = stream.options
        model = self._served.by_name[str(options.model)]
        final = self._served.final_model if model is self._served.model else None
        node = NodeInfo(
            model=model.name,
            final_model=final.name if final else None,
            final_unsupported=final.unsupported(options) if final else [],
            max_streams=self._served.max_streams,
            chunked=stream.traits.chunks is not None,
            version=VERSION,
            expiry_seconds=IDLE_SECONDS,
            lead_in_seconds=LEAD_IN / SAMPLE_RATE,
            models=self._models,
        )
        echoed = (
            msgspec.structs.replace(options, hotwords=()) if options.hotwords_digest else options
        )
        settings = echoed.as_dict(Scope.EVERYWHERE)
        return {"settings": settings, "unsupported": model.unsupported(options), "node": node}

    def _check_room(self, streams: Streams[_Stream]) -> None:
        name, most = _STREAMS if streams is self._streams else _DETECTORS, self._served.max_streams
        if not self._tally.set(name, len(streams) + 1, most):
            raise TritoneError("overloaded", f"the node is at its limit of {most} streams")

    def _open(self, chunk: Chunk, parameters: dict[str, object]) -> _Stream:
        is_recording = chunk.stream is None
        given = (RECORDING if is_recording else LIVE).changed(parameters, Scope.TRITON)
        options = self._served.settle(self._with_hotwords(given))
        traits = part_for(options, self._traits)
        cuts_at_pauses = options.vad and not options.one_segment
        longest = to_samples(traits.longest_segment_seconds)
        if cuts_at_pauses:
            longest = min(longest, to_samples(LONGEST_SEGMENT_SECONDS))
        elif not is_recording:
            longest = min(longest, to_samples(_LONGEST_LIVE_SECONDS))
        elif len(chunk.samples) <= longest:
            longest *= 2  # it fits, so no pause need be looked for as it nears the limit
        turns = None
        if self._end_of_turn and options.turn_detection == "model":
            turns = TurnThread[_Spans](self._end_of_turn)
        segmenter = Segmenter(
            Vad(self._silero),
            endpoint=to_samples(options.endpoint_ms / 1000) if cuts_at_pauses else None,
            longest=longest,
            resume=options.resume,
            pauses=Pauses(
                closes_early=traits.chunks is None,  # a streaming model must hear the pause at once
                eager=options.eager_ms and to_samples(options.eager_ms / 1000),
                end_of_turn=turns,
            ),
        )
        return _Stream(options, traits, segmenter, FrameStream(traits.filterbank), turns=turns)

    def _with_hotwords(self, options: Options) -> Options:
        """A second pass sends a long list once, and from then on only its digest."""
        if not (key := options.hotwords_digest):
            return options
        if options.hotwords and digest(options.hotwords) == key:
            self._hotwords[key] = options.hotwords
        if key not in self._hotwords:
            raise TritoneError("expired", "the node does not have these hotwords")
        self._hotwords.move_to_end(key)
        if len(self._hotwords) > RECENT_LISTS:
            self._hotwords.popitem(last=False)
        return msgspec.structs.replace(options, hotwords=self._hotwords[key])

    def _piece(self, stream: _Stream, span: Span, audio: Samples) -> Piece:
        options, closing_frames = stream.options, None
        frames = (
            stream.frames.push(audio, bool(span.reason)).tobytes() if options.recognize else b""
        )
        is_likely = span.awaits == "endpoint" or (span.awaits == "finalize" and stream.finalizes)
        if (is_likely and self._speculates(stream)) or (span.is_eager and not stream.traits.chunks):
            closing_frames = copy(stream.frames).push(NO_SAMPLES, last=True).tobytes()
        return Piece(span, frames, closing_frames, audio.tobytes() if options.embed else b"")

    def _speculates(self, stream: _Stream) -> bool:
        """Whether a final is read ahead, while its endpoint is still being waited for."""
        return stream.options.partials and stream.traits.chunks is None

    def _next_samples(self, stream: _Stream, detects: bool, to_final: int | None) -> int:
        """How much audio the caller may gather before anything new could be said."""
        heard = stream.segmenter.open_samples
        if detects:
            return max(stream.segmenter.samples_to_onset or stream.segmenter.samples_to_endpoint, 1)
        if heard is None or not stream.options.partials:
            step = _SILENCE_STEP
        elif stream.traits.chunks:
            first, later = stream.traits.chunks
            step = first - heard if heard < first else later - (heard - first) % later
        else:
            step = _PARTIAL_STEP
        if to_final is not None:
            step = min(step, to_final)
        return max(step, WINDOW // 2)

    def _samples_to_final(self, stream: _Stream) -> int:
        """The least further audio after which a pause could bring a final, even ahead of time."""
        least = stream.segmenter.samples_to_endpoint
        if self._speculates(stream):
            return min(least, stream.segmenter.samples_to_lead_out(stream.finalizes) or least)
        return least


def _notices(stream: _Stream) -> Iterator[Notice]:
    for kind, sample in stream.segmenter.take_changes():
        if kind == "resumed":
            yield Resumed(0, stream.segmenter.resume.segment)
        elif stream.options.speech_events:
            event = SpeechStarted if kind == "started" else SpeechStopped
            yield event(0, round(sample / SAMPLE_RATE, 3))


def _check_audio(chunk: Chunk) -> None:
    if chunk.error:
        raise chunk.error
    peak = np.abs(chunk.samples).max(initial=0)
    if not np.isfinite(peak):
        raise TritoneError("invalid_argument", "the audio holds NaN or infinite samples")
    if peak > _LOUDEST_SAMPLE:
        raise TritoneError(
            "invalid_argument", f"samples must lie in [-1, 1], but one is {peak:.0f}"
        )


def cut_rows(wav: Samples, lengths: Sequence[int]) -> list[Samples]:
    """The valid samples of each row of a request."""
    if not all(0 <= length <= wav.shape[1] for length in lengths):
        raise TritoneError(
            "invalid_argument", f"WAV_LENS must be from 0 to {wav.shape[1]}, as WAV is"
        )
    if sum(lengths) > MAX_REQUEST_SECONDS * SAMPLE_RATE:
        raise TritoneError(
            "too_large",
            f"a request holds at most {MAX_REQUEST_SECONDS} s: send longer audio as a sequence",
        )
    return [row[:length] for row, length in zip(wav, lengths, strict=True)]
