"""Checks every family's tokens on a GPU, and measures files and live streams: `make perf-gpu`.

    python -m perf.gpu [STEP ...] [--rehearse]

Each step runs without and with the CUDA graphs of --fixed-shapes. --rehearse takes the same steps
on the CPU, with tiny models and little load, so its speeds mean nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import traceback
from dataclasses import asdict, replace
from pathlib import Path

from perf.compare import results
from perf.compare.rows import english, positive
from perf.gpu import loads
from perf.gpu.loads import Plan
from perf.support.processes import ROOT
from tritone.bench.errors import BenchError
from tritone.engine.errors import SetupError
from tritone.node.process.hardware import choose_gpus

STEPS = ("tokens", "files", "live")
GOALS = "The goals: 3,000 audio seconds per second for Parakeet's files, and 1,000 live streams."


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP", help=f"of {', '.join(STEPS)} (default: all)")
    add("--rehearse", action="store_true", help="on the CPU, with tiny models")
    add("--speech", default=os.environ.get("TRITONE_TEST_SPEECH"), help="or TRITONE_TEST_SPEECH")
    add("--output", type=Path, default=Path("build/perf"), help="a folder")
    add("--model", dest="models", action="append", help="instead of the usual ones; repeatable")
    add("--streams", type=positive, action="append", help="live streams to try; repeatable")
    for flag in ("--workers", "--stage-instances", "--instances", "--max-batch-size"):
        add(flag, type=positive, help="as for `tritone serve`")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)!r}; choose from {', '.join(STEPS)}")
    return arguments


def check_tokens(rehearses: bool) -> None:
    """With a GPU, that includes trained Parakeet and Whisper turbo."""
    switch = "TRITONE_TEST_GPU_ON_CPU" if rehearses else "TRITONE_TEST_HUB"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/engine/test_gpu.py"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {switch: "1"}, check=True)


def measure(step: str, plan: Plan, speech: Path, output: Path) -> list[str]:
    """Return the runs that failed. The others are still worth their time."""
    load, usual = (
        (loads.files, plan.file_models) if step == "files" else (loads.live, plan.live_models)
    )
    figures, failed = [], []
    for model in usual:
        for fixed_shapes in (False, True):
            name = Path(model).name + ", fixed shapes" * fixed_shapes
            print(f"{step}: {name}", flush=True)
            try:
                with loads.serving(plan, model, fixed_shapes) as url:
                    for what, value in load(plan, url, english(speech)):
                        figures.append((what, name, value))
            except Exception:
                traceback.print_exc()
                failed.append(f"{step} ({name})")
    summary = results.summarize(figures)
    results.show(f"{step.capitalize()} on {plan.device}", summary)
    kept = {"machine": machine(plan), "plan": asdict(plan), "figures": summary, "failed": failed}
    (output / f"{plan.device}-{step}.json").write_text(json.dumps(kept, indent=2) + "\n")
    return failed


def machine(plan: Plan) -> str:
    if plan.device == "cpu":
        return results.machine()
    query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
    return f"{subprocess.getoutput(' '.join(query))}; {results.machine()}"


def main() -> None:
    arguments = read_arguments()
    steps = arguments.steps or STEPS
    plan = loads.REHEARSAL if arguments.rehearse else loads.FULL
    try:
        choose_gpus(plan.device, runs_here=True)
    except SetupError as error:
        sys.exit(f"This needs a GPU ({error}).\nTo rehearse on the CPU, add ARGS=--rehearse")
    if set(steps) - {"tokens"}:
        try:
            english(Path(arguments.speech or sys.exit("Set TRITONE_TEST_SPEECH, or give --speech")))
        except BenchError as error:
            sys.exit(error.message)
    given = {name: value for name, value in vars(arguments).items() if value}
    plan = replace(plan, **{name: given[name] for name in given.keys() & asdict(plan).keys()})
    if arguments.models:
        plan = replace(plan, file_models=arguments.models, live_models=arguments.models)
    arguments.output.mkdir(parents=True, exist_ok=True)
    failed = []
    for step in steps:
        if step != "tokens":
            failed += measure(step, plan, Path(arguments.speech), arguments.output)
            continue
        try:
            check_tokens(arguments.rehearse)
        except subprocess.CalledProcessError:
            failed.append(step)
    print("That was a rehearsal, whose speeds mean nothing." if arguments.rehearse else GOALS)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
