"""RTTM files, which say who speaks when."""

import io
from pathlib import Path
from typing import NamedTuple

from tritone.bench.errors import BenchError, needing_extra
from tritone.bench.lines import read_lines, read_seconds

_FIELDS = "SPEAKER, a recording, a channel, a start, a duration, two more fields and a name"


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str


def read_rttm(path: Path, recording: str | None = None) -> list[Turn]:
    """`recording` chooses among several that the file describes."""
    with needing_extra():
        from pyannote.database.util import load_rttm  # slow, as it imports pandas

    # The loader would take comments and other records for data, and pass over a faulty turn.
    lines = [
        line
        for line in read_lines(path, "an RTTM file")
        if line.text.split()[0].upper() == "SPEAKER"
    ]
    for line in lines:
        if not 8 <= len(fields := line.text.split()) <= 10:
            raise line.error(f"expected {_FIELDS}, with no space inside any")
        for seconds in fields[3:5]:
            read_seconds(seconds, line)
    rows = "\n".join(" ".join(["SPEAKER", *line.text.split()[1:]]) for line in lines)
    try:
        recordings = load_rttm(io.StringIO(rows)) if rows else {}
    except ValueError as error:
        raise BenchError(f"cannot read {path} as RTTM: {error}") from None
    if not recordings:
        raise BenchError(f"{path} has no line of {_FIELDS}")
    name = next(iter(recordings)) if len(recordings) == 1 else recording or path.stem
    if name not in recordings:
        raise BenchError(f"{path} describes several recordings, and none is named {name}")
    tracks = recordings[name].itertracks(yield_label=True)
    return [Turn(float(span.start), float(span.end), str(speaker)) for span, _, speaker in tracks]
