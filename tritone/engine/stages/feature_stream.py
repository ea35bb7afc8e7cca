"""What the features stage holds for one stream."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import msgspec

from tritone.engine.audio import FRAME_SHIFT, NO_SAMPLES, SAMPLE_RATE, Samples, to_samples
from tritone.engine.audio.earlier_speech import EarlierSpeech
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.segmenter import LEAD_OUT, Segmenter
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
_SHORT_PAUSE = 6 * WINDOW  # most gaps between words are shorter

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
    _read_until: int | None = None  # the end of the speech that was last read in a short pause

    @property
    def resume(self) -> Resume:
        ranges = self.earlier.ranges if self.earlier else ()
        return msgspec.structs.replace(self.segmenter.resume, earlier=ranges)

    def piece(self, span: Span, audio: Samples) -> Piece:
        options = self.options
        frames = self.frames.push(audio, bool(span.reason)).tobytes() if options.recognize else b""
        closing_frames = self._closing_frames(span)
        earlier = b""
        if self.earlier:
            span = replace(span, earlier=self.earlier.ranges)
            if options.recognize and not (self.traits.chunks or self.earlier.is_in_segment):
                earlier = self.earlier.samples.tobytes()
            self.earlier.add(span, audio)
        embedded = audio.tobytes() if options.embed else b""
        return Piece(span, frames, closing_frames, embedded, earlier)

    def _closing_frames(self, span: Span) -> bytes | None:
        """What to add to the open segment's frames, if its final is to be read ahead now."""
        is_likely = span.awaits == "endpoint" or (span.awaits == "finalize" and self.finalizes)
        if (is_likely and self._speculates) or (span.is_eager and not self.traits.chunks):
            rest = NO_SAMPLES
        elif span.speech_stop != self._read_until and self._has_its_margin(span):
            rest, self._read_until = self.segmenter.held_back, span.speech_stop
        else:
            return None
        return copy(self.frames).push(rest, last=True).tobytes()

    def _has_its_margin(self, span: Span) -> bool:
        """Whether a short pause already holds all the silence that the model reads of it."""
        margins, pause = self.traits.margins, self.segmenter.pause
        if span.reason or not (margins and span.speech and self._speculates_early):
            return False
        _, after = margins(span.speech, bool(self.earlier and len(self.earlier.samples)))
        return after * FRAME_SHIFT < _SHORT_PAUSE <= pause < LEAD_OUT

    @property
    def _speculates_early(self) -> bool:
        """Streams that finalize, or ask for eager finals, have their own moment for that."""
        has_own_moment = self.finalizes or self.options.eager_ms
        return bool(self.traits.margins) and self._speculates and not has_own_moment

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
        if self._speculates_early and 0 < self.segmenter.pause < _SHORT_PAUSE:
            least = min(least, _SHORT_PAUSE - self.segmenter.pause)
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
