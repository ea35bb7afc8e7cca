"""Spells hotwords in a FastConformer's tokens, in each form in which it may write them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import CompiledTokenizer, Tokenizer

from tritone.engine.decoding.context_graph import Phrase, Speller, written_forms
from tritone.engine.families.fastconformer.spec import TOKENIZER
from tritone_common.hotwords import Hotword

BONUS = 2.0  # added to the log-probability of each of a hotword's tokens


class HotwordSpeller(Speller):
    def __init__(self, folder: Path, symbols: Sequence[str]) -> None:
        super().__init__()
        self._path = folder / TOKENIZER
        self._unknown = {token for token, symbol in enumerate(symbols) if symbol == "<unk>"}
        self._has_capitals = any(symbol.isupper() for symbol in symbols if "<" not in symbol)

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(str(self._path)).compile()

    def phrases(self, hotword: Hotword) -> Iterator[Phrase]:
        phrase = hotword.phrase
        for form in written_forms(phrase) if self._has_capitals else {phrase.lower()}:
            tokens = self._tokenizer.encode(form, add_special_tokens=False).ids
            if self._unknown.isdisjoint(tokens):
                yield tokens, BONUS * hotword.boost
