"""Spells hotwords in a model's tokens, as its training text would have been."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from tritone.engine.decoding.context_graph import Phrase, PhraseTokenizer
from tritone.engine.text.spoken_hotwords import spoken_form
from tritone.engine.text.symbols import BYTE_ALPHABET, WORD_START, Symbols
from tritone_common.protocol.hotwords import Hotword
from tritone_common.transcript.text import CJK_WITH_MARKS

_BONUS = 1.5  # in log-probability, for each token of a hotword
_REMEMBERED_UNITS = 20_000  # callers tend to bring the same list with every stream
_UNKNOWN_COST = 100
_UNIT = re.compile(
    f"[{CJK_WITH_MARKS}]|[^{CJK_WITH_MARKS} ]+"
)  # a word, or a character of an unspaced script
_SPACED_CHARACTER = re.compile(f"{WORD_START}[{CJK_WITH_MARKS}]")


class HotwordTokenizer(PhraseTokenizer):
    is_capped = False  # as in sherpa-onnx, whose tokens these models must give

    def __init__(self, symbols: Sequence[str], pieces: Path) -> None:
        super().__init__()
        self._ids = {symbol: index for index, symbol in enumerate(symbols)}
        vocabulary = Symbols(symbols)
        self._byte_level = vocabulary.byte_level
        self._spaces_characters = self._byte_level or any(map(_SPACED_CHARACTER.match, symbols))
        text = "".join(symbol for symbol in symbols if symbol.isascii() and symbol.isalpha())
        text = text or "".join(symbol for symbol in symbols if not symbol.startswith("<"))
        self._case = str.upper if text.isupper() else str.lower if text.islower() else str
        self._letters = set("".join(symbol for symbol in symbols if not symbol.startswith("<")))
        self._split = _trained_splitter(pieces) if pieces.exists() else _guessed_splitter(symbols)
        self._spell_unit = lru_cache(_REMEMBERED_UNITS)(self._tokens)

    def phrases(self, hotword: Hotword) -> list[Phrase]:
        return [(self.spell(spoken_form(hotword.phrase)), _BONUS * hotword.boost)]

    def spell(self, phrase: str) -> list[int]:
        """No tokens if the model cannot write the phrase."""
        phrase = self._case(phrase.replace("’", "'"))
        marks = {ord(c): " " for c in set(phrase) - self._letters if not c.isalnum()}
        units = list(map(self._spell_unit, _UNIT.findall(phrase.translate(marks))))
        return list(chain.from_iterable(units)) if all(units) else []

    def _tokens(self, unit: str) -> list[int]:
        pieces = self._pieces(unit)
        return [self._ids[piece] for piece in pieces] if self._ids.keys() >= {*pieces} else []

    def _pieces(self, unit: str) -> list[str]:
        unspaced = not self._spaces_characters and _SPACED_CHARACTER.match(WORD_START + unit)
        if self._byte_level:
            unit = "".join(BYTE_ALPHABET[byte] for byte in unit.encode())
        pieces = self._split(unit)
        if pieces[:1] == [WORD_START] and (unspaced or WORD_START not in self._ids):
            return pieces[1:]
        return pieces


def _trained_splitter(path: Path) -> Callable[[str], list[str]]:
    processor = SentencePieceProcessor(model_file=str(path))
    return lambda word: list(processor.encode(word, out_type=str))


def _guessed_splitter(symbols: Sequence[str]) -> Callable[[str], list[str]]:
    """Sentencepiece lists its commonest pieces first, so a piece's rank stands in for its score."""
    costs = {symbol: math.log(10 * rank) for rank, symbol in enumerate(symbols, 1)}
    longest = max(map(len, symbols))

    def split(word: str) -> list[str]:
        text = WORD_START + word
        best: list[tuple[float, list[str]]] = [(0.0, [])]  # the cheapest split of each prefix
        for stop, letter in enumerate(text, 1):
            as_bytes = [f"<0x{byte:02X}>" for byte in letter.encode()]
            fallback = as_bytes if as_bytes[0] in costs else [letter]
            splits = [(best[-1][0] + _UNKNOWN_COST, best[-1][1] + fallback)]
            for start in range(max(0, stop - longest), stop):
                if (piece := text[start:stop]) in costs:
                    splits.append((best[start][0] + costs[piece], [*best[start][1], piece]))
            best.append(min(splits))
        return best[-1][1]

    return split
