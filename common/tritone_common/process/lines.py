"""Reads the lines of a text file, however an editor has saved it."""

import math
import re
import unicodedata
from collections.abc import Iterator

from charset_normalizer import from_bytes

# Any further one, such as UTF-16 without a byte order mark, would win short files by chance.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "gbk"]
_MOST_CHAOS = 0.2  # the library's own bound, which Unicode need not meet
_CONTROL = re.compile("[\0-\x08\x0e-\x19\x1b-\x1f]")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))


def decode_text(data: bytes) -> str:
    """Raises ValueError unless there is just one likely reading. The message quotes nothing."""
    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    likely = [each for each in matches if each.encoding.startswith("utf")]
    likely = likely or [each for each in matches if each.chaos < _MOST_CHAOS]
    if len(likely) > 1:
        raise ValueError("the text could be Windows-1252 or GBK; save the file as UTF-8")
    if not likely or _CONTROL.search(text := str(likely[0])):
        raise ValueError("this is not text in a known encoding; save the file as UTF-8")
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, stripped."""
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if line := line.translate(_INVISIBLE).strip():
            yield number, line


def lines_of(data: bytes) -> Iterator[tuple[int, str]]:
    """Of a list that people type, in which an accent may be written in two ways."""
    text = "\n".join(unicodedata.normalize("NFC", decode_text(data)).splitlines())
    for number, line in numbered_lines(text):
        if "\ufffd" in line:
            raise ValueError(f"line {number} has a character that was lost in saving the file")
        yield number, line
