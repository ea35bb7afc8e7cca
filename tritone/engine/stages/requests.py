"""A request's audio, and what makes it acceptable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tritone.engine.audio import SAMPLE_RATE, Samples
from tritone.engine.stages.streams import Key
from tritone_common.protocol.errors import TritoneError

MAX_REQUEST_SECONDS = 120

_LOUDEST_SAMPLE = 64.0  # float audio may overshoot 1, but 16-bit values are a mistake


@dataclass(frozen=True)
class Chunk:
    """One request's audio, or one row of it."""

    samples: Samples
    parameters: Mapping[str, object] = field(default_factory=dict)
    stream: Key = None  # None for a clip: audio that came whole, in one request
    start: bool = True
    end: bool = True
    error: TritoneError | None = None  # what is wrong with the request as a whole


def check_audio(chunk: Chunk) -> None:
    if chunk.error:
        raise chunk.error
    peak = np.abs(chunk.samples).max(initial=0)
    if not np.isfinite(peak):
        raise TritoneError("invalid_argument", "the audio holds NaN or infinite samples")
    if peak > _LOUDEST_SAMPLE:
        raise TritoneError(
            "invalid_argument", f"samples must lie in [-1, 1], but one is {peak:.0f}"
        )


def cut_rows(wav: Samples, lengths: Sequence[int]) -> list[Samples]:
    """The valid samples of each row of a request."""
    if not all(0 <= length <= wav.shape[1] for length in lengths):
        raise TritoneError(
            "invalid_argument", f"WAV_LENS must be from 0 to {wav.shape[1]}, as WAV is"
        )
    if sum(lengths) > MAX_REQUEST_SECONDS * SAMPLE_RATE:
        raise TritoneError(
            "too_large",
            f"a request holds at most {MAX_REQUEST_SECONDS} s: send longer audio as a sequence",
        )
    return [row[:length] for row, length in zip(wav, lengths, strict=True)]
