"""The audio that the engine works on: mono float32 at 16 kHz, in [-1, 1]."""

import numpy as np
import numpy.typing as npt

from tritone_common.protocol.audio_format import NO_SAMPLES as NO_SAMPLES
from tritone_common.protocol.audio_format import SAMPLE_RATE as SAMPLE_RATE

FRAME_SHIFT = 160
FRAME_LENGTH = 400
FRAME_RATE = SAMPLE_RATE // FRAME_SHIFT

Floats = npt.NDArray[np.float32]
Samples = Floats  # [samples]
Frames = Floats  # [frames, mel bins]


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
