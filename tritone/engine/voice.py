"""Voice activity by Silero: for each 32 ms window, the probability that it is speech."""

from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.errors import SetupError
from tritone.engine.runtime import Runtime

WINDOW = 512

_CONTEXT = 64  # samples before a window that the network also reads
_FRESH = np.zeros((1, 1, 128), np.float32)


class Silero:
    """The graph that takes a run of one stream's windows in a single call."""

    def __init__(self, graph: Path) -> None:
        self.session = Runtime().session(graph)
        if [each.name for each in self.session.get_inputs()] != ["input", "h", "c"]:
            raise SetupError(f"{graph.name} is not Silero's silero_vad_16k_sequence.onnx")


class VoiceDetector:
    """Follows one stream."""

    def __init__(self, silero: Silero) -> None:
        self._session = silero.session
        self.reset()

    def reset(self) -> None:
        self._state = {"h": _FRESH, "c": _FRESH}
        self._context = np.zeros((1, _CONTEXT), np.float32)

    def judge(self, windows: Floats) -> list[float]:
        """Take the next windows, of shape [n, WINDOW]."""
        contexts = np.concatenate([self._context, windows[:, -_CONTEXT:]])
        inputs = {"input": np.concatenate([contexts[:-1], windows], axis=1), **self._state}
        speech, self._state["h"], self._state["c"] = self._session.run(None, inputs)
        self._context = contexts[-1:].copy()
        probabilities: list[float] = speech.tolist()
        return probabilities
