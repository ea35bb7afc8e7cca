"""Voice activity by Silero: for each 32 ms window, the probability that it is speech."""

import math
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.runtime import Runtime

WINDOW = 512
CONTEXT = 64  # samples before a window that the network also reads
STATE = (1, 1, 128)

_STATE_SIZE = math.prod(STATE)


class Silero:
    """The graph that takes a run of one stream's windows in a single call."""

    def __init__(self, graph: Path) -> None:
        self.session = Runtime().session(graph)


class Vad:
    """Follows one stream."""

    def __init__(self, silero: Silero) -> None:
        self._session = silero.session
        self.state: Floats = np.zeros(2 * _STATE_SIZE + CONTEXT, np.float32)  # zeros start afresh

    def speech_probabilities(self, windows: Floats) -> list[float]:
        """Take the next windows, of shape [n, WINDOW]."""
        h, c = self.state[:-CONTEXT].reshape(2, *STATE)
        contexts = np.concatenate([self.state[None, -CONTEXT:], windows[:, -CONTEXT:]])
        inputs = {"input": np.concatenate([contexts[:-1], windows], axis=1), "h": h, "c": c}
        speech, h, c = self._session.run(None, inputs)
        self.state = np.concatenate([h, c, contexts[-1]], axis=None)
        probabilities: list[float] = speech.tolist()
        return probabilities
