"""Adds speaker embeddings to a stream's finals, as part of the job that reads them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tritone.engine.audio import SAMPLE_RATE
from tritone.engine.audio.span import Span
from tritone.engine.families.interface import Vocabulary
from tritone.engine.speakers.embedder import Embedder
from tritone.engine.stages.messages import Piece
from tritone.engine.stages.words import spoken_words
from tritone.engine.types import Hypothesis


class SpeakerTrack:
    """Holds the audio of one stream's open segment."""

    def __init__(self, embedder: Embedder, vocabulary: Vocabulary) -> None:
        self._embedder, self._vocabulary = embedder, vocabulary
        self._open = bytearray()

    def take(self, pieces: Sequence[Piece]) -> Callable[[Span, Hypothesis], Hypothesis]:
        """Returns what finishes the hypotheses of these pieces, on any thread."""
        closed = {}
        for piece in pieces:
            self._open += piece.audio
            if piece.span.reason:
                closed[piece.span.number], self._open = self._open, bytearray()
        return partial(self._with_windows, closed)

    def _with_windows(
        self, closed: Mapping[int, bytearray], span: Span, hypothesis: Hypothesis
    ) -> Hypothesis:
        if not span.reason:
            return hypothesis
        samples = np.frombuffer(closed[span.number], np.float32)
        pieces = self._vocabulary.pieces([token.id for token in hypothesis.tokens])
        words, offset = spoken_words(span, hypothesis.tokens, pieces), span.first / SAMPLE_RATE
        windows = [
            replace(each, start=round(each.start + offset, 3), end=round(each.end + offset, 3))
            for each in self._embedder.windows(samples, words, span.speech)
        ]
        return replace(hypothesis, windows=windows)
