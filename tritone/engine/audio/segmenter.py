"""Cuts a stream into segments of speech.

Each decision is taken at the end of a window from the audio up to there, so the segments do not
depend on how the audio was split, and audio once handed on is never taken back.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tritone.engine.audio import NO_SAMPLES, Floats, Samples, to_samples
from tritone.engine.audio.checkpoint import Checkpoint
from tritone.engine.audio.end_of_turn import TURN_PAUSE, TURN_SAMPLES, EndOfTurn
from tritone.engine.audio.joiner import Joiner
from tritone.engine.audio.span import Reason, Span
from tritone.engine.audio.stretches import SPEECH_GOES_ON, find_stretches
from tritone.engine.audio.vad import SPEECH_BEGINS, WINDOW
from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.options import Resume

LEAD_IN = to_samples(0.4)  # kept before the speech
LEAD_OUT = to_samples(0.5)  # and after it

# If the pause is quiet, a `finalize` within it keeps only this much of it. So the final is the same
# wherever in the pause that comes, and can be read as soon as the pause has begun.
EARLY_LEAD_OUT = 2 * WINDOW
_QUIET = 0.003  # of the energy of the segment's loudest window

_ONSET_WINDOWS = 2

# As a segment runs out of room, ever shorter pauses end it: (room left, pause) in seconds.
_PAUSES_BY_ROOM = [(to_samples(a), to_samples(b)) for a, b in [(4, 0.06), (9, 0.25), (15, 0.6)]]
_LAST_RESORT_WINDOWS = 90


class Detector(Protocol):
    state: Floats  # all that it remembers; zeros start afresh

    def speech_probabilities(self, windows: Floats) -> list[float]: ...


class Change(NamedTuple):
    """Something that the detector has heard, at a sample of the stream."""

    kind: Literal["started", "stopped", "resumed"]
    sample: int


@dataclass(frozen=True)
class Pauses:
    """What happens in a pause before its endpoint."""

    closes_early: bool = False  # see EARLY_LEAD_OUT
    eager: int | None = None  # the samples after which the final is wanted ahead of time
    end_of_turn: EndOfTurn | None = None


@dataclass
class _Open:
    first: int
    speech_first: int
    speech_stop: int
    loudest: float = 0.0
    pause_is_quiet: bool = True
    is_eager: bool = False  # in this pause


class Segmenter:
    def __init__(
        self,
        detector: Detector,
        endpoint: int | None,
        longest: int,
        resume: Resume,
        pauses: Pauses = Pauses(),
        joiner: Joiner | None = None,
    ) -> None:
        """`endpoint` and `longest` are in samples. Without an endpoint, all audio is handed on."""
        self._detector, self._joiner = detector, joiner
        self._cuts_at_pauses = endpoint is not None
        self._endpoint = max(endpoint or 0, WINDOW)
        self._longest, self._pauses = longest, pauses
        self._eager = pauses.eager and -(-pauses.eager // WINDOW) * WINDOW
        self._lead_out = min(self._eager or LEAD_OUT, LEAD_OUT)
        self._speech_stop: int | None = None  # of the last segment, while its turn goes on
        self._changes: list[Change] = []
        self._number = resume.segment
        self._audio = NO_SAMPLES
        self._kept = resume.sample  # where _audio begins
        self._free = resume.sample  # the first sample that has not been handed on or let go
        self._judged = resume.sample
        self._onset = 0
        self._open: _Open | None = None
        self._probabilities: list[float] = []  # of the last windows, up to `_judged`
        self._energies: deque[float] = deque(maxlen=_LAST_RESORT_WINDOWS)
        self._foreknown: list[float] = []  # of the next windows, from the sequence before this one
        self.resume = resume  # from which another segmenter would cut the stream as this one does
        if resume.vad:
            self._restore(resume.vad)

    @property
    def received(self) -> int:
        return self._kept + len(self._audio)

    @property
    def open_samples(self) -> int | None:
        """How much of the open segment has been handed on."""
        return self._free - self._open.first if self._open else None

    @property
    def pause(self) -> int:
        """The samples without speech with which the open segment ends so far."""
        return self._judged - self._open.speech_stop if self._open else 0

    @property
    def held_back(self) -> Samples:
        """Of that pause, what has not been handed on."""
        return self._slice(self._free, self._judged)

    @property
    def _held(self) -> Span | None:
        return self._joiner.first_held if self._joiner else None

    @property
    def silence_step(self) -> int:
        """A window, if all that it remembers is digital silence, and else 0. See `skip`."""
        is_between_turns = self._cuts_at_pauses and not self._open and self._speech_stop is None
        if (
            not is_between_turns
            or self._held
            or self._foreknown
            or self._judged - self._free < LEAD_IN
        ):
            return 0
        remembered = any(self._probabilities) or self._detector.state.any() or self._audio.any()
        return 0 if remembered else WINDOW

    @property
    def samples_to_endpoint(self) -> int:
        """The least further audio after which a pause could close a segment, or make it eager."""
        speech_stop = self._open.speech_stop if self._open else self._judged + WINDOW
        waits = [self._endpoint, self._eager, self._pauses.end_of_turn and TURN_PAUSE]
        ends = (speech_stop + -(-each // WINDOW) * WINDOW for each in waits if each)
        return min(end for end in ends if end > self._judged) - self.received

    @property
    def samples_to_onset(self) -> int:
        """The least further audio after which a segment could open; 0 if one is open."""
        wanted = self._judged + (_ONSET_WINDOWS - self._onset) * WINDOW
        return 0 if self._open else wanted - self.received

    def samples_to_lead_out(self, early: bool) -> int:
        """The least further audio after which the open segment could be whole; 0 if it is."""
        lead_outs = [EARLY_LEAD_OUT] * early + [self._lead_out]
        ends = (self._open.speech_stop + each for each in lead_outs) if self._open else ()
        return min((end - self.received for end in ends if end > self.received), default=0)

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def skip(self, samples: int) -> None:
        """The same as a `push` of so many zeros, at no cost."""
        if not self.silence_step or samples % self.silence_step:
            raise invalid_argument("skip must be a multiple of the last result's silence_step")
        self._kept, self._free = self._kept + samples, self._free + samples
        self._judged += samples
        self.resume = self.resume.later(samples)

    def push(self, samples: Samples, close: Reason | None = None) -> list[tuple[Span, Samples]]:
        """Return each segment that grew or closed, with its new audio."""
        self._audio = np.concatenate([self._audio, samples])
        count = max(self.received - self._judged, 0) // WINDOW
        windows = self._slice(self._judged, self._judged + count * WINDOW).reshape(count, WINDOW)
        energies = np.square(windows).sum(axis=1).tolist()
        pieces = []
        for probability, energy in zip(self._detect(windows, energies), energies, strict=True):
            self._judged += WINDOW
            self._energies.append(energy)
            self._probabilities.append(probability)
            self._follow(probability if self._cuts_at_pauses else 1.0)
            if self._open and (reason := self._reason_to_close(self._open)):
                pieces.append(self._hand_on(self._open, self._judged, reason))
            elif not self._open and self._judged - (self._speech_stop or 0) >= self._endpoint:
                self._end_turn()
        if not self._cuts_at_pauses and not self._open and self._free < self.received:
            self._open = _Open(self._free, self._free, self._free)
        if self._open and (close or len(samples)):
            pieces.append(self._hand_on(self._open, self.received, close))
            if close:
                self._start_afresh()
        if close:
            self._end_turn()
        if self._joiner:
            pieces = self._joiner.take(pieces, None if close else self._free)
        self._forget(goes_on=close != "end")
        return pieces

    def _detect(self, windows: Floats, energies: list[float]) -> Iterator[float]:
        """Each window's probability. The one before it must have been followed by then.

        Digital silence between segments, as on a muted line, starts the detector afresh without
        running it. Minutes of it would also make the detector's state drift.
        """
        known, self._foreknown = self._foreknown[: len(windows)], self._foreknown[len(windows) :]
        yield from known
        stop = len(known)
        for is_muted, run in groupby(self._cuts_at_pauses and not each for each in energies[stop:]):
            first, stop = stop, stop + len(list(run))
            if self._open or not is_muted:
                for probability in self._detector.speech_probabilities(windows[first:stop]):
                    yield probability
                    first += 1
                    if is_muted and not self._open:
                        break
            if first < stop:
                self._detector.state = np.zeros_like(self._detector.state)
                yield from [0.0] * (stop - first)

    def _follow(self, probability: float) -> None:
        if self._open:
            speaking = self._open.speech_stop == self._judged - WINDOW
            if probability >= (SPEECH_GOES_ON if speaking else SPEECH_BEGINS):
                if self._open.is_eager:
                    self._changes.append(Change("resumed", self._judged))
                self._open.speech_stop, self._open.is_eager = self._judged, False
                self._open.loudest = max(self._open.loudest, self._energies[-1])
                self._open.pause_is_quiet = True
            elif self._judged - self._open.speech_stop > EARLY_LEAD_OUT:
                self._open.pause_is_quiet &= self._energies[-1] <= _QUIET * self._open.loudest
            return
        self._onset = self._onset + 1 if probability >= SPEECH_BEGINS else 0
        if self._onset >= (_ONSET_WINDOWS if self._cuts_at_pauses else 1):
            onset = max(self._free, self._judged - self._onset * WINDOW)
            self._open = _Open(max(self._free, onset - LEAD_IN), onset, self._judged)
            self._onset = 0
            if self._speech_stop is None:
                self._changes.append(Change("started", onset))

    def _end_turn(self) -> None:
        if self._speech_stop is not None:
            self._changes.append(Change("stopped", self._speech_stop))
        self._speech_stop = None

    def _reason_to_close(self, segment: _Open) -> Reason | None:
        pause = self._judged - segment.speech_stop
        if pause >= self._endpoint:
            return "endpoint"
        if (is_over := self._pauses.end_of_turn) and pause == TURN_PAUSE:
            first = max(segment.first, self._judged - TURN_SAMPLES)
            if is_over(self._slice(first, self._judged)):
                return "endpoint"
        room = segment.first + self._longest - self._judged
        if any(room <= left and pause >= enough for left, enough in _PAUSES_BY_ROOM):
            return "length"
        # With no pause at all, take the window that is the quietest of as many as are left.
        windows_left = room // WINDOW
        if windows_left < _LAST_RESORT_WINDOWS:
            recent = list(self._energies)[-windows_left - 1 :]
            return "length" if recent[-1] <= min(recent) else None
        return None

    def _hand_on(self, segment: _Open, until: int, reason: Reason | None) -> tuple[Span, Samples]:
        # A pause is held back beyond the lead-out, and goes out only if the speech resumes.
        pause = self._judged - segment.speech_stop
        is_early = (
            self._pauses.closes_early and segment.pause_is_quiet and reason in (None, "finalize")
        )
        is_early &= pause >= EARLY_LEAD_OUT and until < segment.speech_stop + self._lead_out
        stop = min(until, segment.speech_stop + (EARLY_LEAD_OUT if is_early else self._lead_out))
        samples = self._slice(max(self._free, segment.first), stop)
        speech_stop = segment.speech_stop if self._cuts_at_pauses else stop
        skipped = self._windows_before(segment.speech_first)
        offset = self._judged - (len(self._probabilities) - skipped) * WINDOW - segment.first
        speech = find_stretches(self._probabilities[skipped:], offset)
        span = Span(
            self._number, segment.first, stop, segment.speech_first, speech_stop, reason, speech
        )
        is_whole = stop == segment.speech_stop + self._lead_out
        if reason:
            if self._pauses.end_of_turn and pause >= self._endpoint:
                span = replace(span, timed_out=True)
            self._open, self._speech_stop = None, speech_stop
            self._number += 1
            if reason != "length":
                self._end_turn()
        elif self._eager and pause >= self._eager and not segment.is_eager:
            span, segment.is_eager = replace(span, awaits="endpoint", is_eager=True), True
        elif len(samples) and (is_early or is_whole) and not self._eager:
            span = replace(span, awaits="endpoint" if is_whole else "finalize")
        self._free = stop
        return span, samples

    def _start_afresh(self) -> None:
        """After a forced close the detector would still hear the speech that it cut off."""
        self._judged = self.received
        self._probabilities.clear()
        self._foreknown.clear()
        self._detector.state = np.zeros_like(self._detector.state)

    def _windows_before(self, sample: int) -> int:
        """How many of `_probabilities` are of windows that begin before the sample."""
        return max(len(self._probabilities) - (self._judged - sample) // WINDOW, 0)

    def _forget(self, goes_on: bool) -> None:
        if not self._open:
            self._free = max(self._free, self._judged - self._onset * WINDOW - LEAD_IN)
        first, number = self._open.first if self._open else self._free, self._number
        if self._held:
            first, number = self._held.first, self._held.number
        del self._probabilities[: self._windows_before(first)]
        # An earlier checkpoint for the same place is as good, and shorter.
        if (first, number) != (self.resume.sample, self.resume.segment):
            vad = self._checkpoint(first) if goes_on else None
            self.resume = Resume(first, number, vad=vad)
        keep = min(self._free, self._judged)
        if self._pauses.end_of_turn:
            keep = min(keep, max(first, self._judged - TURN_SAMPLES))
        self._audio, self._kept = self._audio[keep - self._kept :].copy(), keep

    def _checkpoint(self, first: int) -> bytes:
        return Checkpoint(
            offset=self._judged - len(self._probabilities) * WINDOW - first,
            speech_stop=None if self._speech_stop is None else self._speech_stop - first,
            probabilities=self._probabilities + self._foreknown,
            state=self._detector.state,
        ).encode()

    def _restore(self, saved: bytes) -> None:
        offset, speech_stop, self._foreknown, self._detector.state = Checkpoint.decode(
            saved, len(self._detector.state), LEAD_IN
        )
        self._speech_stop = None if speech_stop is None else self._judged + speech_stop
        self._judged += offset

    def _slice(self, first: int, stop: int) -> Samples:
        return self._audio[first - self._kept : stop - self._kept]
