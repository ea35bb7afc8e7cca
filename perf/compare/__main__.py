"""Tritone against its peers, with the same weights and audio: `make perf`.

    python -m perf.compare [ROW ...] [--runs N]

A server's whole process tree runs on one core, and the load on the others. Figures are medians.
The peers are installed under .tools/ at first use.
"""

import argparse
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from perf.compare import calls, files, overhead, results, streams, zipformer
from perf.compare.rows import Plan, add_common_arguments, positive
from perf.support.processes import leave_first_core
from tritone.bench.errors import BenchError

ROWS = files.ROWS | streams.ROWS | calls.ROWS | zipformer.ROWS | overhead.ROWS
ONLY_IF_NAMED = {"capacity"}  # a search takes many minutes
LONG = {"turbo", "live", "one-stream", "parakeet-live", "calls"}  # one run takes minutes


def read_arguments() -> tuple[dict[str, Plan], Path]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (default: all but capacity)"
    )
    add_common_arguments(parser)
    add = parser.add_argument
    add("--runs", type=positive, help="of every row (default: 3, and 1 of the long ones)")
    add("--every", type=positive, default=3, metavar="N", help="use every Nth utterance")
    add("--turbo-every", type=positive, default=9, metavar="N", help="the same, in the turbo row")
    add("--long-seconds", type=positive, default=300, help="of the long file")
    add("--live-seconds", type=positive, default=60, help="of each Whisper or Parakeet stream")
    add("--streams", type=positive, nargs="+", default=[8, 12], help="Tritone's, in the live row")
    add("--calls", type=positive, nargs="+", default=[8, 10], help="at once, in the calls row")
    add("--python", type=Path, help="of another release, to measure its server instead")
    add("--zipformer", type=lambda name: Path(name).resolve(), help="instead of the stand-in")
    add("--zipformer-seconds", type=positive, default=10, help="of each Zipformer stream")
    arguments = vars(parser.parse_args())
    names = arguments.pop("rows") or [name for name in ROWS if name not in ONLY_IF_NAMED]
    if unknown := set(names) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}; choose from {', '.join(ROWS)}")
    output, runs = arguments.pop("output"), arguments.pop("runs")
    plans = {name: Plan(runs=runs or (1 if name in LONG else 3), **arguments) for name in names}
    try:
        print(f"{len(plans[names[0]].utterances)} recordings; {results.machine()}")
    except BenchError as error:
        parser.error(error.message)
    return plans, output


def run_row(name: str, plan: Plan, output: Path) -> None:
    began, figures = time.monotonic(), []
    for figure in ROWS[name].measure(plan):
        figures.append(figure)
        if figure[0] == ROWS[name].plotted[0]:
            print(f"{name}: {figure[1]}: {figure[0]}: {figure[2]:.4g}", flush=True)
    summary, took = results.summarize(figures), round(time.monotonic() - began)
    results.show(f"{ROWS[name].title} (took {took} s)", summary)
    result = {"machine": results.machine(), "plan": asdict(plan), "figures": summary}
    kept = results.keep(output / "compare.json", name, result)
    results.draw(kept, ROWS, output / "compare.png")


def main() -> None:
    plans, output = read_arguments()
    output.mkdir(parents=True, exist_ok=True)
    leave_first_core()
    failed = []
    for name, plan in plans.items():
        try:
            run_row(name, plan, output)
        except Exception:  # the other rows are still worth their time
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")
    print(f"Wrote {output / 'compare.json'} and {output / 'compare.png'}")


if __name__ == "__main__":
    main()
