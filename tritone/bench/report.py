"""The results as tables and as JSON."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from tritone.bench.files import Batch, score, score_speakers
from tritone.bench.latency import Spread
from tritone.bench.live import Bounds, Load, Trial
from tritone.bench.scoring import ErrorRate

_LATE_SENDER_SECONDS = 0.25


@dataclass
class Report:
    load: Load
    bounds: Bounds
    settings: Mapping[str, Any] = field(default_factory=dict)  # the server's, for live streams
    batch: Batch | None = None
    trials: list[Trial] = field(default_factory=list)

    @property
    def capacity(self) -> int:
        """The most streams that were seen to hold."""
        return max((each.streams for each in self.trials if each.holds(self.bounds)), default=0)

    @property
    def ordered_trials(self) -> list[Trial]:
        return sorted(self.trials, key=lambda trial: trial.streams)

    def to_json(self) -> dict[str, Any]:
        live = {
            "endpoint_ms": self.settings.get("endpoint_ms"),
            "load": asdict(self.load),
            "bounds": _finite(asdict(self.bounds)),
            "capacity": self.capacity,
            "trials": [trial_json(trial, self.bounds) for trial in self.ordered_trials],
        }
        return {
            "files": _batch_json(self.batch) if self.batch else None,
            "live": live if self.trials else None,
        }

    def describe_live(self) -> Iterator[RenderableType]:
        delays = ("First partial", "Partial interval", "Speech to final")
        headings = ("Streams", *(f"{name}\np50   p95   p99" for name in delays), "Errors", "Holds")
        columns = (Column(heading, justify="right") for heading in headings)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
        for trial in self.ordered_trials:
            table.add_row(
                str(trial.streams),
                *map(_cell, (trial.first_partial, trial.partial_interval, trial.final)),
                "\n".join(f"{rate.percent:.1f}%" for rate in trial.error_rates.values()),
                "yes" if trial.holds(self.bounds) else "no",
            )
        wait = f"{self.settings['endpoint_ms']} ms of silence"
        if self.settings.get("turn_detection") == "model":
            wait = f"the turn model, or {wait}"
        if self.load.finalize_after is not None:
            wait = f"a finalize {self.load.finalize_after * 1000:.0f} ms after the speech"
        yield Text(f"Live, in seconds; finals wait for {wait}", "bold")
        yield table
        for trial in self.ordered_trials:
            yield from (Text(f"With {trial.streams}: {note}") for note in _notes(trial))
        untried = "" if self.capacity < self.ordered_trials[-1].streams else " (no more were tried)"
        yield Text(
            f"Streams held: {self.capacity}{untried}, with finals within "
            f"{self.bounds.final_p95:g} s of the end of speech (p95) and a partial every "
            f"{self.bounds.partial_interval_p50:g} s (p50)"
        )


def describe_files(batch: Batch) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    table.add_row("Recordings", f"{len(batch.transcripts)}, {batch.audio_seconds:.1f} s in all")
    for language, rate in score(batch.transcripts).items():
        table.add_row(Text(f"Errors, {language}"), str(rate))
    if any(each.utterance.turns for each in batch.transcripts):
        errors = score_speakers(batch.transcripts)
        table.add_row("Speakers", str(errors or "none were given: serve with --speaker-model"))
    table.add_row(
        "Real-time factor",
        f"{batch.real_time_factor:.4f} ({1 / batch.real_time_factor:.1f} times real time), "
        f"{batch.connections} at once",
    )
    if batch.retries:
        table.add_row("Retries", f"{batch.retries}, as the server was busy")
    yield Text("Files", "bold")
    yield table


def trial_json(trial: Trial, bounds: Bounds) -> dict[str, Any]:
    return {
        "streams": trial.streams,
        "holds": trial.holds(bounds),
        "first_partial": _finite(asdict(trial.first_partial)),
        "partial_interval": _finite(asdict(trial.partial_interval)),
        **_finite({"speech_per_partial": trial.speech_per_partial}),
        "final": _finite(asdict(trial.final)),
        "speech_started": _finite(asdict(trial.onset)),
        "cut_off": trial.cut_off,
        "unanswered": trial.unanswered,
        "failures": dict(trial.failures),
        "sender_behind": round(trial.behind, 4),
        "error_rates": _rates_json(trial.error_rates),
    }


def _batch_json(batch: Batch) -> dict[str, Any]:
    speakers = score_speakers(batch.transcripts)
    return {
        "connections": batch.connections,
        "audio_seconds": batch.audio_seconds,
        "wall_seconds": batch.wall_seconds,
        "real_time_factor": batch.real_time_factor,
        "retries": batch.retries,
        "error_rates": _rates_json(score(batch.transcripts)),
        "speakers": speakers
        and {
            "word_percent": speakers.word_percent,
            "der_percent": speakers.der_percent,
            **asdict(speakers),
        },
        "transcripts": [
            {
                "path": str(each.utterance.path),
                "start": each.utterance.start,
                "reference": each.utterance.text,
                "text": each.text,
            }
            for each in batch.transcripts
        ],
    }


def _rates_json(rates: Mapping[str, ErrorRate]) -> dict[str, Any]:
    return {language: {"percent": rate.percent, **asdict(rate)} for language, rate in rates.items()}


def _finite(values: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no infinity."""
    return {name: round(each, 4) if math.isfinite(each) else None for name, each in values.items()}


def _cell(spread: Spread) -> str:
    values = (spread.p50, spread.p95, spread.p99)
    return " ".join(f"{value:5.2f}" if math.isfinite(value) else "never" for value in values)


def _notes(trial: Trial) -> Iterator[str]:
    if trial.onset.count:
        yield f"speech_started came after (p50, p95, p99) {_cell(trial.onset)}"
    if trial.cut_off:
        yield f"{trial.cut_off} of {trial.final.count} recordings were cut off before their end"
    if trial.failures:
        yield f"{trial.failures.total()} failed, as in: {trial.failures.most_common(1)[0][0]}"
    if trial.unanswered:
        yield f"{trial.unanswered} of {trial.final.count} recordings had no final for their end"
    if trial.behind > _LATE_SENDER_SECONDS:
        yield (
            f"audio left up to {trial.behind:.2f} s late, as this machine was too busy "
            "or the server stopped reading; the delays include that"
        )
