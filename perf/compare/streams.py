"""Streams at real-time pace: Whisper against WhisperLive, and Parakeet."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from perf.compare.rows import PARAKEET, WER, Figure, Plan, Row, cpu_figures
from perf.peers import targets
from perf.peers.targets import Contender
from tritone.bench.clips import Clip, sample_speech, to_bytes
from tritone.bench.latency import Script, Spread
from tritone.bench.live import Bounds, Caller, Load, find_capacity, run_trial
from tritone.bench.scoring import normalize
from tritone.bench.target import Target

FINAL_P50 = "End of speech to final, p50, s"
FINAL_P95 = "End of speech to final, p95, s"
LAST_WORDS = "End of speech to its last words shown, p50, s"
INTERVAL = "Between partials, p50, s"
HELD = "Streams held"

_MOST_STREAMS = 64
_EARLY_SECONDS = 0.5  # a last word can be guessed before it is over


def live(plan: Plan) -> Iterator[Figure]:
    """WhisperLive gets one stream, as one already fills its core."""
    with targets.tritone(plan.model, python=plan.python) as server:
        for streams in plan.streams:
            yield from _measure(f"Tritone, {streams} streams", server, streams, plan)
    with targets.whisper_live(plan.model) as server:
        yield from _measure("WhisperLive, 1 stream", server, 1, plan)


def one_stream(plan: Plan) -> Iterator[Figure]:
    with targets.tritone(plan.model, python=plan.python) as server:
        yield from _measure("Tritone, 1 stream", server, 1, plan)


def parakeet(plan: Plan) -> Iterator[Figure]:
    with targets.tritone(PARAKEET, python=plan.python) as server:
        yield from _measure("Tritone, 4 streams", server, 4, plan)
        yield from _measure("Tritone, 1 stream", server, 1, plan)


def capacity(plan: Plan) -> Iterator[Figure]:
    """Within the default bounds of `tritone bench`."""
    with targets.tritone(plan.model, python=plan.python) as (_, target):
        for clips in _runs(target, plan):
            yield HELD, "Tritone", _search(target, clips, plan.streams[0], plan)
    with targets.whisper_live(plan.model) as (_, target):
        for clips in _runs(target, plan):
            yield HELD, "WhisperLive", _search(target, clips, 1, plan)


def _search(target: Target, clips: Sequence[Clip], first: int, plan: Plan) -> int:
    async def holds(streams: int) -> bool:
        trial = await run_trial(target, clips, streams, Load(plan.live_seconds))
        return trial.holds(Bounds())

    return asyncio.run(find_capacity(holds, first, _MOST_STREAMS))


def _runs(target: Target, plan: Plan) -> Iterator[list[Clip]]:
    """Warm up, and then start each run elsewhere in the speech, as one hears little of it."""
    clips = sample_speech(plan.utterances)
    opening = replace(clips[0], audio=clips[0].audio[: to_bytes(1.5)])
    asyncio.run(run_trial(target, [opening], 1, Load(patience=120)))
    for run in range(plan.runs):
        first = run * len(clips) // plan.runs
        yield clips[first:] + clips[:first]


def _measure(name: str, contender: Contender, streams: int, plan: Plan) -> Iterator[Figure]:
    server, target = contender
    for clips in _runs(target, plan):
        with server.measured() as usage:
            trial = asyncio.run(run_trial(target, clips, streams, Load(plan.live_seconds)))
        shown = Spread.of(delay for caller in trial.callers for delay in _last_words(caller))
        audio_seconds = sum(caller.script.seconds for caller in trial.callers)
        said = [clip for caller in trial.callers for clip in _script(caller).clips]
        yield FINAL_P50, name, trial.final.p50
        yield FINAL_P95, name, trial.final.p95
        yield LAST_WORDS, name, shown.p50 if shown.count else math.nan
        yield "Start of speech to first partial, p50, s", name, trial.first_partial.p50
        yield INTERVAL, name, trial.partial_interval.p50
        yield WER, name, trial.error_rates["en"].percent
        yield from cpu_figures(name, usage, audio_seconds)
        yield "Utterances", name, trial.final.count
        yield "... of which repeated", name, len(said) - len(set(said))
        yield "Seconds of each stream", name, audio_seconds / streams
        yield "Failed streams", name, trial.failures.total()


def _script(caller: Caller) -> Script:
    assert isinstance(caller.script, Script)
    return caller.script


def _last_words(caller: Caller) -> Iterator[float]:
    """When each clip's last two words first showed, even in a partial, if they ever did.

    This is fair to a server that shows text early but is slow to call it final.
    """
    heard = [(at, f" {normalize(result.text)} ") for at, result in caller.heard]
    for clip, (_, end) in zip(_script(caller).clips, _script(caller).turns(), strict=True):
        words = f" {' '.join(normalize(clip.utterance.text).split()[-2:])} "
        if times := [at for at, text in heard if at > end - _EARLY_SECONDS and words in text]:
            yield max(times[0] - end, 0)


ROWS = {
    "live": Row("Whisper, live", live, (FINAL_P95, LAST_WORDS)),
    "one-stream": Row("Whisper, one live stream", one_stream, (FINAL_P50,)),
    "parakeet-live": Row("Parakeet, live", parakeet, (FINAL_P95,)),
    "capacity": Row("Whisper, the most live streams", capacity, (HELD,)),
}
