"""Calls in every dialect and jobs, while nodes and gateways are killed, frozen and drained.

    python -m perf.endurance.soak [--minutes N] [--seed N] [flags of tritone node]

It runs two nodes and two gateways. The seed fixes the calls and the faults, but not their timing.
It exits with 1 unless all of these hold:

  words        each call and job gets the words that it got before the first fault
  masks        no message of a masked call shows the card's digits after the first four
  memory, descriptors, disk
               at rest after the last round, they are as they were after the first third
  slots        at rest, no stream or job is left
  restarts     nothing restarts, ends or lingers unless the soak caused it
  coverage     every dialect and every fault had its turn
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import uvloop

from perf.endurance.disturbed_servers import lasting_port
from perf.endurance.soak.calls import Callbacks
from perf.endurance.soak.run import Soak
from perf.endurance.soak.servers import Gateway, Member, Node
from tests.support.riva import riva_client
from tests.support.telephony import Receiver
from tritone_common.process.running import exit_on_signals


async def play(soak: Soak, receiver: Receiver, seconds: float, rounds: int) -> None:
    async with receiver:
        await soak.learn_words()
        began = time.monotonic()
        for number in range(1, rounds + 1):
            await soak.play_round(began + seconds * number / rounds)


def report(soak: Soak) -> None:
    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"

    print(f"\n{soak.compared.total()} whole calls and jobs were right: {listed(soak.compared)}")
    print(f"Other calls: {listed(soak.others)}")
    print(f"{soak.faults.total()} faults: {listed(soak.faults)}")
    print(f"In all: {listed(soak.totals)}\n\nAt rest after each round:")
    for server, used in soak.usages[0].items() if soak.usages else ():
        for resource in used:
            figures = "".join(f"{each[server][resource]:8}" for each in soak.usages)
            print(f"{server:18} {resource:12}{figures}")
    print("", *soak.verdict.lines(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments, flags = parser.parse_known_args()
    if arguments.rounds < 2:
        parser.error("growth shows only in two rounds or more")
    folder, began = Path(tempfile.mkdtemp(prefix="tritone-soak-")), time.monotonic()
    print(f"Seed {arguments.seed}. The servers' logs are in {folder}", flush=True)
    riva_client()
    receiver = Receiver(lasting_port())
    nodes = [Node(f"{role}-node", folder, flags) for role in ("spared", "disturbed")]
    gateways = [
        Gateway(f"{role}-gateway", folder, nodes, receiver.url, masks=role == "disturbed")
        for role in ("spared", "disturbed")
    ]
    members: list[Member] = [*nodes, *gateways]
    soak = Soak(nodes, gateways, Callbacks(receiver), arguments.seed)
    exit_on_signals()
    with ExitStack() as stack:
        for each in members:
            stack.callback(each.end)
            each.start()
        try:
            uvloop.run(play(soak, receiver, arguments.minutes * 60, arguments.rounds))
        except Exception as error:
            traceback.print_exc()
            soak.verdict.fail("coverage", f"the soak could not go on: {error!r}")
        soak.conclude()
        cpu = sum(sum(e.server.cpu_seconds().values()) for e in members if not e.has_ended)
        cpu += sum(os.times()[:4])
    seconds = time.monotonic() - began
    print(
        f"\nSeed {arguments.seed}: {seconds / 60:.1f} minutes, at about {cpu / seconds:.2f} cores"
    )
    report(soak)
    sys.exit(bool(soak.verdict.failures))


if __name__ == "__main__":
    main()
