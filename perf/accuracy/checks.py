"""The kinds of audio on which accuracy is judged, and how each is scored."""

import asyncio
import itertools
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jiwer
import numpy as np

from tritone.bench.clips import Clip
from tritone.bench.manifest import Utterance, read_manifest
from tritone.bench.scoring import ErrorRate, error_rate, normalize
from tritone_client import AsyncClient, Final
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

Transcribe = Callable[[Samples], Awaitable[str]]

_AT_ONCE = 8
_CLIPS_IN_A_FILE = 10
_LONGEST_JOINED_SECONDS = 12
_PAUSE_SECONDS = (0.3, 1.5)
# A clip is lost if it falls short of both. One that is only misheard keeps most of its letters.
_LEAST_WORDS_FOUND, _LEAST_LETTERS_FOUND = 0.4, 0.65
_WORD, _LETTER = r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+", r"\S"
_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_LINE_NOISE = 3e-4  # -70 dB


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples
    text: str = ""
    language: str = "en"


@dataclass(frozen=True)
class Transcriber:
    """Finals do not depend on the pace, so live audio need not be waited for."""

    url: str
    options: dict[str, Any] = field(default_factory=dict)
    live: bool = False

    async def __call__(self, samples: Samples) -> str:
        options: dict[str, Any] = (
            {"partials": False} if self.live else {"recording": True}
        ) | self.options
        async with AsyncClient(self.url, timeout=600).stream(samples, **options) as stream:
            return " ".join([event.text async for event in stream if isinstance(event, Final)])


def recordings(folder: Path) -> list[Recording]:
    usual = "zh" if folder.name == "zh" else "en"
    return [
        Recording(read_audio(each.path), each.text, each.language or usual)
        for each in read_manifest(folder / "manifest.jsonl")
    ]


async def texts(transcribe: Transcribe, audio: Sequence[Recording]) -> list[str]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def read(recording: Recording) -> str:
        async with room:
            return (await transcribe(recording.samples)).strip()

    return await asyncio.gather(*map(read, audio))


async def errors(transcribe: Transcribe, audio: Sequence[Recording]) -> ErrorRate:
    references = [each.text for each in audio]
    return error_rate(references, await texts(transcribe, audio), audio[0].language)


def draw_files(
    pools: Sequence[Sequence[Recording]], clips: int, seed: int
) -> list[list[Recording]]:
    """The clips of each file. Every pool is as likely as another, and no file has a clip twice."""
    chance, files = random.Random(seed), list[list[Recording]]()
    short = [
        [each for each in pool if len(each.samples) <= _LONGEST_JOINED_SECONDS * SAMPLE_RATE]
        for pool in pools
    ]
    for _ in range(clips // _CLIPS_IN_A_FILE):
        drawn: dict[Recording, None] = {}
        while len(drawn) < _CLIPS_IN_A_FILE:
            drawn[chance.choice(chance.choice(short))] = None
        files.append(list(drawn))
    return files


async def lost_clips(
    transcribe: Transcribe, files: Sequence[Sequence[Recording]], seed: int
) -> list[str]:
    """What clips say alone that is missing when they are joined.

    In every second file they are trimmed first, so that the pauses are no longer than stated.
    """
    chance = random.Random(seed)

    def join(clips: Sequence[Recording], trim: bool) -> Recording:
        pauses = (np.zeros(int(chance.uniform(*_PAUSE_SECONDS) * SAMPLE_RATE)) for _ in clips)
        spoken = (trimmed(each.samples) if trim else each.samples for each in clips)
        return Recording(np.concatenate(list(map(np.append, spoken, pauses)), dtype=np.float32))

    distinct = list(dict.fromkeys(itertools.chain.from_iterable(files)))
    alone = dict(zip(distinct, await texts(transcribe, distinct), strict=True))
    joined = await texts(transcribe, [join(each, n % 2 == 1) for n, each in enumerate(files)])
    lost = []
    for clips, text in zip(files, joined, strict=True):
        said = [alone[each] for each in clips]
        shares = zip(said, _found(said, text, _WORD), _found(said, text, _LETTER), strict=True)
        lost += [own for own, a, b in shares if a < _LEAST_WORDS_FOUND and b < _LEAST_LETTERS_FOUND]
    return lost


def on_a_line(digits: Sequence[Recording], padding: str) -> list[Recording]:
    """As they are ("bare"), or with half a second of "silence" or of faint "noise" around them."""
    noise = np.random.default_rng(0)

    def pad(samples: Samples) -> Samples:
        padded = np.pad(samples, SAMPLE_RATE // 2 * (padding != "bare"))
        hiss = noise.normal(0, _LINE_NOISE * (padding == "noise"), len(padded))
        return (padded + hiss).astype(np.float32)

    return [replace(each, samples=pad(each.samples)) for each in digits]


async def right_digits(transcribe: Transcribe, digits: Sequence[Recording]) -> int:
    """Only the digit's word or its figure counts, so "for" is not "four"."""
    return sum(
        re.findall(r"\w+", text.lower()) in ([digit.text], [str(_DIGITS.index(digit.text))])
        for digit, text in zip(digits, await texts(transcribe, digits), strict=True)
    )


def trimmed(samples: Samples) -> Samples:
    first, last = Clip(Utterance(Path(), ""), to_s16le(samples)).speech
    return samples[max(int((first - 0.05) * SAMPLE_RATE), 0) : int((last + 0.05) * SAMPLE_RATE)]


def _found(parts: Sequence[str], whole: str, unit: str) -> list[float]:
    """The share of each part's units that the whole has in their place."""

    def units(text: str) -> list[str]:
        simplified = (normalize(word, "zh") for word in text.split())
        return re.findall(unit, " ".join(simplified))

    expected = list(map(units, parts))
    is_found = np.zeros(sum(map(len, expected)), bool)
    edits = jiwer.process_words(" ".join(itertools.chain(*expected)), " ".join(units(whole)))
    for edit in edits.alignments[0]:
        is_found[edit.ref_start_idx : edit.ref_end_idx] = edit.type == "equal"
    shares = np.split(is_found, np.cumsum(list(map(len, expected)))[:-1])
    return [float(each.mean()) if len(each) else 1.0 for each in shares]
