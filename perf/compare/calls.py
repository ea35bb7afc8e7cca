"""Recorded two-channel calls at real-time pace, and the bare model on the same speech."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr

from perf.compare.rows import CPU, PARAKEET, WER, Figure, Plan, Row, cpu_figures
from perf.compare.streams import FINAL_P50, FINAL_P95, INTERVAL
from perf.peers import targets
from tritone.bench.calls import RecordedCall, load_calls, run_calls
from tritone.bench.live import Caller, Load
from tritone.bench.manifest import read_manifest
from tritone.engine.audio import SAMPLE_RATE, Samples
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families import Family
from tritone.engine.families.interface import Step
from tritone.engine.runtime import Runtime
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone_common.audio.pcm import to_floats
from tritone_common.protocol.options import Options

_MARGIN_SECONDS = 0.16


def calls(plan: Plan) -> Iterator[Figure]:
    """An audio second here is one of a call, with both its channels.

    The first load also runs without partials, and the bare model reads that run's turns.
    """
    recorded = load_calls(read_manifest(plan.speech / "calls"), plan.live_seconds)
    load = Load(plan.live_seconds)
    with targets.tritone(PARAKEET, python=plan.python) as (server, target):
        asyncio.run(run_calls(target, recorded, 1, replace(load, seconds=6)))
        loads = [(f"Tritone, {lines} calls", lines, target) for lines in plan.calls]
        name, lines, _ = loads[0]
        loads.append((f"{name}, no partials", lines, target.with_options(partials=False)))
        for name, lines, asked in plan.runs * loads:
            with server.measured(memory=False) as usage:
                trial = asyncio.run(run_calls(asked, recorded, lines, load))
            yield FINAL_P50, name, trial.final.p50
            yield FINAL_P95, name, trial.final.p95
            yield INTERVAL, name, trial.partial_interval.p50
            yield "Speech for each partial, s", name, trial.speech_per_partial
            yield from ((WER, name, rate.percent) for rate in trial.error_rates.values())
            seconds = sum(caller.script.seconds for caller in trial.callers)
            yield from cpu_figures(name, usage, seconds)
            yield "Turns", name, trial.final.count
            yield "Failed calls", name, trial.failures.total()
    turns = [turn for caller in trial.callers for turn in _turns(caller)]
    for name, cost in _bare_model(turns):
        yield CPU, name, cost / seconds


def _turns(caller: Caller) -> Iterator[Samples]:
    call = caller.script
    assert isinstance(call, RecordedCall)
    sides = to_floats(np.frombuffer(call.audio, "<i2")).reshape(-1, 2)
    for _, final in caller.heard:
        if final.final and final.text and final.start is not None and final.end is not None:
            first = max(round((final.start - _MARGIN_SECONDS) * call.sample_rate), 0)
            stop = round((final.end + _MARGIN_SECONDS) * call.sample_rate)
            yield soxr.resample(sides[first:stop, final.channel], call.sample_rate, SAMPLE_RATE)


def _bare_model(turns: Sequence[Samples]) -> Iterator[tuple[str, float]]:
    """CPU seconds in this process, to read each turn once with no partial and no context."""
    folder = prepare_model(PARAKEET, Build()).folder
    family = Family.of(folder)
    model, bank = (
        family.loading.load(folder, Runtime()),
        family.description.traits(folder).filterbank,
    )
    frames = [FrameStream(bank).push(turn, last=True) for turn in turns]
    options = Options(language="en", vad=False)
    for size, name in {8: "The bare model, 8 turns at once", 1: "The bare model"}.items():
        began = time.process_time()
        for first in range(0, len(frames), size):
            model.advance([Step(model.open(options), f, True) for f in frames[first:][:size]])
        yield name, time.process_time() - began


ROWS = {"calls": Row("Parakeet, two-channel calls", calls, (FINAL_P95,))}
