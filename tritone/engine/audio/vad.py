"""Voice activity by Silero: for each 32 ms window, the probability that it is speech."""

import math
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.runtime import Runtime

WINDOW = 512
CONTEXT = 64  # samples before a window that the network also reads
STATE = (1, 1, 128)

SPEECH_BEGINS = 0.5

_STATE_SIZE = math.prod(STATE)
_NEARLY_AS_LOUD = 0.03  # 15 dB down
_DEAF_WINDOWS = 4
_SURE = 0.98  # only such speech sets the level, or a dog would earn a fresh start for each bark
_MOST_AT_ONCE = 64  # those after a fresh start are run again


class Silero:
    """The graph that takes a run of one stream's windows in a single call."""

    def __init__(self, graph: Path) -> None:
        self.session = Runtime().session(graph)


class Vad:
    """Follows one stream.

    Once it has heard a voice, Silero can fall deaf to it, and miss a short answer or a whole
    sentence. So it starts afresh whenever it rejects a sound that is nearly as loud as the speech.
    """

    def __init__(self, silero: Silero) -> None:
        self._session = silero.session
        # The loudest speech, the loud windows rejected in a row, and the network's own memory.
        # Zeros start afresh.
        self.state: Floats = np.zeros(2 + 2 * _STATE_SIZE + CONTEXT, np.float32)

    def speech_probabilities(self, windows: Floats) -> list[float]:
        """Take the next windows, of shape [n, WINDOW]."""
        (level, rejected), memory = self.state[:2].tolist(), self.state[2:]
        energies, probabilities = np.square(windows).sum(axis=1).tolist(), list[float]()
        while len(probabilities) < len(windows):
            heard, memory = self._run(windows[len(probabilities) :][:_MOST_AT_ONCE], memory)
            for probability in heard:
                energy = energies[len(probabilities)]
                probabilities.append(probability)
                if probability >= SPEECH_BEGINS:
                    level, rejected = max(level, energy * (probability >= _SURE)), 0
                else:
                    rejected = rejected + 1 if 0 < _NEARLY_AS_LOUD * level <= energy else 0
                if rejected == _DEAF_WINDOWS:
                    memory = np.zeros_like(memory)
                    memory[-CONTEXT:] = windows[len(probabilities) - 1, -CONTEXT:]
                    break
        self.state = np.concatenate([[level, rejected], memory], dtype=np.float32)
        return probabilities

    def _run(self, windows: Floats, memory: Floats) -> tuple[list[float], Floats]:
        h, c = memory[:-CONTEXT].reshape(2, *STATE)
        contexts = np.concatenate([memory[None, -CONTEXT:], windows[:, -CONTEXT:]])
        inputs = {"input": np.concatenate([contexts[:-1], windows], axis=1), "h": h, "c": c}
        speech, h, c = self._session.run(None, inputs)
        return speech.tolist(), np.concatenate([h, c, contexts[-1]], axis=None)
