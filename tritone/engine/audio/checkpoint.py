"""What a resume point holds of the VAD.

The detector remembers audio that will not be replayed, so a new one would hear differently.
"""

from typing import NamedTuple

import numpy as np

from tritone.engine.audio import Floats
from tritone_common.protocol.errors import invalid_argument


class Checkpoint(NamedTuple):
    """Its samples count from the resume point."""

    offset: int  # at which the next window begins
    speech_stop: int | None  # of the last segment, while its turn goes on
    probabilities: list[float]  # of the windows from `offset` on that have been scored
    state: Floats  # the detector's, after those

    def encode(self) -> bytes:
        places = [self.offset, self.speech_stop is not None, self.speech_stop or 0]
        return np.concatenate([places, self.probabilities, self.state], dtype=np.float32).tobytes()

    @classmethod
    def decode(cls, saved: bytes, state_size: int, most_offset: int) -> "Checkpoint":
        values = np.frombuffer(saved, np.float32, len(saved) // 4)
        is_whole = len(values) >= state_size + 3 and np.isfinite(values).all()
        if not (is_whole and 0 <= values[0] <= most_offset):
            raise invalid_argument("resume must be the object that an earlier result gave")
        (offset, in_turn, stop), scored, state = np.split(values, [3, len(values) - state_size])
        return cls(int(offset), int(stop) if in_turn else None, scored.tolist(), state)
