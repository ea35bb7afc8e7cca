"""RTTM files, which say who speaks when."""

from pathlib import Path
from typing import NamedTuple

from tritone.bench.errors import BenchError
from tritone.bench.lines import read_lines, read_seconds

_FIELDS = "SPEAKER, a recording, a channel, a start, a duration, two more fields and a name"


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str


def read_rttm(path: Path) -> list[Turn]:
    turns = []
    for line in read_lines(path, "an RTTM file"):
        kind, *fields = line.text.split()
        if kind.upper() != "SPEAKER":
            continue
        if len(fields) < 7:
            raise line.error(f"expected {_FIELDS}")
        start, duration = (read_seconds(each, line) for each in fields[2:4])
        turns.append(Turn(start, start + duration, fields[6]))
    if not turns:
        raise BenchError(f"{path} has no line of {_FIELDS}")
    return turns
