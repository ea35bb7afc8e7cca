"""Runs Whisper's encoder on little more than the speech, instead of on 30 seconds.

Whisper expects to see the padding up to 30 s, and goes astray without it. But a few positions (the
*tail*) can stand for all of it. The attention sinks, which are fixed places in the padding that
draw much of the attention, are kept. The rest is pooled: one position stands for a run, with
ln(the run's length) added to the attention paid to it, in the encoder and in the decoder.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from tritone.engine.audio import Floats, Frames
from tritone.engine.audio.filterbank import whisper_normalized
from tritone.engine.families.whisper.spec import FRAMES_PER_POSITION, WINDOW_POSITIONS, Tail
from tritone.engine.runtime import Array, Network

# A word or two is laid out otherwise than a sentence: behind a little silence, in a window of some
# length, and padded with zeros. As a sentence, a digit on a telephone line is misheard twice as
# often. Laid out that way, sentences are misheard a little more.
_LONGEST_BRIEF_FRAMES = 250
_LEAD_POSITIONS = 10
_SHORTEST_WINDOW = 135

_MARGIN_POSITIONS = 25  # padding that is encoded in full
_CONVOLUTION_REACH = 2  # positions
_SILENCE = math.log(1e-10)  # the filterbank's floor

EncoderNetwork = Callable[[Mapping[str, Array]], Array]  # gives each segment's states


@dataclass(frozen=True)
class Encoded:
    states: Array  # [positions, width]; on a GPU, their places on the device
    bias: Floats  # [positions], added to the attention scores
    heard: slice  # the positions that hold the audio


def is_brief(frames: Frames) -> bool:
    return len(frames) <= _LONGEST_BRIEF_FRAMES


def log_mel(frames: Frames, length: int) -> Floats:
    """Whisper's scaling of the filterbank's natural logarithms, padded to `length` frames."""
    lead = heard_positions(frames).start * FRAMES_PER_POSITION
    padded = np.full((length, frames.shape[1]), _SILENCE, np.float32)
    padded[lead : lead + len(frames)] = frames[:length]
    mel = whisper_normalized(padded)
    if is_brief(frames):
        mel[lead + len(frames) :] = 0
    return mel


def heard_positions(frames: Frames) -> slice:
    lead = _LEAD_POSITIONS * is_brief(frames)
    return slice(lead, min(lead + math.ceil(len(frames) / FRAMES_PER_POSITION), WINDOW_POSITIONS))


def fetching(network: Network) -> EncoderNetwork:
    return lambda inputs: network.run(inputs)[0][0]


@dataclass(frozen=True)
class Encoder:
    network: EncoderNetwork
    tail: Tail | None  # None for the full window
    batches: bool = False

    def window(self, frames: Frames) -> int:
        """The first positions, which are all encoded."""
        if not self.tail:
            return WINDOW_POSITIONS
        wanted: int = heard_positions(frames).stop + _MARGIN_POSITIONS
        return min(max(wanted, _SHORTEST_WINDOW), WINDOW_POSITIONS)

    def encode(self, segments: Sequence[Frames]) -> list[Encoded]:
        if self.batches:
            runs = itertools.groupby(segments, is_brief)
            return [encoded for _, alike in runs for encoded in self._encode_together(list(alike))]
        # One segment fills a core, and alone it is neither padded nor swayed by its companions.
        # The int8 graph counts on that: its scales span the whole call.
        return [encoded for frames in segments for encoded in self._encode_together([frames])]

    def _encode_together(self, segments: Sequence[Frames]) -> list[Encoded]:
        window = max(map(self.window, segments))
        positions, bias = self._positions(window, is_brief(segments[0]))
        # All of the tail starts from the first position behind the window, which is pure padding.
        length = min(window + _CONVOLUTION_REACH, WINDOW_POSITIONS) * FRAMES_PER_POSITION
        inputs = {
            "mel": np.stack([log_mel(frames, length) for frames in segments]),
            "sources": np.minimum(positions, window),
            "positions": positions,
            "bias": bias[:, None],
        }
        return [
            Encoded(row, bias, heard_positions(frames))
            for row, frames in zip(self.network(inputs), segments, strict=True)
        ]

    def _positions(self, window: int, brief: bool) -> tuple[npt.NDArray[np.int64], Floats]:
        """The positions to encode, and the bias of each."""
        exact, runs = list(range(window)), []
        if self.tail:
            sinks = self.tail.sinks_if_brief if brief else self.tail.sinks
            exact += sorted([sink for sink in sinks if sink >= window][: self.tail.kept])
            if len(rest := np.setdiff1d(np.arange(WINDOW_POSITIONS), exact)):
                runs = np.array_split(rest, min(self.tail.pooled, len(rest)))
        positions = np.array([*exact, *(run[len(run) // 2] for run in runs)], np.int64)
        return positions, np.log([1] * len(exact) + list(map(len, runs))).astype(np.float32)
