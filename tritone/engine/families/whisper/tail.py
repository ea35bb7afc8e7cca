"""Chooses a checkpoint's tail, and checks it against the full window.

A tail that misses a sink gives fluent nonsense, and where the sinks lie differs by checkpoint.
"""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats, Frames, to_samples
from tritone.engine.audio.filterbank import FrameStream, whisper_filterbank
from tritone.engine.families.whisper.decoder import Decoder, InputToken, Prediction
from tritone.engine.families.whisper.encoder import (
    Encoded,
    Encoder,
    EncoderNetwork,
    fetching,
    heard_positions,
)
from tritone.engine.families.whisper.spec import ENCODER, Spec, Tail
from tritone.engine.runtime import Network, Runtime

_SPEECH = Path(__file__).with_name("check.ogg")  # synthetic, from scripts/make_clip.py
_SECONDS = (1.0, 3.3, 7.2, 13.0, 22.0)  # each ends in a pause, and the first is brief
_TOKENS_PER_SECOND = 8

# The share of the next token's probability that a tail may move, on average over a clip. Sound
# tails move 0.01 to 0.17. Those that gave nonsense moved 0.25 to 0.85.
_MOST_DISAGREEMENT = 0.2
_RANKED_SINKS = 256

_log = logging.getLogger(__name__)


def choose_tail(
    spec: Spec, encoder: EncoderNetwork, decoder: Decoder, rank: Callable[[Frames], Floats]
) -> Tail | None:
    """The smallest tail that passes. `rank` scores each position for being a sink."""
    clips = [_frames(spec, seconds) for seconds in _SECONDS]
    if_brief, sinks = (_best_positions(rank(frames), frames) for frames in clips[:2])

    @cache
    def reference(index: int) -> tuple[list[int], list[Prediction]]:
        [encoded] = Encoder(encoder, None).encode([clips[index]])
        tokens = _greedy(spec, decoder, encoded, int(_SECONDS[index] * _TOKENS_PER_SECOND))
        return tokens, _predictions(spec, decoder, encoded, tokens)

    def disagreements(tail: Tail) -> Iterator[float]:
        for index, frames in enumerate(clips):
            tokens, expected = reference(index)
            [encoded] = Encoder(encoder, tail).encode([frames])
            predictions = _predictions(spec, decoder, encoded, tokens)
            yield float(np.mean(list(map(_moved_probability, expected, predictions))))

    size = 48 if spec.is_large else 32  # large models have more sinks
    for tail in (Tail(sinks, if_brief, n, n) for n in (size, 2 * size)):
        if all(each <= _MOST_DISAGREEMENT for each in disagreements(tail)):
            return tail
    return None


def tail_for_format_1(folder: Path, spec: Spec, cpu: Runtime) -> Tail | None:
    """Such a folder has no checked tail, and lacks the weights from which the sinks are found.

    Up to Whisper small, the sinks are also the encoder's weakest outputs.
    """
    encoder, decoder = fetching(Network(cpu, folder / ENCODER)), Decoder(folder, spec, cpu)

    def weakness(frames: Frames) -> Floats:
        [encoded] = Encoder(encoder, None).encode([frames])
        return np.asarray(-np.linalg.norm(encoded.states, axis=1))

    if not (tail := None if spec.is_large else choose_tail(spec, encoder, decoder, weakness)):
        _log.warning(
            "Whisper is encoding the full 30 s window, which is slow, since this folder has no "
            "checked short one: run `tritone repository` again"
        )
    return tail


def _best_positions(scores: Floats, frames: Frames) -> list[int]:
    padding = range(heard_positions(frames).stop, len(scores))
    return sorted(padding, key=lambda position: -scores[position])[:_RANKED_SINKS]


def _frames(spec: Spec, seconds: float) -> Frames:
    from tritone_common.audio.files import read_audio  # a serving process needs no FFmpeg

    samples = read_audio(_SPEECH)[: to_samples(seconds)]
    return FrameStream(whisper_filterbank(spec.mel_bins)).push(samples, last=True)


def _greedy(spec: Spec, decoder: Decoder, encoded: Encoded, most: int) -> list[int]:
    batch, prompt = decoder.batch([encoded]), spec.prompt(spec.language or "en")
    tokens = list(prompt)
    while len(tokens) < min(len(prompt) + most, spec.max_tokens):
        fed = [InputToken(tokens[n], range(n + 1)) for n in range(batch.columns, len(tokens))]
        [predictions], _ = batch.feed([fed])
        if (token := int(predictions[-1].candidates[0])) == spec.end:
            break
        tokens.append(token)
    return tokens


def _predictions(
    spec: Spec, decoder: Decoder, encoded: Encoded, tokens: list[int]
) -> list[Prediction]:
    """For each token of the text, and for its end."""
    fed = [InputToken(token, range(column + 1)) for column, token in enumerate(tokens)]
    [predictions], _ = decoder.batch([encoded]).feed([fed])
    return predictions[tokens.index(spec.no_timestamps) :]


def _moved_probability(expected: Prediction, got: Prediction) -> float:
    same = expected.candidates[:, None] == got.candidates
    kept = (same * np.exp(got.logprobs)).sum(axis=1)
    return float(np.maximum(np.exp(expected.logprobs) - kept, 0).sum())
