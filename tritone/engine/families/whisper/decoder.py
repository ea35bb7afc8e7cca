"""Runs Whisper's decoder over a batch of segments, with their keys and values cached.

Every token fed takes the next *column* of its row's cache, and names the columns that it attends
to. So the beams of a search share one row, and a rejected draft token is simply never named again.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.cross_attention import CrossAttentionCache
from tritone.engine.families.whisper.encoder import Encoded
from tritone.engine.families.whisper.spec import DECODER, Spec
from tritone.engine.runtime import Array, Network, Resident, Runtime

# Vector kernels sum a row's last few elements in another order. With rows padded to whole
# vectors, a longer companion only adds zeros, and the sums come out the same to the last bit.
_VECTOR = 16

# The description of a decoder's graph whose results are the same, to the last bit, however many
# tokens are fed at once and wherever their columns lie.
IGNORES_LAYOUT = "ignores the layout of the text"


class InputToken(NamedTuple):
    token: int
    columns: Sequence[int]  # of the text so far, the token's own column last


def in_order(tokens: Sequence[int]) -> list[InputToken]:
    return [InputToken(token, range(column + 1)) for column, token in enumerate(tokens)]


class Prediction(NamedTuple):
    """What the decoder makes of one column."""

    candidates: Array  # the best next tokens, the best first
    logprobs: Floats
    attention: Floats  # [alignment heads, positions]


class Decoder:
    def __init__(self, folder: Path, spec: Spec, runtime: Runtime) -> None:
        self.memory = CrossAttentionCache(folder, spec, runtime)
        self.step = Network(runtime, folder / DECODER)
        self.verifies_drafts = self.step.description == IGNORES_LAYOUT
        text = [f"text_{part}{index}" for index in range(spec.decoder_layers) for part in "kv"]
        self.caches = [*self.memory.names, *text]
        self.no_text = np.zeros((1, spec.decoder_heads, 0, spec.head_width), spec.floats)

    def batch(self, segments: Sequence[Encoded], columns: int = 0) -> "Batch":
        """Its caches grow, so it need not be told the most `columns`."""
        return _GrowingBatch(self, segments)


class Batch(ABC):
    def __init__(self, segments: Sequence[Encoded], length: int) -> None:
        self._audio_bias = np.full((len(segments), 1, 1, length), MASKED, np.float32)
        for row, each in enumerate(segments):
            self._audio_bias[row, 0, 0, : len(each.bias)] = each.bias
        self.columns = 0

    def forget_text(self) -> None:
        self.columns = 0

    def feed(
        self, rows: Sequence[Sequence[InputToken]], width: int = 0
    ) -> tuple[list[list[Prediction]], Floats]:
        """Return a prediction for each token fed, and each row's `openings` (see the graph)."""
        width = width or max(map(len, rows))
        tokens, positions = np.zeros((2, len(rows), width), np.int64)
        bias = np.full((len(rows), 1, width, self.columns + width), MASKED, np.float32)
        for row, fed in enumerate(rows):
            for offset, (token, columns) in enumerate(fed):
                tokens[row, offset], positions[row, offset] = token, len(columns) - 1
                bias[row, 0, offset, list(columns)] = 0
        candidates, logprobs, language_logprobs, attention = self._step(tokens, positions, bias)
        self.columns += width
        predictions = [
            [
                Prediction(
                    candidates[row, offset], logprobs[row, offset], attention[row, :, offset]
                )
                for offset in range(len(fed))
            ]
            for row, fed in enumerate(rows)
        ]
        return predictions, language_logprobs[:, 0]

    def language_logprobs_within(self, token: int, hidden: Sequence[Sequence[slice]]) -> Floats:
        """Each row's `openings` if those of its positions were not there. It leaves no trace."""
        probe = self._aside()
        probe._audio_bias = self._audio_bias.copy()
        for bias, parts in zip(probe._audio_bias, hidden, strict=True):
            for part in parts:
                bias[..., part] = MASKED
        return probe.feed([[InputToken(token, [probe.columns])]] * len(hidden))[1]

    def keep(self, rows: Sequence[int]) -> None:
        self._audio_bias = self._audio_bias[list(rows)]

    @abstractmethod
    def _step(self, tokens: Array, positions: Array, bias: Floats) -> list[Array]:
        """Fill the next columns, and return the graph's first four outputs."""

    @abstractmethod
    def _aside(self) -> "Batch":
        """A batch of the same audio, to which one token can be fed without harm to this one."""


class _GrowingBatch(Batch):
    def __init__(self, decoder: Decoder, segments: Sequence[Encoded]) -> None:
        length = -(-max(len(each.states) for each in segments) // _VECTOR) * _VECTOR
        super().__init__(segments, length)
        self._decoder = decoder
        self._audio = decoder.memory.of(segments, length)
        self.forget_text()

    def forget_text(self) -> None:
        super().forget_text()
        empty = self._decoder.no_text.repeat(len(self._audio_bias), axis=0)
        self._text: list[Resident] = [empty] * (len(self._decoder.caches) - len(self._audio))

    def keep(self, rows: Sequence[int]) -> None:
        super().keep(rows)
        caches = self._audio + self._text
        arrays = (each if isinstance(each, np.ndarray) else each.numpy() for each in caches)
        kept = [each.take(rows, axis=0) for each in arrays]
        self._audio, self._text = kept[: len(self._audio)], kept[len(self._audio) :]

    def _step(self, tokens: Array, positions: Array, bias: Floats) -> list[Array]:
        inputs = self._caches() | {
            "tokens": tokens,
            "positions": positions,
            "text_bias": bias,
            "audio_bias": self._audio_bias,
        }
        outputs, self._text = self._decoder.step.run(inputs, fetch=4)
        return outputs

    def _aside(self) -> Batch:
        probe = copy(self)
        probe.forget_text()
        return probe

    def _caches(self) -> dict[str, Resident]:
        return dict(zip(self._decoder.caches, self._audio + self._text, strict=True))


MASKED = -1e4  # finite in fp16
