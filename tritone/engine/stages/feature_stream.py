"""What the features stage holds for one stream."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import msgspec

from tritone.engine.audio import NO_SAMPLES, SAMPLE_RATE, Samples, to_samples
from tritone.engine.audio.earlier_speech import EarlierSpeech
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.segmenter import Segmenter
from tritone.engine.audio.span import Span
from tritone.engine.audio.vad import WINDOW
from tritone.engine.families.interface import Traits
from tritone.engine.stages.messages import Piece, Segments
from tritone.engine.stages.turn_thread import TurnThread
from tritone_common.protocol.events import Resumed, SpeechStarted, SpeechStopped
from tritone_common.protocol.node_protocol import Notice
from tritone_common.protocol.options import Options, Resume

_PARTIAL_STEP = to_samples(0.4)
_SILENCE_STEP = to_samples(0.5)

Spans = list[tuple[Span, Samples]]


@dataclass
class FeatureStream:
    options: Options
    traits: Traits
    segmenter: Segmenter
    frames: FrameStream
    earlier: EarlierSpeech | None  # unless nothing would read it
    finalizes: bool = False  # it has, so it will probably end its next turn that way too
    turns: TurnThread[Spans] | None = None
    meanwhile: Segments | None = None  # the answer while that is at work

    @property
    def resume(self) -> Resume:
        ranges = self.earlier.ranges if self.earlier else ()
        return msgspec.structs.replace(self.segmenter.resume, earlier=ranges)

    def piece(self, span: Span, audio: Samples) -> Piece:
        options, closing_frames = self.options, None
        frames = self.frames.push(audio, bool(span.reason)).tobytes() if options.recognize else b""
        is_likely = span.awaits == "endpoint" or (span.awaits == "finalize" and self.finalizes)
        if (is_likely and self._speculates) or (span.is_eager and not self.traits.chunks):
            closing_frames = copy(self.frames).push(NO_SAMPLES, last=True).tobytes()
        earlier = b""
        if self.earlier:
            span = replace(span, earlier=self.earlier.ranges)
            if options.recognize and not (self.traits.chunks or self.earlier.is_in_segment):
                earlier = self.earlier.samples.tobytes()
            self.earlier.add(span, audio)
        embedded = audio.tobytes() if options.embed else b""
        return Piece(span, frames, closing_frames, embedded, earlier)

    @property
    def _speculates(self) -> bool:
        """Whether a final is read ahead, while its endpoint is still being waited for."""
        return self.options.partials and self.traits.chunks is None

    def next_samples(self, detects: bool, to_final: int | None) -> int:
        """How much audio the caller may gather before anything new could be said."""
        heard = self.segmenter.open_samples
        if detects:
            return max(self.segmenter.samples_to_onset or self.segmenter.samples_to_endpoint, 1)
        if heard is None or not self.options.partials:
            step = _SILENCE_STEP
        elif self.traits.chunks:
            first, later = self.traits.chunks
            step = first - heard if heard < first else later - (heard - first) % later
        else:
            step = _PARTIAL_STEP
        if to_final is not None:
            step = min(step, to_final)
        return max(step, WINDOW // 2)

    def samples_to_final(self) -> int:
        """The least further audio after which a pause could bring a final, even ahead of time."""
        least = self.segmenter.samples_to_endpoint
        if self._speculates:
            return min(least, self.segmenter.samples_to_lead_out(self.finalizes) or least)
        return least

    def notices(self) -> Iterator[Notice]:
        for kind, sample in self.segmenter.take_changes():
            if kind == "resumed":
                yield Resumed(0, self.segmenter.resume.segment)
            elif self.options.speech_events:
                event = SpeechStarted if kind == "started" else SpeechStopped
                yield event(0, round(sample / SAMPLE_RATE, 3))
