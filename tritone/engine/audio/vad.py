"""Voice activity by Silero: for each 32 ms window, the probability that it is speech."""

from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.runtime import Runtime

WINDOW = 512
CONTEXT = 64  # samples before a window that the network also reads
STATE = (1, 1, 128)

_FRESH = np.zeros(STATE, np.float32)


class Silero:
    """The graph that takes a run of one stream's windows in a single call."""

    def __init__(self, graph: Path) -> None:
        self.session = Runtime().session(graph)


class Vad:
    """Follows one stream."""

    def __init__(self, silero: Silero) -> None:
        self._session = silero.session
        self.reset()

    def reset(self) -> None:
        self._state = {"h": _FRESH, "c": _FRESH}
        self._context = np.zeros((1, CONTEXT), np.float32)

    def speech_probabilities(self, windows: Floats) -> list[float]:
        """Take the next windows, of shape [n, WINDOW]."""
        contexts = np.concatenate([self._context, windows[:, -CONTEXT:]])
        inputs = {"input": np.concatenate([contexts[:-1], windows], axis=1), **self._state}
        speech, self._state["h"], self._state["c"] = self._session.run(None, inputs)
        self._context = contexts[-1:].copy()
        probabilities: list[float] = speech.tolist()
        return probabilities
