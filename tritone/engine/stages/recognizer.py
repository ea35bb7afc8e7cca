"""The second stage: advances every stream of a batch with one call to the model."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from tritone.engine.audio import SAMPLE_RATE, Frames
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.segmenter import Span
from tritone.engine.families.interface import Model, Step, Traits
from tritone.engine.runtime import Runtime
from tritone.engine.stages.background import Answers, Background, Job, run_together
from tritone.engine.stages.messages import Hypotheses, Segments
from tritone.engine.stages.pacing import Pace, Pacer
from tritone.engine.stages.splitting import split_at_switches
from tritone.engine.stages.streams import Key, Streams, explain
from tritone.engine.types import Hypothesis
from tritone_common.errors import TritoneError
from tritone_common.options import Options, Resume

_MOST_PENDING_SECONDS = 600  # beyond this a background request waits like any other


@dataclass
class _Work:
    """One request's segments, and the model's answers to them."""

    spans: list[Span]
    resume: Resume
    answers: Answers = field(default_factory=Answers)


@dataclass
class _Stream:
    options: Options
    state: Any
    resume: Resume
    work: deque[_Work] = field(default_factory=deque)
    open_span: Span | None = None
    pace: Pace = field(default_factory=Pace)
    shown: list[int] = field(default_factory=list)  # the tokens of the last partial

    @property
    def pending_seconds(self) -> float:
        """Above 0 while any work is left, so that a caller knows when it can go on unhindered."""
        closed = (span for work in self.work for span in work.spans if span.reason)
        return max(sum(span.stop - span.first for span in closed), len(self.work)) / SAMPLE_RATE


class Recognizer:
    def __init__(
        self,
        model: Model[Any],
        traits: Traits,
        runtime: Runtime,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._model, self._traits, self._clock = model, traits, clock
        self._max_streams = runtime.max_streams
        self._streams = Streams(self._release, clock)
        self._pacer = Pacer()
        # A streaming model's cost is bounded by the request, and its partials come for free.
        self._rereads = traits.chunks is None
        self._background = Background(model, runtime.max_batch_size)

    def warm_up(self) -> None:
        noise = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE).astype(np.float32)
        frames = FrameStream(self._traits.filterbank).push(noise, last=True)
        state = self._model.open(Options())
        self._model.advance([Step(state, frames, last=True)])
        self._model.close(state)

    def close(self) -> None:
        for stream in self._streams:
            self._release(stream)
        self._background.stop()

    def process(self, messages: Sequence[Segments]) -> list[Hypotheses]:
        """Take at most one message of each stream."""
        self._streams.expire()
        began = self._clock()
        # Recordings have no key of their own, and live only for this call.
        keys: list[Key] = [
            f"\0{index}" if message.envelope.stream is None else message.envelope.stream
            for index, message in enumerate(messages)
        ]
        jobs: list[Job] = []
        wanting_partials = []
        for key, message in zip(keys, messages, strict=True):
            try:
                stream = self._stream(key, message)
                jobs += self._schedule(stream, message)
                if stream.options.partials and stream.open_span and not message.background:
                    wanting_partials.append(stream)
            except Exception as error:
                self._streams.fail(key, explain(error))
        run_together(self._model, jobs)
        # A batch is answered as a whole, so partials would hold up its finals.
        if self._rereads and not any(step.last for steps, _ in jobs for step in steps):
            delay = max(began - (message.sent_at or began) for message in messages)
            self._add_partials(wanting_partials, delay)
        return [self._answer(key, each, began) for key, each in zip(keys, messages, strict=True)]

    def _stream(self, key: Key, message: Segments) -> _Stream:
        envelope = message.envelope
        if envelope.error:
            raise TritoneError.parse(envelope.error)
        if options := envelope.options:
            self._streams.remove(key)
            if len(self._streams) >= self._max_streams:
                raise TritoneError("overloaded", "the recognizer has no free slot")
            self._streams.add(key, _Stream(options, self._model.open(options), options.resume))
        return self._streams.get(key)

    def _schedule(self, stream: _Stream, message: Segments) -> list[Job]:
        """Queue the message's work, and return it if it is to be done at once."""
        if message.discard:
            self._cancel(stream)
            stream.open_span = None
            return []
        work = _Work([piece.span for piece in message.pieces], message.resume)
        job = self._steps(stream, message), work.answers
        may_wait = self._rereads and message.background and not message.envelope.end
        if may_wait and stream.work and not work.spans:  # a poll must not add to what it awaits
            stream.work[-1].resume = message.resume
            return []
        if may_wait and work.spans:
            self._background.expect_more()
        busy = not all(earlier.answers.done() for earlier in stream.work)
        must_queue = busy or any(span.reason for span in work.spans)
        if may_wait and must_queue and stream.pending_seconds < _MOST_PENDING_SECONDS:
            self._background.submit(job)
            stream.work.append(work)
            return []
        for earlier in stream.work:
            earlier.answers.result()
        stream.work.append(work)
        return [job]

    def _steps(self, stream: _Stream, message: Segments) -> list[Step[Any]]:
        steps = []
        for piece in message.pieces:
            frames = self._frames(piece.frames)
            last = piece.span.reason is not None
            partial = stream.options.partials and not self._rereads and not last
            steps.append(Step(stream.state, frames, last, partial, speech=piece.span.speech))
            stream.open_span = None if last else piece.span
            stream.pace.new_frames = 0 if last else stream.pace.new_frames + len(frames)
            stream.pace.closing_frames = (
                None if piece.closing_frames is None else self._frames(piece.closing_frames)
            )
        return steps

    def _frames(self, data: bytes) -> Frames:
        return np.frombuffer(data, np.float32).reshape(-1, self._traits.filterbank.bins)

    def _add_partials(self, streams: Sequence[_Stream], delay: float) -> None:
        began = self._clock()
        turns = self._pacer.choose([stream.pace for stream in streams], began, delay)
        if not turns:
            return
        jobs: list[Job] = []
        for stream in (streams[index] for index in turns):
            assert stream.open_span
            stream.work.append(_Work([stream.open_span], stream.work[-1].resume))
            closing_frames, stream.pace.closing_frames = stream.pace.closing_frames, None
            step = Step(
                stream.state,
                self._frames(b""),
                False,
                True,
                closing_frames,
                stream.open_span.speech,
            )
            jobs.append(([step], stream.work[-1].answers))
        run_together(self._model, jobs)
        speakers = sum(bool(each.open_span and each.options.partials) for each in self._streams)
        self._pacer.charge([streams[index].pace for index in turns], began, self._clock(), speakers)

    def _answer(self, key: Key, message: Segments, began: float) -> Hypotheses:
        try:
            stream = self._streams.get(key)
            segments = _collect(stream)
            status = {
                "resume": stream.resume,
                "pending": stream.pending_seconds,
                "backlog": round(self._background.seconds_left, 3),
                "delay": round(began - message.sent_at, 4),
            }
            return Hypotheses(message.envelope, segments, message.status | status)
        except Exception as error:
            text = explain(error)
            self._streams.fail(key, text)
            return Hypotheses(msgspec.structs.replace(message.envelope, error=text))
        finally:
            if message.envelope.end:
                self._streams.remove(key)

    def _cancel(self, stream: _Stream) -> None:
        while stream.work:
            stream.work.pop().answers.cancel()

    def _release(self, stream: _Stream) -> None:
        self._cancel(stream)
        self._model.close(stream.state)


def _collect(stream: _Stream) -> list[tuple[Span, Hypothesis]]:
    """Take the stream's finished work, and move its resume point past it."""
    segments = []
    while stream.work and stream.work[0].answers.done():
        work = stream.work.popleft()
        # Segments are numbered here, since a change of language makes two of one.
        number, language = stream.resume.segment, stream.resume.language
        for whole, answer in zip(work.spans, work.answers.result(), strict=True):
            for span, hypothesis in split_at_switches(whole, answer) if answer else ():
                tokens = [token.id for token in hypothesis.tokens]
                if span.reason or tokens != stream.shown:
                    segments.append((replace(span, number=number), hypothesis))
                stream.shown = [] if span.reason else tokens
                number += span.reason is not None
                if span.reason and tokens and not hypothesis.language_guessed:
                    language = hypothesis.language
        stream.resume = Resume(work.resume.sample, number, language)
    return segments
