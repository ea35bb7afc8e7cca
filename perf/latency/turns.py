"""How soon speech is announced, and how soon a short turn has its final after a `finalize`.

python -m perf.latency.turns MANIFEST [--seconds N] [flags of tritone serve]

The server has one core. The turns are the recordings of under 5 s, at real-time pace.
"""

import argparse
import asyncio
from pathlib import Path

from perf.support.processes import leave_first_core, tritone
from tritone.bench.clips import Clip, sample_speech
from tritone.bench.live import Load, run_trial
from tritone.bench.manifest import read_manifest
from tritone.bench.target import Tritone


async def report(url: str, clips: list[Clip], seconds: float) -> None:
    target = Tritone(url, speech_events=True)
    for streams, after in [(1, 0.2), (8, None)]:
        trial = await run_trial(target, clips, streams, Load(seconds, finalize_after=after))
        onset, final = (f"p50 {e.p50:.2f} s, p95 {e.p95:.2f} s" for e in (trial.onset, trial.final))
        print(f"{streams} streams, finalize after {after} s, {trial.final.count} turns:")
        print(f"  speech_started {onset}; final {final}; {trial.error_rates['en']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    arguments, flags = parser.parse_known_args()
    clips = [each for each in sample_speech(read_manifest(arguments.manifest)) if each.seconds < 5]
    with tritone("serve", *flags) as server:
        leave_first_core()
        asyncio.run(report(server.said["url"], clips, arguments.seconds))


if __name__ == "__main__":
    main()
