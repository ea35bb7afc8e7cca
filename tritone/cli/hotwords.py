"""Reads a list of hotwords, however an editor has saved it."""

import codecs
import re
import unicodedata

from tritone_common.options import MAX_HOTWORD_BOOST

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BOOSTED = re.compile(r"(.*?)(?:\s[:：]|\t)\s*([-+]?\d*[.,]?\d+)")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))


def read_hotwords(data: bytes) -> dict[str, float]:
    """Each line is a phrase, then ` :2` or a tab and a number as its boost. `# ` is a comment."""
    hotwords = {}
    for number, line in enumerate(_decode(data).splitlines(), 1):
        line = unicodedata.normalize("NFC", line.translate(_INVISIBLE)).strip()
        if not line or line.split()[0] == "#":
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


def _decode(data: bytes) -> str:
    marked = (encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    text = data.decode(next(marked, "utf-8"), errors="replace")
    if damage := re.search("[\0\ufffd]", text):
        number = text.count("\n", 0, damage.start()) + 1
        raise ValueError(f"line {number} is not UTF-8 text; save the file as UTF-8")
    return text
