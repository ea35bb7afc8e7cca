"""Whisper on recordings: against faster-whisper, and on two cores against one."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from perf.peers import targets
from perf.peers.targets import Contender
from perf.rows import CPU, Figure, Plan, Row, cpu_figures
from tritone.bench.clips import Clip, load_clips, to_bytes
from tritone.bench.files import score, transcribe_all

MEMORY = "Peak memory, MB"
SPEED = "Audio seconds per second"

_CONNECTIONS = 8  # for each core
_PEER_BATCH_SIZE = 8


def utterances(plan: Plan) -> Iterator[Figure]:
    clips = list(load_clips(plan.utterances[:: plan.every]))
    with targets.tritone(plan.model) as server:
        yield from _measure("Tritone", server, clips, _CONNECTIONS, plan.runs)
    with targets.faster_whisper(plan.model) as server:
        yield from _measure("faster-whisper", server, clips, 1, plan.runs)


def long_file(plan: Plan) -> Iterator[Figure]:
    clips = [_joined(plan)]
    with targets.tritone(plan.model) as server:
        yield from _measure("Tritone", server, clips, 1, plan.runs)
    with targets.faster_whisper(plan.model, _PEER_BATCH_SIZE) as server:
        yield from _measure("faster-whisper, batched", server, clips, 1, plan.runs)


def two_cores(plan: Plan) -> Iterator[Figure]:
    """On a machine with only two, the load takes its share of the second."""
    clips = list(load_clips(plan.utterances[:: plan.every]))
    for cores, name in enumerate(("Tritone, one core", "Tritone, two cores"), 1):
        with targets.tritone(plan.model, cores) as server:
            yield from _measure(name, server, clips, cores * _CONNECTIONS, plan.runs)


def _measure(
    name: str, contender: Contender, clips: Sequence[Clip], connections: int, runs: int
) -> Iterator[Figure]:
    server, target = contender
    openings = [replace(clip, audio=clip.audio[: to_bytes(4)]) for clip in clips[:connections]]
    asyncio.run(transcribe_all(target, openings, connections))  # to warm up
    for _ in range(runs):
        with server.measured() as usage:
            batch = asyncio.run(transcribe_all(target, clips, connections))
        yield from cpu_figures(name, usage, batch.audio_seconds)
        yield SPEED, name, 1 / batch.real_time_factor
        yield MEMORY, name, usage.peak_bytes / 1e6
        yield "WER, %", name, score(batch.transcripts)["en"].percent
        yield "Audio seconds", name, batch.audio_seconds


def _joined(plan: Plan) -> Clip:
    """Every fourth recording first, for a range of voices, laid end to end."""
    listed, parts = plan.utterances, list[Clip]()
    for clip in load_clips(itertools.chain.from_iterable(listed[n::4] for n in range(4))):
        parts.append(clip)
        if sum(part.seconds for part in parts) >= plan.long_seconds:
            break
    text = " ".join(part.utterance.text for part in parts)
    return Clip(replace(parts[0].utterance, text=text), b"".join(part.audio for part in parts))


ROWS = {
    "utterances": Row("Whisper, utterances", utterances, (CPU,)),
    "long-file": Row("Whisper, a long file", long_file, (CPU, MEMORY)),
    "two-cores": Row("Whisper, two cores against one", two_cores, (SPEED,)),
}
