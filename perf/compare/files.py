"""Recordings: against faster-whisper and onnx-asr, and on two cores against one."""

import asyncio
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from perf.compare.rows import CPU, PARAKEET, WER, Figure, Plan, Row, cpu_figures
from perf.peers import targets
from perf.peers.targets import Contender
from tritone.bench.clips import Clip, load_clips, to_bytes
from tritone.bench.files import score, transcribe_all
from tritone.bench.manifest import Utterance

MEMORY = "Peak memory, MB"
SPEED = "Audio seconds per second"

_TURBO = "openai/whisper-large-v3-turbo"
_CONNECTIONS = 8  # for each core
_PEER_BATCH_SIZE = 8
_LOOP = re.compile(r"(\D{2,40}?)\1{7}")  # eight times in a row


class _Work(NamedTuple):
    name: str
    contender: Contender
    clips: Sequence[Clip]
    connections: int


def utterances(plan: Plan) -> Iterator[Figure]:
    clips = list(load_clips(plan.utterances[:: plan.every]))
    with (
        targets.tritone(plan.model, python=plan.python) as ours,
        targets.faster_whisper(plan.model) as theirs,
    ):
        yield from _take_turns(
            plan.runs,
            *(_Work(f"Tritone, {n} at once", ours, clips, n) for n in (1, _CONNECTIONS, 32)),
            _Work("faster-whisper", theirs, clips, 1),
        )


def parakeet(plan: Plan) -> Iterator[Figure]:
    """onnx-asr has the same weights, and faster-whisper keeps Whisper."""
    clips = list(load_clips(plan.utterances[:: plan.every]))
    with (
        targets.tritone(PARAKEET, python=plan.python) as ours,
        targets.onnx_asr(PARAKEET) as same_weights,
        targets.faster_whisper(plan.model) as whisper,
    ):
        yield from _take_turns(
            plan.runs,
            _Work(f"Tritone, Parakeet, {_CONNECTIONS} at once", ours, clips, _CONNECTIONS),
            _Work("onnx-asr, Parakeet", same_weights, clips, 1),
            _Work("faster-whisper", whisper, clips, 1),
        )


def turbo(plan: Plan) -> Iterator[Figure]:
    clips = list(load_clips(plan.utterances[:: plan.turbo_every]))
    with (
        targets.tritone(_TURBO, python=plan.python) as ours,
        targets.faster_whisper(_TURBO) as theirs,
    ):
        yield from _take_turns(
            plan.runs,
            _Work(f"Tritone, {_CONNECTIONS} at once", ours, clips, _CONNECTIONS),
            _Work("faster-whisper", theirs, clips, 1),
        )


def long_file(plan: Plan) -> Iterator[Figure]:
    clips = [joined(plan.utterances, plan.long_seconds)]
    with (
        targets.tritone(plan.model, python=plan.python) as ours,
        targets.faster_whisper(plan.model, _PEER_BATCH_SIZE) as theirs,
    ):
        yield from _take_turns(
            plan.runs,
            _Work("Tritone", ours, clips, 1),
            _Work("faster-whisper, batched", theirs, clips, 1),
        )


def two_cores(plan: Plan) -> Iterator[Figure]:
    """Each core has the same work. On a machine with only two, the load shares the second."""
    clips = list(load_clips(plan.utterances[:: plan.every]))
    with (
        targets.tritone(plan.model, python=plan.python) as one,
        targets.tritone(plan.model, cores=2, python=plan.python) as two,
    ):
        yield from _take_turns(
            plan.runs,
            _Work("Tritone, one core", one, clips, _CONNECTIONS),
            _Work("Tritone, two cores", two, 2 * clips, 2 * _CONNECTIONS),
            memory=False,
        )


def _take_turns(runs: int, *works: _Work, memory: bool = True) -> Iterator[Figure]:
    """Alternating, so that a host whose speed drifts treats all alike."""
    for _, (_, target), clips, connections in works:
        openings = [replace(clip, audio=clip.audio[: to_bytes(4)]) for clip in clips[:connections]]
        asyncio.run(transcribe_all(target, openings, connections))  # to warm up
    for name, (server, target), clips, connections in runs * works:
        with server.measured(memory) as usage:
            batch = asyncio.run(transcribe_all(target, clips, connections))
        yield from cpu_figures(name, usage, batch.audio_seconds)
        yield SPEED, name, 1 / batch.real_time_factor
        if memory:
            yield MEMORY, name, usage.peak_bytes / 1e6
        yield WER, name, score(batch.transcripts)["en"].percent
        if sound := [each for each in batch.transcripts if not _LOOP.search(each.text)]:
            yield "... without transcripts that loop", name, score(sound)["en"].percent
        yield "Transcripts that loop", name, len(batch.transcripts) - len(sound)
        yield "Audio seconds", name, batch.audio_seconds


def joined(listed: Sequence[Utterance], seconds: float) -> Clip:
    """Every fourth recording first, for a range of voices, laid end to end."""
    parts = list[Clip]()
    for clip in load_clips(itertools.chain.from_iterable(listed[n::4] for n in range(4))):
        parts.append(clip)
        if sum(part.seconds for part in parts) >= seconds:
            break
    text = " ".join(part.utterance.text for part in parts)
    return Clip(replace(parts[0].utterance, text=text), b"".join(part.audio for part in parts))


ROWS = {
    "utterances": Row("Whisper, utterances", utterances, (CPU,)),
    "long-file": Row("Whisper, a long file", long_file, (CPU, MEMORY)),
    "parakeet": Row("Parakeet, utterances", parakeet, (CPU, WER)),
    "turbo": Row("Whisper turbo, utterances", turbo, (CPU, WER)),
    "two-cores": Row("Whisper, two cores against one", two_cores, (SPEED,)),
}
