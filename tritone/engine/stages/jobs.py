"""Runs several streams' work in one call to each model. A failure ends only its own stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from more_itertools import map_reduce

from tritone.engine.audio import Frames
from tritone.engine.audio.span import Span
from tritone.engine.families.interface import Model, Step
from tritone.engine.runtime.memory import StateLostError
from tritone.engine.stages.hotword_lists import HotwordList
from tritone.engine.types import Hypothesis
from tritone_common.protocol.options import Options, Resume


class ModelStream:
    """One stream's state in the model, and what it takes to build that state again."""

    def __init__(
        self,
        model: Model[Any],
        options: Options,
        is_streaming: bool,
        hotwords: HotwordList | None = None,
    ) -> None:
        self.model, self._options, self.is_streaming = model, options, is_streaming
        # A streaming model's search takes a chunk at a time, which is brief even with a wide beam.
        self.is_costly = options.is_costly and not is_streaming
        self._hotwords = hotwords
        # A clip takes none of the model's slots until its turn has come.
        self._state = None if hotwords or options.is_clip else model.open(options)
        self._open_frames: list[Frames] = []
        self._language = options.resume.language

    @property
    def awaits_hotwords(self) -> bool:
        return self._hotwords is not None and not self._hotwords.done.is_set()

    @property
    def state(self) -> Any:
        if self._state is None:
            if self._hotwords:
                self._hotwords.done.wait()
            self._state = self.model.open(self._options)
        return self._state

    def note(self, step: Step[Any], answer: Hypothesis | None) -> None:
        if step.last:
            self._open_frames = []
            self._language = (answer and answer.last_certain_language) or self._language
        elif len(step.frames):
            self._open_frames.append(step.frames)

    def rebuild(self) -> None:
        """A call that raised may have stopped anywhere. Segments start afresh, so this is exact."""
        self.close()
        resume = Resume(language=self._language)
        self._state = self.model.open(msgspec.structs.replace(self._options, resume=resume))
        if self._open_frames:
            self.model.advance([Step(self.state, np.concatenate(self._open_frames), last=False)])

    def close(self) -> None:
        if self._state is not None:
            self.model.close(self._state)


@dataclass(eq=False)
class Job:
    """One request's steps. It is run once, perhaps on another thread."""

    stream: ModelStream
    steps: Sequence[Step[None]]
    spans: Sequence[Span]  # one for each step
    resume: Resume  # no audio before it is needed once the job is done
    finish: Callable[[Span, Hypothesis], Hypothesis] = lambda span, hypothesis: hypothesis
    answers: list[Hypothesis | None] = field(default_factory=list)
    error: Exception | None = None
    done: bool = False

    @property
    def closed_spans(self) -> list[Span]:
        return [span for span in self.spans if span.reason]

    @property
    def readings(self) -> int:
        """Of closed segments. A window of joined turns is one."""
        return sum(not span.joins_next for span in self.closed_spans)

    def slices(self, frames: int) -> Iterator["Job"]:
        """The same work in jobs of at most so many frames, for a streaming model."""
        for step, span in zip(self.steps, self.spans, strict=True):
            *earlier, last = np.split(step.frames, range(frames, len(step.frames), frames))
            for part in earlier:
                unfinished = replace(step, frames=part, last=False, partial=False)
                yield replace(self, steps=[unfinished], spans=[replace(span, reason=None)])
            yield replace(self, steps=[replace(step, frames=last)], spans=[span])


def run_together(jobs: Sequence[Job]) -> None:
    for own in map_reduce(jobs, lambda job: id(job.stream.model)).values():
        _run(own[0].stream.model, own)


def _run(model: Model[Any], jobs: Sequence[Job]) -> None:
    try:
        _advance(model, jobs)
    except Exception as error:
        streams = dict.fromkeys(job.stream for job in jobs if job.steps)
        is_to_blame = len(streams) == 1 and not isinstance(error, StateLostError)
        for stream in streams:
            own = [job for job in jobs if job.stream is stream]
            failure = error if is_to_blame else _try_alone(model, stream, own)
            for job in own:
                job.error = failure
    for job in jobs:
        job.done = True


def _try_alone(model: Model[Any], stream: ModelStream, jobs: Sequence[Job]) -> Exception | None:
    try:
        stream.rebuild()
        _advance(model, jobs)
    except StateLostError:  # each time with batches half as large
        return _try_alone(model, stream, jobs)
    except Exception as error:
        return error
    return None


def _advance(model: Model[Any], jobs: Sequence[Job]) -> None:
    steps = [replace(step, state=job.stream.state) for job in jobs for step in job.steps]
    answers = iter(model.advance(steps) if steps else ())
    for job in jobs:
        own = zip(job.spans, islice(answers, len(job.steps)), strict=True)
        job.answers = [answer and job.finish(span, answer) for span, answer in own]
    for job in jobs:
        for step, answer in zip(job.steps, job.answers, strict=True):
            job.stream.note(step, answer)
