"""The first stage: checks a request, finds its speech and turns that into frames."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from tritone.engine.audio import SAMPLE_RATE, Samples, to_samples
from tritone.engine.audio.earlier_speech import EarlierSpeech, cut
from tritone.engine.audio.end_of_turn import TurnModel
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.joiner import Joiner
from tritone.engine.audio.segmenter import LEAD_IN, Pauses, Segmenter
from tritone.engine.audio.span import Reason
from tritone.engine.audio.vad import Silero, Vad
from tritone.engine.families.interface import Traits
from tritone.engine.stages.feature_stream import FeatureStream, Spans
from tritone.engine.stages.messages import Envelope, Segments, with_ticket
from tritone.engine.stages.requests import Chunk, check_audio
from tritone.engine.stages.served import FINAL_MODEL, ByModel, Served, part_for
from tritone.engine.stages.streams import IDLE_SECONDS, Streams, explain
from tritone.engine.stages.turn_thread import TurnThread
from tritone.engine.text.spoken_hotwords import unspellable
from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import to_wire
from tritone_common.protocol.node_protocol import NodeInfo, RequestFlags, StepResult
from tritone_common.protocol.options import CLIP, LIVE, Options, Resume, Scope

LONGEST_SEGMENT_SECONDS = 30  # with voice activity on, so that any family can be the second pass

_LONGEST_LIVE_SECONDS = 110  # without voice activity; it must fit a request of the second pass
_STREAMS, _DETECTORS = "streams", "detectors"


class Features:
    """Admits streams, and holds each one's VAD, segmenter and filterbank until it ends."""

    def __init__(
        self,
        traits: ByModel[Traits],
        silero: Silero,
        served: Served,
        clock: Callable[[], float] = time.monotonic,
        end_of_turn: TurnModel | None = None,
        counter: SharedCounter | None = None,
    ) -> None:
        """Instances of the stage share a `counter`, and so one limit."""
        self._end_of_turn, self._counter = end_of_turn, counter or SharedCounter()
        self._detectors = Streams[FeatureStream](clock=clock)  # they take no slot in the recognizer
        self._traits, self._silero, self._served, self._clock = traits, silero, served, clock
        self._streams = Streams[FeatureStream](clock=clock)
        self._elsewhere = 0  # the other instances' streams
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
        self._elsewhere = sum(self._counter.others(_STREAMS))
        answers = [self._answer(chunk) for chunk in chunks]
        self._counter.set(_STREAMS, len(self._streams))
        self._counter.set(_DETECTORS, len(self._detectors))
        return answers

    def _answer(self, chunk: Chunk) -> Segments:
        streams = self._detectors if chunk.parameters.get("detect") is True else self._streams
        try:
            parameters = dict(chunk.parameters)
            flags = RequestFlags.take(parameters)
            answer = self._segment(chunk, parameters, flags, streams)
            return with_ticket(answer, flags.ticket or msgspec.UNSET)
        except Exception as error:
            message = explain(error)
            streams.fail(chunk.stream, message)
            return Segments(Envelope(chunk.stream, chunk.start, chunk.end, error=message))
        finally:
            if chunk.end:
                streams.remove(chunk.stream)

    def _segment(
        self,
        chunk: Chunk,
        parameters: dict[str, object],
        flags: RequestFlags,
        streams: Streams[FeatureStream],
    ) -> Segments:
        if chunk.start:
            streams.remove(chunk.stream)
            if chunk.error:
                raise chunk.error
            if chunk.stream is not None and not (flags.probe and chunk.end):
                self._check_room(streams)
            opened, chunk = self._open(chunk, parameters, flags)
            streams.add(chunk.stream, opened)
        stream = streams.get(chunk.stream)
        check_audio(chunk)
        close: Reason | None = "end" if chunk.end else "finalize" if flags.finalize else None
        flags = msgspec.structs.replace(flags, discard=flags.discard and chunk.end)
        spans = self._push(stream, chunk, flags, close)
        if isinstance(spans, Segments):
            return spans
        pieces = [] if streams is self._detectors else [stream.piece(*each) for each in spans]
        stream.finalizes |= flags.finalize
        to_final = stream.samples_to_final() if stream.options.vad else None
        result = StepResult(
            events=list(map(to_wire, stream.notices())),
            resume=stream.resume,
            next_samples=stream.next_samples(flags.detect, to_final),
            silence_step=stream.segmenter.silence_step,
            streams=self._elsewhere + len(self._streams) - chunk.end,
            **(self._start_fields(stream) if chunk.start and chunk.stream is not None else {}),
        )
        options = self._served.without_unsupported(stream.options) if chunk.start else None
        envelope = Envelope(
            chunk.stream, chunk.start, chunk.end, options, wants_transcript=not flags.polls
        )
        return Segments(envelope, pieces, flags, stream.segmenter.received, self._clock(), result)

    def _push(
        self, stream: FeatureStream, chunk: Chunk, flags: RequestFlags, close: Reason | None
    ) -> Spans | Segments:
        """What the audio brought, or the answer to give while the turn model is still at it."""
        segmenter, turns = stream.segmenter, stream.turns
        envelope = Envelope(chunk.stream, chunk.start, chunk.end)
        if flags.discard:
            is_busy = turns and turns.credit
            return Segments(envelope, flags=flags, sent_at=self._clock()) if is_busy else []
        is_poll = not (len(chunk.samples) or close or flags.skip)
        if is_poll and turns and turns.credit and stream.meanwhile:
            return msgspec.structs.replace(stream.meanwhile, flags=flags, sent_at=self._clock())
        if chunk.start and stream.options.turns:
            return self._given_turns(stream, chunk.samples)
        taken = (turns and turns.take()) or []
        if flags.skip:
            segmenter.skip(flags.skip)
        if is_poll or chunk.start or chunk.end or taken or not (turns and flags.polls):
            return taken + segmenter.push(chunk.samples, close)
        resume, received = stream.resume, segmenter.received
        # The request's tensor is Triton's, and is gone with the answer.
        turns.begin(partial(segmenter.push, chunk.samples.copy(), close), flags.background)
        if not (credit := turns.credit):
            return turns.take() or []
        stream.finalizes |= flags.finalize
        streams = self._elsewhere + len(self._streams)
        result = StepResult(resume=resume, credit=credit, streams=streams)
        stream.meanwhile = Segments(envelope, [], flags, received, self._clock(), result)
        return stream.meanwhile

    def _given_turns(self, stream: FeatureStream, samples: Samples) -> Spans:
        """Those that a first pass has found and joined."""
        ranges, spans = stream.options.turns, []
        for number, ((first, _), own) in enumerate(zip(ranges, cut(samples, ranges), strict=True)):
            longest = 2 * to_samples(stream.traits.longest_segment_seconds)
            spans += Segmenter(Vad(self._silero), None, longest, Resume(first, number)).push(
                own, "end"
            )
        return Joiner().take(spans, None) if _joins_turns(stream.options, stream.traits) else spans

    def _start_fields(self, stream: FeatureStream) -> dict[str, Any]:
        options = stream.options
        model = self._served.by_name[str(options.model)]
        final = self._served.final_model if model is self._served.model else None
        node = NodeInfo(
            model=model.name,
            final_model=final.name if final else None,
            final_unsupported=final.unsupported(options) if final else [],
            max_streams=self._served.max_streams,
            expiry_seconds=IDLE_SECONDS,
            lead_in_seconds=LEAD_IN / SAMPLE_RATE,
            models=self._models,
        )
        settings = options.as_dict(Scope.EVERYWHERE)
        fields = {"settings": settings, "unsupported": model.unsupported(options), "node": node}
        lacks = (self._traits.get(FINAL_MODEL, stream.traits) if final else stream.traits).lacks
        if phrases := unspellable(options.hotwords, lacks, options.spoken_language):
            fields["unspellable_hotwords"] = phrases
        return fields

    def _check_room(self, streams: Streams[FeatureStream]) -> None:
        name, most = _STREAMS if streams is self._streams else _DETECTORS, self._served.max_streams
        if not self._counter.set(name, len(streams) + 1, most):
            raise TritoneError("overloaded", f"the node is at its limit of {most} streams")

    def _open(
        self, chunk: Chunk, parameters: dict[str, object], flags: RequestFlags
    ) -> tuple[FeatureStream, Chunk]:
        """Also returns the chunk without the earlier speech that may stand before its audio."""
        is_clip = chunk.stream is None
        options = self._served.settle((CLIP if is_clip else LIVE).changed(parameters, Scope.TRITON))
        traits = part_for(options, self._traits)
        check_audio(chunk)
        earlier = EarlierSpeech.given(
            options.resume.earlier if flags.earlier else (), chunk.samples
        )
        chunk = replace(chunk, samples=chunk.samples[len(earlier.samples) :])
        is_read_whole = traits.chunks is None or self._served.final_model
        cuts_at_pauses = options.vad and not options.one_segment
        longest = to_samples(traits.longest_segment_seconds)
        if cuts_at_pauses:
            longest = min(longest, to_samples(LONGEST_SEGMENT_SECONDS))
        elif not is_clip:
            longest = min(longest, to_samples(_LONGEST_LIVE_SECONDS))
        elif len(chunk.samples) <= longest:
            longest *= 2  # it fits, so no pause need be looked for as it nears the limit
        turns = None
        if self._end_of_turn and options.turn_detection == "model":
            turns = TurnThread[Spans](self._end_of_turn, options.turn_threshold)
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
            joiner=Joiner() if cuts_at_pauses and _joins_turns(options, traits) else None,
        )
        kept = earlier if options.vad and is_read_whole else None
        frames = FrameStream(traits.filterbank)
        return FeatureStream(options, traits, segmenter, frames, kept, turns=turns), chunk


def _joins_turns(options: Options, traits: Traits) -> bool:
    """A first pass that reads nothing joins them for the second. A translation has no times."""
    is_awaited = options.partials or options.eager_ms or options.task == "translate"
    return options.recording and not is_awaited and (traits.joins_turns or not options.recognize)
