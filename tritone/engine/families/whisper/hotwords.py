"""Spells hotwords in Whisper's tokens, in each form in which Whisper may write them."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tokenizers import CompiledTokenizer, Tokenizer

from tritone.engine.decoding.context_graph import Phrase, PhraseTokenizer, written_forms
from tritone.engine.families.whisper.spec import TOKENIZER
from tritone.engine.text.spoken_hotwords import spoken_form
from tritone_common.protocol.hotwords import Hotword
from tritone_common.transcript.text import is_unspaced

BONUS = 3.0  # added to the log-probability of each of a hotword's tokens


class HotwordTokenizer(PhraseTokenizer):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._path = folder / TOKENIZER

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(str(self._path)).compile()

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def phrases(self, hotword: Hotword) -> Iterator[Phrase]:
        for form in _forms(hotword.phrase):
            yield self.tokens(form), BONUS * hotword.boost


def _forms(phrase: str) -> set[str]:
    cased = written_forms(phrase) | written_forms(spoken_form(phrase))
    return {f" {form}" for form in cased} | (cased if is_unspaced(phrase[0]) else set())
