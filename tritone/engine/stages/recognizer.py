"""The second stage: gives each request's frames to the scheduler, and answers with what is done."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tritone.engine.audio import NO_SAMPLES, SAMPLE_RATE, Frames, Samples, to_samples
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.span import Span
from tritone.engine.families.interface import Model, Step, Traits
from tritone.engine.runtime import Runtime
from tritone.engine.stages.embedding import SpeakerTrack
from tritone.engine.stages.jobs import Job, ModelStream
from tritone.engine.stages.messages import Hypotheses, Piece, Segments
from tritone.engine.stages.scheduler import Lane, Priority, Scheduler
from tritone.engine.stages.served import ByModel, part_for
from tritone.engine.stages.spelling import Spellings
from tritone.engine.stages.splitting import split_at_switches
from tritone.engine.stages.streams import Key, Streams, explain
from tritone.engine.types import Hypothesis
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.hotwords import is_long
from tritone_common.protocol.options import Options, Resume

_FIRST_WORD = to_samples(0.45)  # of speech; a partial of less would make a word of a syllable


class Loaded(NamedTuple):
    model: Model[Any]
    traits: Traits


@dataclass
class _Stream:
    options: Options
    traits: Traits
    lane: Lane
    resume: Resume
    speakers: SpeakerTrack | None
    open_piece: Piece | None = None  # the latest of the segment that is still open
    earlier: Samples = field(default_factory=lambda: NO_SAMPLES)  # of the latest segment
    shown: list[int] = field(default_factory=list)  # the tokens of the last partial

    def frames(self, data: bytes) -> Frames:
        return np.frombuffer(data, np.float32).reshape(-1, self.traits.filterbank.bins)


class Recognizer:
    """Holds each stream from its start to its end. Someone must run its scheduler's bulk work."""

    def __init__(
        self,
        models: ByModel[Loaded],
        runtime: Runtime,
        clock: Callable[[], float] = time.monotonic,
        speakers: ByModel[Callable[[], SpeakerTrack]] | None = None,
    ) -> None:
        self._models, self._clock, self._speakers = models, clock, speakers
        self._max_streams = runtime.max_streams
        self._streams = Streams(self._release, clock)
        self._spellings = Spellings()
        self.scheduler = Scheduler(runtime.max_batch_size, clock)

    def warm_up(self) -> None:
        noise = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE).astype(np.float32)
        for model, traits in self._models.values():
            frames = FrameStream(traits.filterbank).push(noise, last=True)
            state = model.open(Options())
            model.advance([Step(state, frames, last=True)])
            model.close(state)

    def process(self, messages: Sequence[Segments]) -> list[Hypotheses]:
        """Take at most one message of each stream."""
        self._streams.expire()
        began = self._clock()
        # Recordings have no key of their own, and live only for this call.
        keys: list[Key] = [
            f"\0{index}" if message.envelope.stream is None else message.envelope.stream
            for index, message in enumerate(messages)
        ]
        for key, message in zip(keys, messages, strict=True):
            try:
                self._submit(self._stream(key, message), message)
            except Exception as error:
                self._streams.fail(key, explain(error))
        delay = max(began - (message.sent_at or began) for message in messages)
        self.scheduler.run_live(delay, self._count_speakers)
        return [self._answer(key, each, began) for key, each in zip(keys, messages, strict=True)]

    def _stream(self, key: Key, message: Segments) -> _Stream:
        if options := message.envelope.opening():
            self._streams.remove(key)
            if len(self._streams) >= self._max_streams:
                raise TritoneError("overloaded", "the recognizer has no free slot")
            model, traits = part_for(options, self._models)
            spells = "hotwords" in traits.supported_options and is_long(options.hotwords)
            spelling = self._spellings.begin(model, options) if spells else None
            lane = Lane(ModelStream(model, options, traits.chunks is not None, spelling))
            if options.hotwords_digest and lane.stream.is_spelling:  # this caller asks again
                raise TritoneError("overloaded", "the hotwords are still being spelled")
            track = (
                part_for(options, self._speakers)() if self._speakers and options.embed else None
            )
            self._streams.add(key, _Stream(options, traits, lane, options.resume, track))
        return self._streams.get(key)

    def _submit(self, stream: _Stream, message: Segments) -> None:
        lane, resume = stream.lane, message.result.resume
        if message.flags.discard:
            self.scheduler.cancel(lane)
            return
        # The caller has moved its own resume point, and this job's may be long in coming.
        stream.resume = stream.resume.later(message.flags.skip)
        is_aside = lane.stream.is_costly and message.flags.polls
        is_live = not (message.flags.background or is_aside)
        steps = [self._step(stream, piece, is_live) for piece in message.pieces]
        job = Job(lane.stream, steps, [piece.span for piece in message.pieces], resume)
        if stream.speakers:
            job.finish = stream.speakers.take(message.pieces)
        priority = Priority.LIVE_FINAL if is_live else Priority.BULK
        self.scheduler.submit(lane, job, priority, is_last=message.envelope.end)
        # A streaming model's partials come with its chunks. Any other reads the segment again.
        wants_partial = stream.options.partials and not lane.stream.is_streaming
        spare = stream.traits.reads_ahead and stream.options.recognize and not wants_partial
        if (
            (piece := stream.open_piece)
            and (wants_partial or spare)
            and not message.flags.background
            and (lane.partial.speculative or _has_a_word(piece.span, stream.options))
        ):
            closing = piece.closing_frames if lane.partial.speculative else None
            frames = None if closing is None else stream.frames(closing)
            step = replace(
                _bare_step(stream, piece), partial=wants_partial, closing_frames=frames, spare=spare
            )
            partial = Job(lane.stream, [step], [replace(piece.span, is_eager=False)], resume)
            if is_aside:
                self.scheduler.defer_partial(lane, partial)
            else:
                self.scheduler.submit(lane, partial, Priority.LIVE_PARTIAL)

    def _step(self, stream: _Stream, piece: Piece, is_live: bool) -> Step[None]:
        frames, last = stream.frames(piece.frames), piece.span.reason is not None
        if not stream.open_piece:
            stream.earlier = np.frombuffer(piece.earlier, np.float32)
        stream.open_piece = None if last else piece
        step = replace(_bare_step(stream, piece), frames=frames, last=last)
        schedule = stream.lane.partial
        schedule.new_frames = 0 if last else schedule.new_frames + len(frames)
        schedule.speculative = piece.closing_frames is not None
        if piece.span.is_eager and is_live:  # it was promised, so it waits for no partial's turn
            schedule.new_frames, schedule.speculative = 0, False
            closing = None if piece.closing_frames is None else stream.frames(piece.closing_frames)
            return replace(step, partial=True, closing_frames=closing)
        partial = stream.options.partials and stream.lane.stream.is_streaming and not last
        return replace(step, partial=partial)

    def _count_speakers(self) -> int:
        return sum(bool(each.open_piece and each.options.partials) for each in self._streams)

    def _answer(self, key: Key, message: Segments, began: float) -> Hypotheses:
        try:
            stream = self._streams.get(key)
            segments, lane = _collect(stream), stream.lane
            unsettled = (message.received - stream.resume.sample) / SAMPLE_RATE
            streams = message.result.streams
            if (credit := message.result.credit).poll_after is None:  # or the features are busy
                credit = self.scheduler.credit(lane, message.flags.background, unsettled, streams)
            result = msgspec.structs.replace(
                message.result,
                resume=stream.resume,
                credit=credit,
                delay=round(began - message.sent_at, 4),
                pending=max(lane.pending_seconds, 0.001) if lane.jobs else 0,
                backlog=round(self.scheduler.backlog, 3) if lane.jobs else 0,
            )
            return Hypotheses(message.envelope, segments, result)
        except Exception as error:
            text = explain(error)
            self._streams.fail(key, text)
            return Hypotheses(msgspec.structs.replace(message.envelope, error=text))
        finally:
            if message.envelope.end:
                self._streams.remove(key)

    def _release(self, stream: _Stream) -> None:
        self.scheduler.cancel(stream.lane)
        stream.lane.stream.close()


