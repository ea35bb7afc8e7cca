"""The results as a picture."""

import math
from pathlib import Path

from tritone.bench.errors import BenchError, needing_extra
from tritone.bench.files import Batch, score
from tritone.bench.report import Report

with needing_extra():
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

_COLOURS = {"p50": "#0b7a75", "p95": "#e08e0b", "p99": "#b23a48"}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BenchError(f"the plot's name must end in .png, .svg or .pdf, unlike {path.name}")


def plot(report: Report, path: Path) -> None:
    """Each delay against the number of streams."""
    panels = [
        ("final", "End of speech to final", report.bounds.final_p95, "p95"),
        ("first_partial", "Start of speech to first partial", math.inf, ""),
        ("partial_interval", "Between partials", report.bounds.partial_interval_p50, "p50"),
    ]
    figure = Figure(figsize=(12, 4), layout="constrained")
    for axes, (delay, title, bound, bounded) in zip(figure.subplots(1, 3), panels, strict=True):
        _draw(axes, report, delay)
        if math.isfinite(bound):
            label = f"bound on {bounded}"
            axes.axhline(bound, color=_COLOURS[bounded], linestyle="--", linewidth=1, label=label)
        axes.set(title=title, xlabel="Live streams", ylabel="Seconds")
        axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
        axes.legend(frameon=False)
    files = f"; {_headline(report.batch)}" if report.batch else ""
    figure.suptitle(f"Streams held: {report.capacity}{files}")
    figure.savefig(path, dpi=120)


def _draw(axes: Axes, report: Report, delay: str) -> None:
    trials = report.ordered_trials
    streams = [trial.streams for trial in trials]
    for percentile, colour in _COLOURS.items():
        seconds = [getattr(getattr(trial, delay), percentile) for trial in trials]
        axes.plot(streams, seconds, "o-", color=colour, label=percentile)  # "never" leaves a gap
    if failed := [trial.streams for trial in trials if not trial.holds(report.bounds)]:
        axes.plot(failed, [0] * len(failed), "kx", clip_on=False, label="not held")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)


def _headline(batch: Batch) -> str:
    rates = ", ".join(f"{r.name} {r.percent:.1f}%" for r in score(batch.transcripts).values())
    return f"files: {rates}, real-time factor {batch.real_time_factor:.3f}"
