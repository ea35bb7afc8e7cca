"""Recordings in which it is known who speaks when: real calls and meetings, and assembled talks.

All but the calls come in two halves that share no recording: 0 for tuning, and 1 to report.
"""

import json
import random
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import soxr
from more_itertools import map_reduce

from perf.accuracy.checks import trimmed
from tritone.bench.rttm import Turn, read_rttm
from tritone_common.audio import SAMPLE_RATE, AudioFormat, Samples
from tritone_common.audio.files import AudioFile, read_audio

_TURN_SECONDS = (1.0, 6.0)
_TURNS_EACH = 4
_LEAST_SECONDS_OF_A_VOICE = 6
_FRAME = SAMPLE_RATE // 50
_PITCH_LAGS = slice(SAMPLE_RATE // 330, SAMPLE_RATE // 70)
_TELEPHONE_RATE, _MU = 8_000, 255
_AROUND_A_TURN, _LONGEST_GAP = 0.2, 1.2  # seconds
_ANSWERED = 0.75  # the share of turns after which the other side speaks


@dataclass(frozen=True, eq=False)
class Conversation:
    samples: Samples
    turns: Sequence[Turn]


@dataclass(frozen=True, eq=False)
class Call:
    channels: Samples  # [2, samples]: the caller, and the agent
    turns: Sequence[Turn]  # a speaker's name is the number of the channel
    texts: Sequence[str]  # of each channel

    @property
    def mixed(self) -> Conversation:
        return Conversation(self.channels.mean(axis=0), self.turns)

    def side(self, channel: int) -> Conversation:
        own = [each for each in self.turns if each.speaker == str(channel)]
        return Conversation(self.channels[channel], own)

    def said_on(self, channel: int) -> list[Samples]:
        own = self.side(channel).turns
        bounds = ((each.start - _AROUND_A_TURN, each.end + _AROUND_A_TURN) for each in own)
        return [
            self.channels[channel, int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
            for start, end in bounds
        ]


def read_channels(path: Path) -> Samples:
    """[channels, samples]."""
    with closing(AudioFile(path, AudioFormat("auto", split_channels=True))) as file:
        return np.concatenate(list(file)).T


def calls(speech: Path) -> list[Call]:
    found = []
    for entry in map(json.loads, (speech / "calls/manifest.jsonl").read_text().splitlines()):
        path, said = speech / "calls" / entry["audio_filepath"], entry["segments"]
        turns = [Turn(each["start"], each["end"], str(each["channel"])) for each in said]
        texts = [" ".join(each["text"] for each in said if each["channel"] == n) for n in (0, 1)]
        found.append(Call(read_channels(path), turns, texts))
    return found


def crossed(calls: Sequence[Call], count: int, seed: int) -> list[Conversation]:
    """One call's caller takes turns with another's agent, for more pairs of voices."""
    chance, conversations = random.Random(seed), []
    for one, other in chance.sample(list(permutations(calls, 2)), count):
        left, side = [one.said_on(0), other.said_on(1)], 1
        parts, turns, start = list[Samples](), [], 0.0
        while any(left):
            side = side if left[side] else 1 - side
            said, gap = left[side].pop(0), int(chance.uniform(0, _LONGEST_GAP) * SAMPLE_RATE)
            turns.append(Turn(start, start + len(said) / SAMPLE_RATE, str(side)))
            parts.append(np.pad(said / 2, (0, gap)))
            start += len(parts[-1]) / SAMPLE_RATE
            side = 1 - side if chance.random() < _ANSWERED else side
        conversations.append(Conversation(np.concatenate(parts), turns))
    return conversations


def meetings(speech: Path, half: int) -> list[Conversation]:
    paths = sorted(speech.glob("meetings/*.flac"))[half::2]
    return [Conversation(read_audio(each), read_rttm(each.with_suffix(".rttm"))) for each in paths]


def voices(speech: Path, half: int) -> list[Samples]:
    """All that each speaker of the English says, from the lowest voice to the highest."""
    files = map_reduce(sorted(speech.glob("en/*.flac")), lambda path: path.name.split("-")[0])
    said = (np.concatenate([trimmed(read_audio(each)) for each in own]) for own in files.values())
    enough = (each for each in said if len(each) >= _LEAST_SECONDS_OF_A_VOICE * SAMPLE_RATE)
    return sorted(enough, key=_pitch)[half::2]


def assembled(
    voices: Sequence[Samples], sizes: Iterable[int], telephone: bool, seed: int
) -> list[Conversation]:
    """One for each number of speakers. On the telephone, they are neighbours in pitch."""
    chance, conversations = random.Random(seed), []
    for size in sizes:
        lowest = chance.randrange(len(voices) - size + 1)
        chosen = voices[lowest : lowest + size] if telephone else chance.sample(voices, size)
        talk = take_turns(chosen, size * _TURNS_EACH, chance)
        conversations.append(
            Conversation(_over_a_line(talk.samples), talk.turns) if telephone else talk
        )
    return conversations


def take_turns(voices: Sequence[Samples], most: int, chance: random.Random) -> Conversation:
    """Turns follow each other with no gap, and may end within a sentence. No audio is repeated."""
    enough = int(most * _TURN_SECONDS[1] * SAMPLE_RATE)
    left = [voice[chance.randrange(max(len(voice) - enough, 1)) :] for voice in voices]
    parts, turns, speaker = [], list[Turn](), None
    for _ in range(most):
        able = [index for index, each in enumerate(left) if len(each) >= SAMPLE_RATE]
        if not (others := [each for each in able if each != speaker or len(voices) == 1]):
            break
        speaker = chance.choice(others)
        cut = _quietest_after(left[speaker], int(chance.uniform(*_TURN_SECONDS) * SAMPLE_RATE))
        part, left[speaker] = np.split(left[speaker], [cut])
        start = turns[-1].end if turns else 0.0
        parts.append(part)
        turns.append(Turn(start, start + len(part) / SAMPLE_RATE, str(speaker)))
    return Conversation(np.concatenate(parts), turns)


def _quietest_after(samples: Samples, first: int) -> int:
    """Within 0.4 s, which is likely to lie between two words."""
    if len(samples) < first + SAMPLE_RATE:
        return len(samples)
    frames = samples[first : first + 20 * _FRAME].reshape(-1, _FRAME)
    return first + int(frames.var(axis=1).argmin()) * _FRAME


def _pitch(samples: Samples) -> float:
    frames = samples[: len(samples) // (2 * _FRAME) * 2 * _FRAME].reshape(-1, 2 * _FRAME)
    loud = frames[frames.var(axis=1) > np.percentile(frames.var(axis=1), 70)]
    correlations = np.fft.irfft(np.abs(np.fft.rfft(loud, 4 * _FRAME)) ** 2)
    lags = correlations[:, _PITCH_LAGS].argmax(axis=1) + _PITCH_LAGS.start
    return SAMPLE_RATE / float(np.median(lags))


def _over_a_line(samples: Samples) -> Samples:
    narrow = np.clip(soxr.resample(samples, SAMPLE_RATE, _TELEPHONE_RATE), -1, 1)
    levels = np.rint(127 * np.log1p(_MU * np.abs(narrow)) / np.log1p(_MU))
    narrow = np.sign(narrow) * np.expm1(levels / 127 * np.log1p(_MU)) / _MU
    widened: Samples = soxr.resample(narrow.astype(np.float32), _TELEPHONE_RATE, SAMPLE_RATE)
    return widened
