"""The second stage: gives each request's frames to the scheduler, and answers with what is done."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tritone.engine.audio import FRAME_RATE, NO_SAMPLES, SAMPLE_RATE, Frames, Samples, to_samples
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.span import Span
from tritone.engine.audio.stretches import spoken_samples
from tritone.engine.families.interface import Model, Step, Traits
from tritone.engine.runtime import Runtime
from tritone.engine.stages.embedding import SpeakerTrack
from tritone.engine.stages.hotword_lists import HotwordLists
from tritone.engine.stages.jobs import Job, ModelStream
from tritone.engine.stages.messages import Envelope, Hypotheses, Piece, Segments
from tritone.engine.stages.scheduler import Lane, Priority, Scheduler
from tritone.engine.stages.served import ByModel, part_for
from tritone.engine.stages.splitting import split_at_switches
from tritone.engine.stages.streams import Streams, explain
from tritone.engine.types import Hypothesis
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.hotwords import is_long
from tritone_common.protocol.node_protocol import Credit, StepResult
from tritone_common.protocol.options import Options, Resume

_FIRST_WORD = to_samples(0.45)  # of speech; a partial of less would make a word of a syllable
_MOST_WAITING_CLIPS = 1024  # of files; each holds its frames, and one of Triton's sequences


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


@dataclass
class _Clip:
    stream: _Stream
    priority: Priority
    answer: Hypotheses  # so far


class Recognizer:
    """Holds each stream and clip from its start to its end. Someone must run the job queues."""

    def __init__(
        self,
        models: ByModel[Loaded],
        runtime: Runtime,
        clock: Callable[[], float] = time.monotonic,
        speakers: ByModel[Callable[[], SpeakerTrack]] | None = None,
    ) -> None:
        """Of the runtime's `max_streams`, a batch is kept for clips."""
        self._models, self._clock, self._speakers = models, clock, speakers
        self._max_streams = runtime.max_streams - runtime.max_batch_size
        self._streams = Streams(self._release, clock)
        self._clips = Streams[_Clip](lambda clip: self._release(clip.stream), clock)
        self._hotwords = HotwordLists()
        self.scheduler = Scheduler(runtime.max_batch_size, clock)

    def warm_up(self) -> None:
        noise = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE).astype(np.float32)
        for model, traits in self._models.values():
            frames = FrameStream(traits.filterbank).push(noise, last=True)
            state = model.open(Options())
            model.advance([Step(state, frames, last=True)])
            model.close(state)

    def process(self, messages: Sequence[Segments]) -> list[Hypotheses]:
        """Take at most one message of each stream or clip."""
        self._streams.expire()
        self._clips.expire()
        began = self._clock()
        for message in messages:
            try:
                if message.clip:
                    self._advance_clip(message.clip, message)
                else:
                    self._submit(self._stream(message), message)
            except Exception as error:
                self._fail(message, error)
        delay = max((began - m.sent_at for m in messages if m.sent_at and not m.clip), default=0)
        self.scheduler.run_live(delay, self._count_active)
        return [self._answer(message, began) for message in messages]

    def _stream(self, message: Segments) -> _Stream:
        key = message.envelope.stream
        if options := message.envelope.opening():
            self._streams.remove(key)
            if len(self._streams) >= self._max_streams:
                raise TritoneError("overloaded", "the recognizer has no free slot")
            self._streams.add(key, self._open(options))
        return self._streams.get(key)

    def _open(self, options: Options) -> _Stream:
        model, traits = part_for(options, self._models)
        is_slow = "hotwords" in traits.supported_options and is_long(options.hotwords)
        hotwords = self._hotwords.begin(model, options) if is_slow else None
        lane = Lane(ModelStream(model, options, traits.chunks is not None, hotwords))
        track = part_for(options, self._speakers)() if self._speakers and options.embed else None
        return _Stream(options, traits, lane, options.resume, track)

    def _advance_clip(self, asking: Envelope, message: Segments) -> None:
        if options := message.envelope.opening():
            self._clips.remove(asking.stream)
            is_bulk = message.flags.background or options.is_costly
            if is_bulk and len(self._clips) >= _MOST_WAITING_CLIPS:
                raise TritoneError("overloaded", "too many recordings wait for the recognizer")
            stream = self._open(options)
            job = self._job(stream, message, is_live=False)
            is_sliced = stream.traits.chunks or not job.steps  # silence leaves nothing to do
            stream.lane.held += job.slices(FRAME_RATE) if is_sliced else [job]
            priority = Priority.BULK if is_bulk else Priority.SECOND_PASS
            answer = Hypotheses(message.envelope, result=message.result)
            self._clips.add(asking.stream, _Clip(stream, priority, answer))
        clip = self._clips.get(asking.stream)
        if not asking.end:
            self.scheduler.advance_clip(clip.stream.lane, clip.priority)

    def _job(self, stream: _Stream, message: Segments, is_live: bool) -> Job:
        steps = [self._step(stream, piece, is_live) for piece in message.pieces]
        spans = [piece.span for piece in message.pieces]
        job = Job(stream.lane.stream, steps, spans, message.result.resume)
        if stream.speakers:
            job.finish = stream.speakers.take(message.pieces)
        return job

    def _submit(self, stream: _Stream, message: Segments) -> None:
        lane, resume = stream.lane, message.result.resume
        if message.flags.discard:
            self.scheduler.cancel(lane)
            return
        # The caller has moved its own resume point, and this job's may be long in coming.
        stream.resume = stream.resume.later(message.flags.skip)
        is_aside = lane.stream.is_costly and message.flags.polls
        is_live = not (message.flags.background or is_aside)
        job = self._job(stream, message, is_live)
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

    def _count_active(self) -> int:
        return sum(bool(each.open_piece and each.options.partials) for each in self._streams)

    def _answer(self, message: Segments, began: float) -> Hypotheses:
        asking = message.clip or message.envelope
        try:
            if message.clip:
                return self._answer_clip(self._clips.get(asking.stream))
            return self._answer_stream(self._streams.get(asking.stream), message, began)
        except Exception as error:
            failure = self._fail(message, error)
            return Hypotheses(msgspec.structs.replace(message.envelope, error=failure))
        finally:
            if asking.end:
                (self._clips if message.clip else self._streams).remove(asking.stream)

    def _answer_stream(self, stream: _Stream, message: Segments, began: float) -> Hypotheses:
        segments, result = _collect(stream), message.result
        if (credit := result.credit).poll_after is None:  # or the features are busy
            unsettled = (message.received - stream.resume.sample) / SAMPLE_RATE
            is_ahead = message.flags.background
            credit = self.scheduler.credit(stream.lane, is_ahead, unsettled, result.streams)
        delay = round(began - message.sent_at, 4)
        result = msgspec.structs.replace(result, resume=stream.resume, credit=credit, delay=delay)
        return Hypotheses(message.envelope, segments, result)

    def _answer_clip(self, clip: _Clip) -> Hypotheses:
        clip.answer.segments.extend(_collect(clip.stream))
        wait = self.scheduler.clip_poll_after(clip.stream.lane, clip.priority)
        if wait is None:
            return clip.answer
        return Hypotheses(Envelope(None), result=StepResult(credit=Credit(0, wait)))

    def _fail(self, message: Segments, error: Exception) -> str:
        key, text = (message.clip or message.envelope).stream, explain(error)
        (self._clips if message.clip else self._streams).fail(key, text)
        return text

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
    return not options.vad or spoken_samples(span.speech) >= _FIRST_WORD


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
