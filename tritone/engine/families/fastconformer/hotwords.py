"""Spells hotwords in a FastConformer's tokens, in each form in which it may write them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import CompiledTokenizer, Tokenizer

from tritone.engine.decoding.context_graph import ContextGraph, written_forms
from tritone.engine.families.fastconformer.spec import TOKENIZER
from tritone_common.options import Hotword

BONUS = 2.0  # added to the log-probability of each of a hotword's tokens


class HotwordSpeller:
    def __init__(self, folder: Path, symbols: Sequence[str]) -> None:
        self._path = folder / TOKENIZER
        self._unknown = {token for token, symbol in enumerate(symbols) if symbol == "<unk>"}
        self._has_capitals = any(symbol.isupper() for symbol in symbols if "<" not in symbol)

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(str(self._path)).compile()

    def graph(self, hotwords: Sequence[Hotword]) -> ContextGraph:
        spelled = (
            (self._tokenizer.encode(form, add_special_tokens=False).ids, BONUS * hotword.boost)
            for hotword in hotwords
            for form in (
                written_forms(hotword.phrase) if self._has_capitals else {hotword.phrase.lower()}
            )
        )
        return ContextGraph(each for each in spelled if self._unknown.isdisjoint(each[0]))
