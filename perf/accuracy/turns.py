"""Audio that comes in short turns: calls, meetings, dictated digits and sentences cut to pieces."""

import io
import itertools
import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jiwer
import numpy as np

from perf.accuracy.checks import Recording, recordings, trimmed
from perf.accuracy.conversations import read_channels
from perf.accuracy.telephone import PHONE_RATE, to_mulaw
from tritone.bench.scoring import ErrorRate, error_rate, normalize
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import AudioFile, read_audio
from tritone_common.protocol.audio_format import AudioFormat

OFFSETS_MS = (0, 7, 19)  # a few milliseconds decide many a close call

_PAUSE_SECONDS = 1.0
_LINE_NOISE = 3e-4  # -70 dB
_LONGEST_TURN, _SHORTEST_TURN = 2 * SAMPLE_RATE, SAMPLE_RATE // 2
_GAP = SAMPLE_RATE // 10  # a sentence is cut only where it is this long 25 dB below its peak
_GAP_ENERGY = 0.003
_SENTENCES_IN_A_CALL = 3
_SPELLINGS = {
    r"\balright\b": "all right",
    r"\bok\b": "okay",
    r"\b([ap]) m\b": r"\1m",
    r"\bone\b": "1",
    r"\bgood bye\b": "goodbye",
    r"\$(\d+)": r"\1 dollars",
    r"[^\w\s]": " ",
    r"(\d)": r" \1 ",
}
_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Digits(NamedTuple):
    right: int
    added: int


def calls(folder: Path) -> list[list[Recording]]:
    """Each call's two sides."""
    return [
        [
            Recording(
                side, " ".join(each["text"] for each in call["segments"] if each["channel"] == n)
            )
            for n, side in enumerate(read_channels(folder / call["audio_filepath"]))
        ]
        for call in _rows(folder / "manifest.jsonl")
    ]


def mixed(folder: Path, listing: str = "manifest.jsonl") -> list[Recording]:
    return [
        Recording(read_audio(folder / each["audio_filepath"]), each["text"])
        for each in _rows(folder / listing)
    ]


def dictated(folder: Path) -> list[Recording]:
    """All the digits in one stream: in the manifest's order, and shuffled within each voice."""
    digits, voices = (
        recordings(folder),
        [row["speaker"] for row in _rows(folder / "manifest.jsonl")],
    )
    chance = random.Random(0)
    shuffled = sorted(digits, key=lambda each: (voices[digits.index(each)], chance.random()))
    return [_in_turns(each) for each in (digits, shuffled)]


def cut_into_turns(sentences: Sequence[Recording]) -> list[Recording]:
    """Made-up calls: read sentences in pieces of a second or two, on a telephone line."""
    noise, lines = np.random.default_rng(0), []
    for _, alike in itertools.groupby(sentences, lambda each: each.language):
        own = list(alike)
        for first in range(0, len(own), _SENTENCES_IN_A_CALL):
            said = own[first : first + _SENTENCES_IN_A_CALL]
            pieces = [Recording(piece) for each in said for piece in _pieces(trimmed(each.samples))]
            samples = _in_turns(pieces).samples
            samples = _by_telephone(
                samples + noise.normal(0, _LINE_NOISE, len(samples)).astype("f")
            )
            lines.append(Recording(samples, " ".join(each.text for each in said), said[0].language))
    return lines


def delayed(audio: Sequence[Recording], milliseconds: int) -> list[Recording]:
    lead = milliseconds * SAMPLE_RATE // 1000
    return [replace(each, samples=np.pad(each.samples, (lead, 0))) for each in audio]


def errors(audio: Sequence[Recording], texts: Sequence[str]) -> ErrorRate:
    """In English each digit counts as a word, however a number is grouped or written."""
    if audio[0].language != "en":
        return error_rate((each.text for each in audio), texts, audio[0].language)
    said, heard = [spelled(each.text) for each in audio], list(map(spelled, texts))
    edits = jiwer.process_words(said, heard)
    wrong = edits.substitutions + edits.deletions + edits.insertions
    return ErrorRate(wrong, sum(len(each.split()) for each in said), "word")


def spelled(text: str) -> str:
    text = normalize(text)
    for pattern, written in _SPELLINGS.items():
        text = re.sub(pattern, written, text)
    return " ".join(text.split())


def digits_heard(dictation: Recording, text: str) -> Digits:
    """Only the digit's word or its figure counts, so "for" is not "four"."""
    words = re.findall(r"\d|[^\W\d]+", text.lower())
    heard = " ".join(_DIGITS[int(each)] if each.isdecimal() else each for each in words)
    counts = jiwer.process_words(dictation.text, heard)
    return Digits(counts.hits, counts.insertions)


def _rows(manifest: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, manifest.read_text("utf-8").splitlines()))


def _in_turns(turns: Sequence[Recording]) -> Recording:
    pause = int(_PAUSE_SECONDS * SAMPLE_RATE)
    samples = np.concatenate([np.pad(each.samples, pause // 2) for each in turns])
    return Recording(samples, " ".join(each.text for each in turns))


def _pieces(samples: Samples) -> Iterator[Samples]:
    if len(samples) > _LONGEST_TURN:
        total = np.cumsum(np.square(samples, dtype=np.float64))
        energies = total[_GAP:] - total[:-_GAP]
        gap = _SHORTEST_TURN + int(energies[_SHORTEST_TURN:-_SHORTEST_TURN].argmin())
        if energies[gap] < _GAP_ENERGY * energies.max():
            for half in np.split(samples, [gap + _GAP // 2]):
                yield from _pieces(trimmed(half))
            return
    yield samples


def _by_telephone(samples: Samples) -> Samples:
    line = AudioFile(io.BytesIO(to_mulaw(samples)), AudioFormat("mulaw", PHONE_RATE))
    return np.concatenate(list(line))[:, 0]
