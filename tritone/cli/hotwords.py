"""Reads a list of hotwords, however an editor has saved it."""

import re

from tritone_common.process.lines import lines_of
from tritone_common.protocol.hotwords import MAX_HOTWORD_BOOST

_BOOSTED = re.compile(r"(.*?)(?:\s[:：]|\t)\s*([-+]?\d*[.,]?\d+)")


def read_hotwords(data: bytes) -> dict[str, float]:
    """Each line is a phrase, then ` :2` or a tab and a number as its boost. `# ` is a comment."""
    hotwords = {}
    for number, line in lines_of(data):
        if line.split()[0] == "#":
            continue
        phrase, boost = line, 1.0
        if boosted := _BOOSTED.fullmatch(line):
            phrase, boost = boosted[1], float(boosted[2].replace(",", "."))
        if not 0 < boost <= MAX_HOTWORD_BOOST:
            raise ValueError(
                f"line {number}: a boost must be above 0 and at most {MAX_HOTWORD_BOOST}, "
                f"not {boost:g}"
            )
        hotwords[" ".join(phrase.split())] = boost
    return hotwords
