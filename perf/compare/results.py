"""The comparison's results: kept as JSON, printed and drawn."""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Picture
from rich import box
from rich.console import Console
from rich.table import Column, Table

from perf.compare.rows import Figure, Row
from perf.support.processes import CORES

OURS, THEIRS = "#0b7a75", "#9aa5ad"

Summary = dict[str, dict[str, dict[str, Any]]]  # by measure and contender: "median" and "runs"


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else 'an unknown processor'}, {len(CORES)} cores"


def summarize(figures: Iterable[Figure]) -> Summary:
    """NaN is a run that could not tell, and is left out. Infinity becomes None: never."""
    runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for measure, contender, value in figures:
        if not math.isnan(value):
            runs[measure][contender].append(value)
    return {
        measure: {
            name: {"median": _plain(statistics.median(values)), "runs": list(map(_plain, values))}
            for name, values in contenders.items()
        }
        for measure, contenders in runs.items()
    }


def show(title: str, summary: Summary) -> None:
    names = list(dict.fromkeys(name for contenders in summary.values() for name in contenders))
    columns = (Column(name, justify="right") for name in names)
    table = Table(title, *columns, box=box.SIMPLE_HEAD)
    for measure, each in summary.items():
        table.add_row(measure, *(_text(each[n]["median"]) if n in each else "" for n in names))
    Console().print(table)


def keep(path: Path, row: str, result: Mapping[str, Any]) -> dict[str, Any]:
    """Replace one row of the file, so that rows run alone add up. Returns them all."""
    kept = (json.loads(path.read_text()) if path.exists() else {}) | {row: result}
    path.write_text(json.dumps(kept, indent=2, default=str) + "\n")
    return kept


def draw(kept: Mapping[str, Any], rows: Mapping[str, Row], path: Path) -> None:
    """Bars are medians, and dots the runs."""
    panels = [
        (row.title, measure, contenders)
        for name, row in rows.items()
        for measure in row.plotted
        if name in kept and (contenders := kept[name]["figures"].get(measure))
    ]
    height = math.ceil(len(panels) / 2)
    picture = Picture(figsize=(11, 0.3 + 1.7 * height), layout="constrained")
    for index, (title, measure, contenders) in enumerate(panels, 1):
        axes = picture.add_subplot(height, 2, index)
        for place, (name, each) in enumerate(contenders.items()):
            runs = [value for value in each["runs"] if value is not None]
            colour = OURS if name.startswith("Tritone") else THEIRS
            axes.barh(place, each["median"] or 0, 0.6, color=colour)
            axes.plot(runs, [place] * len(runs), "k.", markersize=3)
            axes.text(max(runs, default=0), place, f"  {_text(each['median'])}", va="center")
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.set_yticks(range(len(contenders)), list(contenders))
        axes.set(xlabel=measure, xlim=(0, axes.get_xlim()[1] * 1.15), ylim=(place + 0.6, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    picture.suptitle("; ".join({result["machine"] for result in kept.values()}), fontsize=9)
    picture.savefig(path, dpi=120)


def _plain(value: float) -> float | None:
    return float(f"{value:.4g}") if math.isfinite(value) else None


def _text(value: float | None) -> str:
    if value is None:
        return "never"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
