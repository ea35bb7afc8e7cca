"""Recordings sent as fast as the server takes them, over many connections."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tritone.bench.clips import Clip, to_bytes
from tritone.bench.errors import BenchError
from tritone.bench.manifest import Utterance
from tritone.bench.rttm import Turn
from tritone.bench.scoring import ErrorRate, error_rate, primary_tag
from tritone.bench.target import Call, Result, Target
from tritone_common.process.tasks import together
from tritone_common.protocol.errors import TritoneError
from tritone_common.transcript.text import HAN

if TYPE_CHECKING:
    from tritone.bench.speakers import SpeakerErrors

_PACKET_BYTES = to_bytes(30)
_RETRY_SECONDS = 0.25
_PATIENCE_SECONDS = 120  # and ten times the recording's length


@dataclass(frozen=True)
class Transcript:
    utterance: Utterance
    text: str
    detected: str | None  # the language that the server heard
    words: tuple[Turn, ...] = ()  # if they have speakers

    @classmethod
    def of(cls, utterance: Utterance, results: Iterable[Result]) -> "Transcript":
        finals = [result for result in results if result.final and result.text]
        detected = next((final.language for final in finals), None)
        words = tuple(word for final in finals for word in final.words)
        return cls(utterance, " ".join(final.text for final in finals), detected, words)


@dataclass(frozen=True)
class Batch:
    connections: int
    transcripts: Sequence[Transcript]
    audio_seconds: float
    wall_seconds: float
    retries: int

    @property
    def real_time_factor(self) -> float:
        return self.wall_seconds / self.audio_seconds


async def transcribe_all(
    target: Target,
    clips: Iterable[Clip],
    connections: int,
    on_each: Callable[[], None] = lambda: None,
) -> Batch:
    """The transcripts are in the order of the clips. One that fails for good fails them all."""
    waiting, reading = enumerate(clips), asyncio.Lock()
    transcripts: dict[int, Transcript] = {}
    audio_seconds, retries = 0.0, 0

    async def take() -> tuple[int, Clip] | None:
        async with reading:
            return await asyncio.to_thread(next, waiting, None)

    async def work() -> None:
        nonlocal audio_seconds, retries
        while taken := await take():
            index, clip = taken
            transcripts[index], refusals = await _insist(target, clip)
            audio_seconds += clip.seconds
            retries += refusals
            on_each()

    began = time.monotonic()
    await together(*(work() for _ in range(connections)))
    in_order = [transcripts[index] for index in range(len(transcripts))]
    return Batch(connections, in_order, audio_seconds, time.monotonic() - began, retries)


def score(transcripts: Sequence[Transcript]) -> Mapping[str, ErrorRate]:
    """By language. Recordings that name none are taken to share one."""
    transcripts = [each for each in transcripts if each.utterance.text or not each.utterance.turns]
    unnamed = [each for each in transcripts if not each.utterance.language]
    guess = _likeliest_language(unnamed)
    groups = defaultdict(list)
    for each in transcripts:
        groups[primary_tag(each.utterance.language or guess)].append(each)
    return {
        language: error_rate((t.utterance.text for t in group), (t.text for t in group), language)
        for language, group in sorted(groups.items())
    }


def score_speakers(transcripts: Sequence[Transcript]) -> "SpeakerErrors | None":
    """Over the recordings that have an RTTM file. None if the server gave no labels."""
    known = [each for each in transcripts if each.utterance.turns]
    if not any(each.words for each in known):
        return None
    from tritone.bench.speakers import SpeakerErrors, speaker_errors  # it takes seconds

    return sum(
        (speaker_errors(each.utterance.turns, each.words) for each in known), SpeakerErrors()
    )


def _likeliest_language(transcripts: Sequence[Transcript]) -> str:
    if heard := Counter(each.detected for each in transcripts if each.detected):
        return heard.most_common(1)[0][0]
    written = "".join(each.utterance.text for each in transcripts)
    han = len(re.findall(f"[{HAN}]", written))
    return "zh" if han > len(written) / 4 else "en"


async def _insist(target: Target, clip: Clip) -> tuple[Transcript, int]:
    """A busy server is asked again. Also returns how often."""
    retries, patience = 0, _PATIENCE_SECONDS + 10 * clip.seconds
    problem = f"no answer within {patience:.0f} s"
    try:
        async with asyncio.timeout(patience):
            while True:
                try:
                    return await _transcribe(target, clip), retries
                except TritoneError as error:
                    problem = error.message
                    if not error.retryable:
                        break
                retries += 1
                await asyncio.sleep(_RETRY_SECONDS)
    except TimeoutError:
        pass
    raise BenchError(f"{clip.utterance.path}: {problem}")


async def _transcribe(target: Target, clip: Clip) -> Transcript:
    results: list[Result] = []

    async def send(call: Call) -> None:
        for first in range(0, len(clip.audio), _PACKET_BYTES):
            await call.send(clip.audio[first : first + _PACKET_BYTES])
        await call.end()

    async def listen(call: Call) -> None:
        results.extend([result async for result in call.results()])

    async with target.call(clip.utterance.language, live=False) as call:
        await together(send(call), listen(call))
    return Transcript.of(clip.utterance, results)
