"""Reads a doubtful turn again behind other speech, and keeps the likelier reading.

Heard alone, a short turn says too little of the voice, the line and the language. The channel's
earlier speech supplies them. A first turn has none, and gets a fixed phrase in its language.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from tritone.engine.audio import FRAME_RATE, FRAME_SHIFT, SAMPLE_RATE, Frames, Samples
from tritone.engine.audio.filterbank import Filterbank, FrameStream
from tritone.engine.audio.stretches import FAINTEST_CLARITY, Stretch
from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.families import coverage
from tritone.engine.families.joined_turns import Turn
from tritone.engine.text.words import is_punctuation, word_starts
from tritone.engine.types import Token
from tritone_common.audio.pcm import PcmReader
from tritone_common.transcript.text import bare, units

LEAD_INS = Path(__file__).with_name("lead_ins")  # synthetic speech, from scripts/make_lead_ins.py

_PAUSE_FRAMES = 30  # at least, before the turn's speech, so that no word lies across the join
_LEAD_OUT_FRAMES = 16
_GAP_PENALTY = 0.7
_GUESSED = -0.7  # the log-probability of a word's first token
_NOTHING = -9.0  # the confidence of a reading without words
_NUMBER_WORD = re.compile(r"1?\d0*")


@dataclass(frozen=True)
class Doubts:
    """When a family's turn is read again, by its `confidence`."""

    unsure: float = -0.2  # below it, behind the earlier speech
    lost: float = -0.6  # below it, behind the lead-in too
    longest_seconds: float = 4.0  # more speech is its own context
    runs_on: bool = False  # it goes on with the context's pattern, and is sure of what it adds


def confidence(
    tokens: Sequence[Token],
    pieces: Sequence[bytes],
    speech: Sequence[Stretch],
    hotwords: ContextGraph | None,
) -> float:
    """The tokens' mean log-probability, and less if they leave some of the speech out."""
    if not (spoken := _spoken(tokens, pieces)):
        return _NOTHING
    earned = hotwords.earned_by(tokens) if hotwords else 0
    mean = (sum(each.logprob or 0 for each in spoken) + earned) / len(spoken)
    return min(mean, 0) - _GAP_PENALTY * has_gaps(tokens, pieces, speech)


def has_gaps(tokens: Sequence[Token], pieces: Sequence[bytes], speech: Sequence[Stretch]) -> bool:
    is_timed = all(each.start is not None for each in tokens)
    return is_timed and any(coverage.unread(speech, coverage.midpoints(_spoken(tokens, pieces))))


def on_speech(tokens: Sequence[Token], pieces: Sequence[bytes], turn: Turn) -> list[Token]:
    """Without the words before and after the turn's speech, where a model goes on counting."""
    begins, ends = turn.speech[0].first / SAMPLE_RATE, turn.speech[-1].stop / SAMPLE_RATE
    words = (tokens[first:stop] for first, stop in pairwise([*word_starts(pieces), len(tokens)]))
    heard = (word for word in words if (word[0].start or 0) < ends and (word[-1].end or 0) > begins)
    return [token for word in heard for token in word]


def without_guessed_ending(
    tokens: Sequence[Token], pieces: Sequence[bytes], after: float = 0
) -> Sequence[Token]:
    """Up to the first unsure word that begins `after` that time, but at least one word.

    Among digits, a model guesses at further ones, and the mean confidence hides that.
    """
    later = (n for n in word_starts(pieces)[1:] if (tokens[n].start or 0) >= after)
    return tokens[: next((n for n in later if (tokens[n].logprob or 0) < _GUESSED), len(tokens))]


def words(pieces: Sequence[bytes]) -> Counter[str]:
    """A figure counts as the words that it is said in, so "7-210" is 7, 2 and 10."""
    text = b"".join(pieces).decode(errors="replace").casefold()
    return Counter(filter(None, map(bare, units(_NUMBER_WORD.sub(r" \g<0> ", text)))))


def echoes(whole: Counter[str], alone: Counter[str], behind: Counter[str]) -> bool:
    """Whether a second reading only adds words that the context has, in the `whole`."""
    return bool(alone) and alone < behind and set(behind - alone) <= set(whole - behind)


def has_grown(alone: Counter[str], behind: Counter[str]) -> bool:
    """Whether a second reading has more words than the first. After none, only repeats count."""
    return behind.total() > (alone.total() or len(behind))


def behind_earlier(turn: Turn, earlier: Samples, bank: Filterbank) -> list[Turn]:
    return _behind(FrameStream(bank).push(earlier, last=True), turn)


def behind_lead_in(turn: Turn, language: str, bank: Filterbank) -> list[Turn] | None:
    """The phrase takes on the turn's level and spectrum, as if it had come down the same line."""
    if (phrase := _lead_in(language, bank)) is None:
        return None
    alike = phrase + _speech_spectrum(turn.frames) - _speech_spectrum(phrase)
    return _behind(np.clip(alike, turn.frames.min(axis=0), turn.frames.max(axis=0)), turn)


def _spoken(tokens: Sequence[Token], pieces: Sequence[bytes]) -> list[Token]:
    texts = (each.decode(errors="replace").strip() for each in pieces)
    return [token for token, text in zip(tokens, texts, strict=True) if not is_punctuation(text)]


def _behind(context: Frames, turn: Turn) -> list[Turn]:
    missing = max(_PAUSE_FRAMES - turn.speech[0].first // FRAME_SHIFT, 0)
    quietest = turn.frames[turn.frames.mean(axis=1).argmin()]
    frames = np.concatenate([context, np.tile(quietest, (missing, 1))])
    speech = Stretch(0, len(context) * FRAME_SHIFT, FAINTEST_CLARITY)
    return [Turn(frames, [speech]), turn.with_lead_out(_LEAD_OUT_FRAMES)]


def _speech_spectrum(frames: Frames) -> Frames:
    """The mean of the loudest quarter of a second."""
    mean: Frames = frames[frames.mean(axis=1).argsort()[-FRAME_RATE // 4 :]].mean(axis=0)
    return mean


@cache
def _lead_in(language: str, bank: Filterbank) -> Frames | None:
    if not (path := LEAD_INS / f"{language}.ulaw").exists():
        return None
    [block] = PcmReader("mulaw", 16_000, 1).read(path.read_bytes())
    return FrameStream(bank).push(block.samples[:, 0], last=True)
