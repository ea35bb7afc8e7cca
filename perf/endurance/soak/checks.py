"""What the soak holds against the servers. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

Words = Mapping[int, Sequence[str]]  # by channel
Usage = Mapping[str, Mapping[str, int]]  # by server, and then by resource

CHECKS = ("words", "masks", "memory", "descriptors", "disk", "slots", "restarts", "coverage")
# Each resource's check, and the growth allowed: a share of the warm figure, and a fixed amount.
_ALLOWED = {
    "memory MB": ("memory", 0.1, 5),  # heaps keep the room of their busiest moment
    "threads": ("memory", 0, 8),  # pools fill up
    "descriptors": ("descriptors", 0, 6),
    "disk kB": ("disk", 0, 6000),  # SQLite's log grows to 4 MB, and Triton's regions by 1 MB
    "files": ("disk", 0, 3),
}
# The card is 4012 8888 8888 1881. Its first group may show, since no rule can know it yet.
_SECRET = re.compile(r"8|\beight", re.IGNORECASE)


def shown_digits(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if _SECRET.search(text)]


def has_words(heard: Words, expected: Words, is_cut: bool = False) -> bool:
    """A call that was cut must have had the first words of each channel."""
    if is_cut:
        return all(words == expected.get(at, [])[: len(words)] for at, words in heard.items())
    return heard == expected


class Verdict:
    def __init__(self) -> None:
        self.failures: dict[str, list[str]] = defaultdict(list)

    def fail(self, check: str, what: str) -> None:
        self.failures[check].append(what)
        print(f"FAILED {check}: {what}", flush=True)

    def check_growth(self, rounds: Sequence[Usage], twins: Mapping[str, str]) -> None:
        """The first third of the rounds is the warm-up.

        A server that is often restarted may be cold at every rest, so its twin's figures count too.
        """
        warm_up = rounds[: max(1, len(rounds) // 3)]
        for server, last in rounds[-1].items():
            pair = server, twins.get(server, server)
            for resource, (check, share, amount) in _ALLOWED.items():
                warm = max(each[name][resource] for each in warm_up for name in pair)
                if last[resource] > warm * (1 + share) + amount:
                    self.fail(check, f"{server}: {resource} grew from {warm} to {last[resource]}")

    def lines(self) -> Iterator[str]:
        for check in CHECKS:
            failures = self.failures.get(check, [])
            yield f"{check:12} {f'FAILED {len(failures)} times' if failures else 'ok'}"
            yield from (f"    {each}" for each in failures[:5])
        yield "FAILED" if self.failures else "PASSED"
