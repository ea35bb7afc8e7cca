"""Decides which jumps in a track's timestamps stand for silence, so that words keep their times."""

# The longest gaps that are filled where no other track, such as a picture, runs through them.
MAX_GAP_SECONDS = 60
MAX_GAP_IN_STATED_LENGTH_SECONDS = 600

_JITTER_SECONDS = 0.1
_BRIEF_GAP_SECONDS = 0.5  # Opus sends one packet in 0.4 s of silence
_STEADY_SECONDS = 0.1
_TRUSTED_SECONDS = 0.5
_STEADY_TOLERANCE = 0.25
_INTERLEAVE_SECONDS = 10  # how far a muxer lets one track run ahead of another


class Timeline:
    """All times are in seconds on the container's clock.

    Timestamps are believed once they have kept step with the audio for a moment. Those in the
    wrong unit never do, and their packets are played one after another.
    """

    def __init__(self, origin: float, stated_end: float | None) -> None:
        """`origin` is where the file begins, which may be with a picture."""
        self._stated_end = stated_end
        self._played = origin  # the audio and silence so far end here
        self._shift = 0.0  # what has been skipped of the timestamps, or repeated
        self._has_begun = False
        self._run_began = origin, origin  # a timestamp and `_played`, at the last jump
        self._longest_run = 0.0  # of audio with which the timestamps kept step
        self._steady_since_long_gap = False

    def is_long_gap(self, time: float) -> bool:
        """Whether `place` should be told the following timestamp too."""
        return self._has_begun and self._gap(time) > _BRIEF_GAP_SECONDS

    def place(
        self, time: float, length: float, others: float | None, following: float | None = None
    ) -> float:
        """Add a frame, and return the silence before it. `others` is how far other tracks reach."""
        gap, silence = self._gap(time), 0.0
        if abs(gap) >= _JITTER_SECONDS:
            is_stray = following is not None and not 0 <= following - time <= _BRIEF_GAP_SECONDS
            if gap > 0 and not is_stray and self._can_be_true(gap, time, others):
                silence = gap
            if silence > _BRIEF_GAP_SECONDS:
                self._steady_since_long_gap = False
            self._played += silence
            self._shift, self._run_began = time - self._played, (time, self._played)
        self._check_step(time)
        self._played += length
        self._has_begun = True
        return silence

    def skip(self, length: float) -> None:
        """Add a frame that has no timestamp."""
        self._played += length

    def _gap(self, time: float) -> float:
        shifted, plain = time - self._shift - self._played, time - self._played
        # After a stretch that was stamped too early, the true clock only seems to jump ahead.
        return plain if -_JITTER_SECONDS < plain < shifted else shifted

    def _can_be_true(self, gap: float, time: float, others: float | None) -> bool:
        if gap <= _BRIEF_GAP_SECONDS:
            return not self._has_begun or self._longest_run > 0
        if others is not None and others > time - _INTERLEAVE_SECONDS:
            return True
        needed = min(_TRUSTED_SECONDS, gap / 4)
        if self._has_begun and not (self._longest_run >= needed and self._steady_since_long_gap):
            return False
        if self._stated_end is None:
            return gap <= MAX_GAP_SECONDS
        return time < self._stated_end and gap <= MAX_GAP_IN_STATED_LENGTH_SECONDS

    def _check_step(self, time: float) -> None:
        stamped, heard = time - self._run_began[0], self._played - self._run_began[1]
        if heard >= _STEADY_SECONDS and abs(stamped - heard) <= _STEADY_TOLERANCE * heard:
            self._longest_run, self._steady_since_long_gap = max(self._longest_run, heard), True