def _bare_step(stream: _Stream, piece: Piece) -> Step[None]:
    span, no_frames = piece.span, stream.frames(b"")
    return Step(
        None,
        no_frames,
        False,
        speech=span.speech,
        earlier=stream.earlier,
        joins_next=span.joins_next,
    )


def _has_a_word(span: Span, options: Options) -> bool:
    return not options.vad or sum(each.length for each in span.speech) >= _FIRST_WORD


def _collect(stream: _Stream) -> list[tuple[Span, Hypothesis]]:
    """Take the stream's finished work, and move its resume point past it."""
    segments = []
    for job in stream.lane.finished():
        if job.error:
            raise job.error
        # Segments are numbered here, since a change of language makes two of one.
        number, language = stream.resume.segment, stream.resume.language
        for whole, answer in zip(job.spans, job.answers, strict=True):
            for span, hypothesis in split_at_switches(whole, answer) if answer else ():
                tokens = [token.id for token in hypothesis.tokens]
                if span.reason or span.is_eager or tokens != stream.shown:
                    segments.append((replace(span, number=number), hypothesis))
                stream.shown = [] if span.reason else tokens
                if span.reason:
                    number, language = number + 1, hypothesis.last_certain_language or language
        stream.resume = msgspec.structs.replace(job.resume, segment=number, language=language)
    return segments
