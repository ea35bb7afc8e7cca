"""FunASR's times: a pair of milliseconds for each Chinese character and each English word."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tritone_common.protocol.events import Final
from tritone_common.transcript.text import bare, units

_Unit = tuple[str, list[int]]


def stamps(finals: Sequence[Final]) -> dict[str, Any]:
    """The reply's `timestamp` and `stamp_sents`, or nothing if the model has no times."""
    clauses = [clause for final in finals for clause in _clauses(final)]
    if not clauses:
        return {}
    pairs = [pair for clause in clauses for pair in clause["ts_list"]]
    return {"timestamp": json.dumps(pairs, separators=(",", ":")), "stamp_sents": clauses}


def page_can_read(reply: Mapping[str, Any]) -> bool:
    """FunASR's page counts a pair per letter of "don't", and drops the text if they run out."""
    words = [word for word in re.split("[。？，、?. ,]", reply["text"]) if word]
    counted = sum(1 if word.isascii() and word.isalpha() else len(word) for word in words[:-1])
    return counted < len(json.loads(reply["timestamp"]))


def _clauses(final: Final) -> Iterator[dict[str, Any]]:
    clause: list[_Unit] = []
    for unit, pair in _timed_units(final):
        clause.append((bare(unit), pair))
        if mark := unit.rpartition(bare(unit))[2]:
            yield _describe(clause, mark)
            clause = []
    if clause:
        yield _describe(clause, "")


def _timed_units(final: Final) -> Iterator[_Unit]:
    """Characters that came as one word share its time evenly."""
    for word in final.words:
        if word.start is None:
            continue
        spoken = [unit for unit in units(word.word) if bare(unit)]
        start, length = word.start * 1000, ((word.end or word.start) - word.start) * 1000
        for place, unit in enumerate(spoken):
            yield unit, [round(start + length * at / len(spoken)) for at in (place, place + 1)]


def _describe(clause: Sequence[_Unit], mark: str) -> dict[str, Any]:
    pairs = [pair for _, pair in clause]
    return {
        "text_seg": " ".join(text for text, _ in clause),
        "punc": mark,
        "start": pairs[0][0],
        "end": pairs[-1][1],
        "ts_list": pairs,
    }
