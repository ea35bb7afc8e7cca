"""The lines of a text file that a user made, each able to say where it stands."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritone.bench.errors import BenchError

_BYTE_ORDER_MARKS = {  # UTF-32's first, as it begins like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
        data = file.read_bytes()
        marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
        content = data.decode(next(marked, "utf-8"))
    except OSError as error:
        raise BenchError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise BenchError(f"{file} is not UTF-8 text: save it as that, and give {expected}")
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, text in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if text := text.lstrip("\ufeff").strip():
            yield Line(file, number, text)


def read_seconds(value: object, line: Line) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise line.error(f"{value!r} is not a number of seconds")
    return seconds
