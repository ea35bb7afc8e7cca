"""The vocabulary of a model in sherpa-onnx's format, whose `tokens.txt` lists a symbol a line."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tritone.engine.errors import SetupError
from tritone_common.transcript.text import CJK_WITH_MARKS

WORD_START = "▁"
MAX_SYMBOLS = 1_000_000

_LINE = re.compile(r"[ \t]*(?:([^ \t]+)[ \t]+)?([0-9]{1,9})[ \t]*")
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_MARKER = re.compile(r"<[^<>]+>|#[0-9]+")  # such as <blk>, <|zh|> and the lexicon's #0
_NEEDLESS_SPACE = re.compile(
    f"(?<=[{CJK_WITH_MARKS}]) +(?=[{CJK_WITH_MARKS}])| +(?=[,.!?:;，。！？：；、])"
)


def _byte_alphabet() -> str:
    """Byte-level BPE writes printable ASCII as itself, and other bytes as letters from U+0100."""
    letters = (c for c in map(chr, itertools.count(0x100)) if unicodedata.is_normalized("NFKC", c))
    return "".join(chr(byte) if 32 <= byte < 127 else next(letters) for byte in range(256))


BYTE_ALPHABET = _byte_alphabet()


def read_symbols(path: Path) -> list[str]:
    """The symbols by id. An id that the file skips has the empty symbol."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text") from None
    symbols: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line):
            symbols.setdefault(int(match[2]), match[1] or " ")
        elif line.strip():
            raise SetupError(f"line {number} of {path} is not a symbol and its id")
    if not symbols or max(symbols) >= MAX_SYMBOLS:
        raise SetupError(f"{path} must list from 1 to {MAX_SYMBOLS} symbols")
    return [symbols.get(index, "") for index in range(max(symbols) + 1)]


class Symbols:
    """A `Vocabulary` of sentencepiece symbols: characters, word pieces or bytes."""

    def __init__(self, symbols: Sequence[str]) -> None:
        letters = set("".join(symbols)) - {WORD_START}
        self.byte_level = letters <= set(BYTE_ALPHABET) and BYTE_ALPHABET[0xE4] in letters
        self._pieces = [self._piece(symbol) for symbol in symbols]

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        return _without_needless_spaces([self._pieces[index] for index in ids])

    def _piece(self, symbol: str) -> bytes:
        if byte := _BYTE.fullmatch(symbol):
            return bytes.fromhex(byte[1])
        if _MARKER.fullmatch(symbol):
            return b""
        text = symbol.replace(WORD_START, " ")
        return bytes(map(BYTE_ALPHABET.index, text)) if self.byte_level else text.encode()


def _without_needless_spaces(pieces: list[bytes]) -> list[bytes]:
    """Drop the spaces between Chinese characters and before punctuation, across pieces."""
    text = b"".join(pieces).decode(errors="surrogateescape")
    # 0xFF is no part of any UTF-8 text, so it can mark the bytes to drop.
    marked, count = _NEEDLESS_SPACE.subn(lambda spaces: "\udcff" * len(spaces[0]), text)
    if not count:
        return pieces
    data = marked.encode(errors="surrogateescape")
    edges = itertools.pairwise(itertools.accumulate(map(len, pieces), initial=0))
    return [data[start:stop].replace(b"\xff", b"") for start, stop in edges]
