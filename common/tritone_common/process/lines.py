"""Reads the lines of a text file, however an editor has saved it."""

import codecs
import re
import unicodedata
from collections.abc import Iterator

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))


def lines_of(data: bytes) -> Iterator[tuple[int, str]]:
    """Those that are not blank, stripped, with their numbers. Raises ValueError if not text."""
    marked = (encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    text = data.decode(next(marked, "utf-8"), errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if re.search("[\0\ufffd]", line):
            raise ValueError(f"line {number} is not UTF-8 text; save the file as UTF-8")
        if line := unicodedata.normalize("NFC", line.translate(_INVISIBLE)).strip():
            yield number, line
