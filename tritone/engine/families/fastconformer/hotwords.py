"""Spells hotwords in a FastConformer's tokens, in each form in which it may write them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import CompiledTokenizer, Tokenizer

from tritone.engine.decoding.context_graph import Phrase, PhraseTokenizer, written_forms
from tritone.engine.families.fastconformer.spec import TOKENIZER
from tritone.engine.families.fastconformer.vocabulary import MARKS, UNKNOWN_LETTERS
from tritone.engine.text.spoken_hotwords import spoken_form
from tritone_common.protocol.hotwords import Hotword

BONUS = 2.0  # added to the log-probability of each of a hotword's tokens


class HotwordTokenizer(PhraseTokenizer):
    def __init__(self, folder: Path, symbols: Sequence[str]) -> None:
        super().__init__()
        self._path = folder / TOKENIZER
        self._alphabet = set("".join(each for each in symbols if not each.startswith("<")))
        self._alphabet |= {" ", *UNKNOWN_LETTERS.values()}
        self._marks = {ord(mark): " " for mark in set(MARKS) - self._alphabet}
        self._has_capitals = any(symbol.isupper() for symbol in symbols if "<" not in symbol)

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(str(self._path)).compile()

    def phrases(self, hotword: Hotword) -> Iterator[Phrase]:
        phrase = hotword.phrase.replace("’", "'").translate(self._marks)
        for said in {" ".join(phrase.split()), spoken_form(phrase)} - {""}:
            for form in written_forms(said) if self._has_capitals else {said.lower()}:
                if self._alphabet.issuperset(form):
                    tokens = self._tokenizer.encode(form, add_special_tokens=False).ids
                    yield tokens, BONUS * hotword.boost
