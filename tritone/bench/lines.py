"""The lines of a text file that a user made, each able to say where it stands."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritone.bench.errors import BenchError
from tritone_common.process.lines import decode_text, numbered_lines


@dataclass(frozen=True)
class Line:
    file: Path
    number: int
    text: str

    def error(self, problem: str) -> BenchError:
        return BenchError(f"{self.file}, line {self.number}: {problem}")


def read_lines(file: Path, expected: str) -> Iterator[Line]:
    """Those that are not blank."""
    try:
        content = decode_text(file.read_bytes())
    except OSError as error:
        raise BenchError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise BenchError(f"{file}: {error}, and give {expected}") from None
    return (Line(file, number, text) for number, text in numbered_lines(content))


def read_seconds(value: object, line: Line) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise line.error(f"{value!r} is not a number of seconds")
    return seconds
